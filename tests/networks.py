"""Small networks on generated streams, trained in the test's own process."""

import json
import tomllib
import uuid

from groupcheck.config.sections import parse_section
from groupcheck.store.workdir import WorkDir
from groupcheck.tabular.config import TabularConfig
from groupcheck.tabular.fit import train
from groupcheck.tabular.plan import TabularPlan
from groupcheck.training.process_group import Ranks
from helpers import ROOT

EXAMPLE = ROOT / "examples/scale_layer"


def shipped(name, **training):
    values = json.loads((ROOT / f"params/{name}.json").read_text())
    return values | {"training": values["training"] | training}


def xor_with(*layers, **training):
    values = shipped("xor", **{"maxIterations": 20, "targetLoss": None} | training)
    values["network"]["layers"] = [*layers, {"activation": "softmax"}]
    return values


def two_networks(**training):
    """`main` and `side` share their first layer."""
    shared = {"name": "shared", "size": 6, "activation": "tanh"}
    main = {"layers": [shared, {"activation": "softmax"}], "target": "xor", "loss": "crossEntropy"}
    side = {"layers": [shared, {}], "target": "first", "lossWeight": 0.25}
    networks = {
        "main": main | {"input": {"columns": ["first", "second"]}},
        "aside": side | {"input": {"columns": ["second", "first"]}},
    }
    return {"data": {"stream": "xor"}, "networks": networks, "training": {"maxIterations": 20} | training}


def plan_of(values, folder):
    return TabularPlan.for_stream(WorkDir(str(folder)), parse_section(TabularConfig, values, "the test"))


def fitted(values, folder, ranks=None):
    return train(plan_of(values, folder / uuid.uuid4().hex), ranks or Ranks.alone())


def install_example(folder, extra=""):
    """As pip would leave it, less the module. Returns what must be on Python's path."""
    groups = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]
    info = folder / "scale_layer-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: scale-layer\nVersion: 1.0\n")
    lines = [line for group, own in groups.items() for line in (f"[{group}]", *map(" = ".join, own.items()))]
    (info / "entry_points.txt").write_text("\n".join([*lines, extra]))
    return [str(folder), str(EXAMPLE)]
