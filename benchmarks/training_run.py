"""Time `groupcheck run` with labels and training on two ranks, on a million generated records."""

import json
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.processes import config_with, run_module
from groupcheck.sample import write_sample
from groupcheck.store.outputs import METRICS

BLOCKS = 9_300  # a tenth of the input


def measure(folder: Path, options: Namespace) -> Iterator[Figure]:
    sample = write_sample(str(folder / "in"), 10 * (options.blocks or BLOCKS))
    config = config_with(sample, folder / "config.json", training={"workers": 2})
    usage = run_module("groupcheck", "run", "--config", config, "--workingPath", folder / "out")
    test = json.loads((folder / "out" / METRICS).read_text())["test"]
    quality = f"test AUC {test['auc']:.4f}, B-cubed F1 {test['afterRepair']['bCubed']['f1']:.4f}"
    yield Figure("run with training, seconds", usage.seconds, f"{usage.all_gb:.1f} GB; {quality}")
