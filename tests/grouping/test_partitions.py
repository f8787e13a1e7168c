"""Messy input gives the same tables and messages in one partition as in several."""

import json
import random
import sys

import pytest

from built_groups import tables_in
from groupcheck.compute import job
from groupcheck.grouping import components, raw_tables
from groupcheck.steps import check
from helpers import run_program, run_step, write_json, write_lines

FIELDS = {"name": "name", "tags": "set", "born": "date", "size": "number", "place": "vector"}


def write_messy_input(folder, seed, faulty=False):
    pick = random.Random(seed)
    ids = [pick.choice(["r{}", "{}", "Ż{}", "😀{}"]).format(number) for number in range(600)]
    records = [
        {
            "id": name,
            "name": pick.choice(["Ann Lee", "N/A", "unknown", None, *(f"Bo {n}" for n in range(9)), *["TBD?"] * 60]),
            "tags": pick.sample(["a", "A", "b", "null", "ß"], pick.randrange(4)),
            "born": pick.choice(["25/12/1990", "01/02/1990", "1900-01-01", "31/31/1990", ""]),
            "size": pick.choice(["1,5", "2", "1.234", None]),
            "place": pick.choice([[0.5, 1], [2, 0], None]),
            "person": pick.choice([f"p{number // 3}", f"p{number // 3}", None, "-1"]),
            "block": pick.choice([f"b{number // 6}"] * 30 + [None, f"b{pick.randrange(100)}"]),
            "town": pick.choice(['Łódź "x"', "Rome", None]),
        }
        for number, name in enumerate(ids)
    ]
    records += pick.sample(records, 5)
    links = [
        [ids[at], ids[min(at + pick.randrange(3), len(ids) - 1)], pick.choice(["0,9", "0,2", "", "1", "0,58", "17,5"])]
        for at in pick.choices(range(len(ids)), k=800)
    ]
    links += [[ids[0], "nobody", "1"], ["", ids[1], "1"], ["nobody", "nobody", "1"]]
    links += [[f"{name}.0", ids[2], "1"] for name in ids if name.isdigit()][:1]
    if faulty:
        records += [records[0] | {"name": "another"}]
    write_lines(folder / "records.jsonl", records)
    (folder / "links.csv").write_text("\n".join(map(";".join, [["a", "b", "p"], *links])))
    config = {
        "records": {"path": "records.jsonl", "id": "id", "label": "person", "splitBy": "block"},
        "links": {"path": "links.csv", "source": "a", "target": "b", "score": "p", "minScore": 0.5},
        "fields": FIELDS,
        "setAsideBadLinks": not faulty,
        "limits": {"groupSize": 7, "groupLinks": 6},
    }
    return write_json(folder / "config.json", config | ({"merge": {"within": ["town"]}} if seed % 2 else {}))


def said(result):
    lines = (result.out + result.err).splitlines()
    return result.code, [line for line in lines if not any(word in line for word in ("/work", " took ", "contraction"))]


def manifest_of(folder):
    manifest = json.loads((folder / "_groupcheck.json").read_text())
    return {key: value for key, value in manifest.items() if key not in ("files", "lineage", "partitions")}


def as_if_large(monkeypatch):
    monkeypatch.setattr(job, "BROADCAST_BYTES", -1)
    monkeypatch.setattr(components, "TASK_EDGES", 5)
    monkeypatch.setattr(raw_tables, "_CHUNK_BYTES", 1)


@pytest.mark.parametrize("seed", [1, 2])
def test_the_steps_store_and_say_the_same(tmp_path, monkeypatch, seed):
    config, found = write_messy_input(tmp_path, seed), []
    for partitions in (1, 5):
        work = tmp_path / f"work{partitions}"
        steps = ("build_groups", "build_dataset")
        results = [said(run_step(step, work, config=config, numPartitions=partitions)) for step in steps]
        assert [code for code, _ in results] == [0, 0]
        found.append((results, tables_in(work), manifest_of(work / "groups"), manifest_of(work / "groupDataset")))
        as_if_large(monkeypatch)
    assert found[0] == found[1]
    assert {"checkedInput/rejects", "checkedInput/oversized"} < found[0][1].keys()


@pytest.mark.parametrize(("seed", "faulty"), [(3, False), (4, True)])
def test_a_check_finds_the_same(tmp_path, monkeypatch, seed, faulty):
    config, counts = write_messy_input(tmp_path, seed, faulty), []
    monkeypatch.setattr(check, "check_labels", lambda found, _: counts.append(found))
    one = run_step("check", tmp_path / "work", config=config, numPartitions=1)
    as_if_large(monkeypatch)
    several = run_step("check", tmp_path / "work", config=config, numPartitions=5)
    assert one.code == 2 * faulty and said(one) == said(several)
    assert counts[0] == counts[1] and sum(any(kinds.values()) for kinds in counts[0].values()) > 1


def test_a_check_needs_no_java(sample):
    done = run_program(sys.executable, "-m", "groupcheck", "check", "--config", sample, env={"JAVA_HOME": "/nowhere"})
    assert done.returncode == 0 and "Nothing in the input or the config would stop a run." in done.stdout
