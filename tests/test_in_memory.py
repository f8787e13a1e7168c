"""A small input is checked and built without Spark, and must give what Spark gives."""

import json
import math
import os
import random
import shutil
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from groupcheck.in_memory import raw_tables
from groupcheck.in_memory.like_spark import as_text, cells_of, xxhash64
from groupcheck.steps import build_dataset, check
from helpers import run_program, run_step, write_json, write_lines

FIELDS = {"name": "name", "tags": "set", "born": "date", "size": "number", "place": "vector"}


def write_messy_input(folder, seed, faulty=False):
    pick = random.Random(seed)
    ids = [pick.choice(["r{}", "{}", "Ż{}", "😀{}"]).format(number) for number in range(600)]
    records = [
        {
            "id": own,
            "name": pick.choice(["Ann Lee", "N/A", "unknown", None, *(f"Bo {n}" for n in range(9)), *["TBD?"] * 60]),
            "tags": pick.sample(["a", "A", "b", "null", "ß"], pick.randrange(4)),
            "born": pick.choice(["25/12/1990", "01/02/1990", "1900-01-01", "31/31/1990", ""]),
            "size": pick.choice(["1,5", "2", "1.234", None]),
            "place": pick.choice([[0.5, 1], [2, 0], None]),
            "person": pick.choice([f"p{number // 3}", f"p{number // 3}", None, "-1"]),
            "block": pick.choice([f"b{number // 6}"] * 30 + [None, f"b{pick.randrange(100)}"]),
            "town": pick.choice(['Łódź "x"', "Rome", None]),
        }
        for number, own in enumerate(ids)
    ]
    records += pick.sample(records, 5)
    links = [
        [ids[at], ids[min(at + pick.randrange(3), len(ids) - 1)], pick.choice(["0,9", "0,2", "", "1", "0,58", "17,5"])]
        for at in pick.choices(range(len(ids)), k=800)
    ]
    links += [[ids[0], "nobody", "1"], ["", ids[1], "1"], ["nobody", "nobody", "1"]]
    links += [[f"{own}.0", ids[2], "1"] for own in ids if own.isdigit()][:1]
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
    return result.code, [line for line in lines if "/work" not in line and " took " not in line]


def stored(work, output="groups"):
    folders = {file.parent for file in work.rglob("*.parquet")}
    found = {str(own.relative_to(work)): sorted(map(repr, pq.read_table(own).to_pylist())) for own in folders}
    manifest = json.loads((work / output / "_groupcheck.json").read_text())
    return found, {key: value for key, value in manifest.items() if key not in ("files", "lineage", "inMemory")}


@pytest.mark.parametrize("seed", [1, 2])
def test_both_ways_store_and_say_the_same(spark, tmp_path, seed):
    config = write_messy_input(tmp_path, seed)
    here = run_step("build_groups", tmp_path / "work1", config=config)
    there = run_step("build_groups", tmp_path / "work2", config=config, numPartitions=2)
    assert here.code == 0 and said(here) == said(there)
    assert stored(tmp_path / "work1") == stored(tmp_path / "work2")
    assert {"checkedInput/rejects", "checkedInput/oversized"} < stored(tmp_path / "work1")[0].keys()


@pytest.mark.parametrize("seed", [1, 2])
def test_both_ways_build_the_same_dataset(spark, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(build_dataset, "why_self_taught", lambda *_: None)  # its sample is drawn on Spark either way
    assert run_step("build_groups", tmp_path / "work1", config=write_messy_input(tmp_path, seed)).code == 0
    shutil.copytree(tmp_path / "work1", tmp_path / "work2")
    here, there = (
        run_step("build_dataset", tmp_path / f"work{n}", numPartitions=own) for n, own in ((1, None), (2, 2))
    )
    assert here.code == 0 and said(here) == said(there)
    assert stored(tmp_path / "work1", "groupDataset") == stored(tmp_path / "work2", "groupDataset")
    assert not list((tmp_path / "work1/groupDataset").glob(".*.crc"))


def test_values_are_hashed_and_spelled_as_in_spark(spark):
    pick = random.Random(0)
    numbers = [0.0, -0.0, 1e7, 1e-3, 9.99e-4, math.inf, -math.inf]
    numbers += [round(pick.uniform(-9, 9), pick.randrange(5)) * 10 ** pick.randrange(8) for _ in range(200)]
    vectors = pa.array([[own, pick.random()] for own in numbers], pa.list_(pa.float32()))
    table = pa.table({"number": numbers, "vector": vectors, "names": [["İ", "ΟΔΟΣ"]] * len(numbers)})
    found = spark.createDataFrame(table).selectExpr(
        "xxhash64(*)", "string(number)", "string(vector)", "lower(names[1])"
    )
    rows = zip(*map(cells_of, table.columns), strict=True)
    expected = [(xxhash64(*row), as_text(row[0]), as_text(row[1]), row[2][1].lower()) for row in rows]
    assert list(map(tuple, found.collect())) == expected


@pytest.mark.parametrize(("seed", "faulty"), [(3, False), (4, True)])
def test_both_ways_check_the_same(spark, tmp_path, monkeypatch, seed, faulty):
    config, counts = write_messy_input(tmp_path, seed, faulty), []
    monkeypatch.setattr(check, "check_labels", lambda found, _: counts.append(found))
    here, there = (run_step("check", tmp_path / "work", config=config, numPartitions=own) for own in (None, 2))
    assert here.code == 2 * faulty and said(here) == said(there)
    assert counts[0] == counts[1] and sum(any(own.values()) for own in counts[0].values()) > 1


@pytest.mark.parametrize("limit", ["MOST_ROWS", "MOST_BYTES"])
def test_an_input_that_turns_out_large_goes_to_spark_and_is_reported_once(spark, tmp_path, monkeypatch, limit):
    write_lines(tmp_path / "records.jsonl", [{"id": own, "person": "-1"} for own in "abc"])
    (tmp_path / "links.csv").write_text("a,b\n" + "a,b\n" * 50)
    records, links = {"path": "records.jsonl", "id": "id", "label": "person"}, {"source": "a", "target": "b"}
    config = write_json(tmp_path / "c.json", {"records": records, "links": links | {"path": "links.csv"}, "fields": {}})
    monkeypatch.setattr(raw_tables, limit, {"MOST_ROWS": 10, "MOST_BYTES": 200}[limit])
    result = run_step("build_groups", tmp_path / "work", config=config)
    assert result.out.count("read as no label") == 1 and "merged 49 repeats" in result.out
    assert list((tmp_path / "work/groups").glob(".*.crc"))  # which only Hadoop writes


def test_a_check_of_a_small_input_needs_no_java(sample):
    done = run_program(sys.executable, "-m", "groupcheck", "check", "--config", sample, env={"JAVA_HOME": "/nowhere"})
    assert done.returncode == 0 and "Nothing in the input or the config would stop a run." in done.stdout
