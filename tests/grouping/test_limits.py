import base64
import contextlib
import copy
import gzip
import json
import random
import shutil
import sys

import pandas as pd
import pytest

from groupcheck import Scorer
from groupcheck.config import parse_config
from groupcheck.config.flags import ParameterFile
from groupcheck.config.sections import parse_section, read_values
from groupcheck.errors import InputError
from groupcheck.tabular.transform_spec import TransformSpec
from helpers import ROOT, assert_refused, config_with, read_map, run_cli, run_program, run_step, write_json, write_lines

LINKS = {"path": "l.csv", "source": "a", "target": "b"}
CAP = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2**30,) * 2)\n"
UNPACK = """
import base64, sys
from groupcheck import console
from groupcheck.config.flags import Parameter
with console.command(), open(sys.argv[1], "rb") as file:
    flag = Parameter(paramName="c", paramLongName="conf", compressed=True)
    flag.convert(base64.b64encode(file.read()).decode())
"""


def bomb(path, start=b""):
    """4 GiB on one line, in 4 MB."""
    path.write_bytes(gzip.compress(start) + gzip.compress(b"1" * 2**24) * 256)
    return path


@pytest.mark.slow
def test_oversized_groups_pass_through_whole_and_odd_values_give_no_nan(trained, sample, tmp_path):
    shutil.copytree(sample.parent, tmp_path / "in")
    links = pd.read_csv(tmp_path / "in/links.csv")
    links.assign(score=([0, -7.5, 40, float("inf"), -float("inf")] * len(links))[: len(links)]).to_csv(
        tmp_path / "in/links.csv"
    )
    records = pd.read_json(tmp_path / "in/records.jsonl", lines=True).assign(title=None, coauthors=None, year="inf")
    records.to_json(tmp_path / "in/records.jsonl", orient="records", lines=True)
    config = config_with(tmp_path / "in/config.json", tmp_path, limits={"groupSize": 12, "groupLinks": 20})
    result = run_cli(
        "run", "--config", config, "--workingPath", tmp_path, "--model", trained.work / "model.safetensors"
    )
    assert result.code == 0 and "neither scored nor split" in result.out, result.err

    entities, scores = (pd.read_parquet(tmp_path / name) for name in ("entities", "scores"))
    sizes = entities.group_id.value_counts()
    held = (
        pd.read_parquet(tmp_path / "checkedInput/links")
        .source.map(entities.set_index("record_id").group_id)
        .value_counts()
    )
    oversized = set(sizes[sizes > 12].index) | set(held[held > 20].index)
    assert oversized > set(sizes[sizes > 12].index) > set()
    assert read_map(tmp_path / "checkedInput/oversized", "group_id", "size") == sizes[list(oversized)].to_dict()
    assert set(scores.group_id) == set(sizes[sizes > 1].index) - oversized and scores.p_correct.between(0, 1).all()
    whole = entities[entities.group_id.isin(oversized)]
    assert len(entities) == len(records) and (whole.entity_id == whole.group_id).all()
    assert "oversized groups, neither" in (tmp_path / "report.html").read_text()
    with pytest.raises(InputError, match="may have 12 records"):
        Scorer.load(trained.work / "model.safetensors", config).score_group(records[:13].to_dict("records"))


def test_long_values_and_lines_are_refused(tmp_path):
    (tmp_path / "l.csv").write_text("a,b\n")
    write_lines(tmp_path / "r.jsonl", [{"id": "ok", "x": ["a"]}, {"id": "long", "x": ["a" * 600_000] * 2}])
    bomb(tmp_path / "r.jsonl.gz", b'{"id": 1, "x": [1]}\n{"id": ')
    for path, message in (
        ("r.jsonl", "\"x\" of the record 'long' is over 1,000,000"),
        ("r.jsonl.gz", "line of over 128 MiB"),
    ):
        config = write_json(
            tmp_path / "c.json", {"records": {"path": path, "id": "id"}, "links": LINKS, "fields": {"x": "set"}}
        )
        assert_refused(run_step("build_groups", tmp_path / "work", config=config), message)


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_refusals_fit_in_a_gigabyte(tmp_path):
    def capped(*words, program="from groupcheck.cli import main; main()"):
        return run_program(sys.executable, "-c", CAP + program, *words, cwd=tmp_path, env={"OMP_NUM_THREADS": "1"})

    assert_refused(capped("check", "--config", bomb(tmp_path / "c.json.gz")), "over 4 MiB")
    assert_refused(capped("init", bomb(tmp_path / "r.csv.gz"), tmp_path / "r.csv.gz"), "line of over 128 MiB")
    assert_refused(capped(tmp_path / "r.csv.gz", program=UNPACK), "unpacks to over 16 MiB")
    with (tmp_path / "workflow.xml").open("wb") as file:
        file.truncate(2**32)
    assert "over 2 MiB" in capped("oozie", "check", tmp_path).stderr


@pytest.mark.parametrize("depth", [40, 100_000])
def test_a_deep_config_is_refused(tmp_path, depth):
    (tmp_path / "c.json").write_text("[" * depth + "]" * depth)
    with pytest.raises(InputError, match="nested over 32"):
        read_values(str(tmp_path / "c.json"))


def test_a_config_from_windows(tmp_path):
    (tmp_path / "c.json").write_text('{\n"a": "Łódź"}', encoding="utf-16", newline="\r\n")
    assert read_values(str(tmp_path / "c.json")) == {"a": "Łódź"}
    (tmp_path / "c.json").write_text(r'{"path": "data\links.csv"}')
    with pytest.raises(InputError, match="not with a backslash"):
        read_values(str(tmp_path / "c.json"))


ODD = [None, True, 0, -1, 2, 1.5, 10**30, [], [1], {}, {"id": 1}]
ODD += ["", " ", "a", "1", "²", "9" * 5000, "nan", "boolean", "number", "\0"]


def mutated(value, rng):
    """With one part, at any depth, replaced or removed."""
    value = part = copy.deepcopy(value)
    while True:
        key = rng.choice(list(part) if isinstance(part, dict) else range(len(part)))
        if not (isinstance(part[key], dict | list) and part[key] and rng.random() < 0.8):
            break
        part = part[key]
    part[key] = rng.choice(ODD)
    if rng.random() < 0.2 and len(part) > 1:
        del part[key]
    return value


def test_any_parameter_file_and_flags_give_values_or_a_message(tmp_path, rounds):
    rng, parsed = random.Random(0), 0
    sound = json.loads((ROOT / "params/repair_parameters.json").read_text())
    sound = [own for own in sound if own["paramLongName"] not in ("config", "joinCut")]
    sound[0] |= {"compressed": False}
    sound[1] |= {"paramDefault": 1}
    sound[2] |= {"paramMinimum": None, "paramType": "string"}
    packed = base64.b64encode(gzip.compress(b"text")).decode()
    for _ in range(rounds):
        with contextlib.suppress(InputError):
            file = ParameterFile.load(write_json(tmp_path / "p.json", mutated(mutated(sound, rng), rng)))
            file.help("job")
            values = [*map(str, ODD), packed, packed[:-9], "é"]
            given = file.parameters[: rng.randrange(4)]
            file.parse([word for each in given for word in (f"--{each.name}", rng.choice(values))])
            parsed += 1
    assert parsed > rounds / 50


def test_any_transform_spec_or_config_gives_a_result_or_a_message(sample, rounds):
    rng, parsed, config = random.Random(0), 0, json.loads(sample.read_text()) | {"model": {"name": "gcn"}}
    spec = {"ids": True, "recode": [1], "dummycode": ["1"], "hash": ["b"], "K": 4, "omit": [2]}
    spec |= {"bin": [{"id": 3, "numbins": 2}], "impute": [{"name": "c", "method": "constant", "value": 1}]}
    for _ in range(rounds):
        with contextlib.suppress(InputError):
            parsed += (
                len(parse_section(TransformSpec, mutated(spec, rng), "spec").treatments(["a", "b", "c"], "t")) == 3
            )
        with contextlib.suppress(InputError):
            parse_config(mutated(config, rng), "config")
    assert parsed > rounds / 20
