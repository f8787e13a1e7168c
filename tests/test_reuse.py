"""A run that reuses the previous run's work gives what a whole run gives."""

import json
import os
import random
import re
import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest

from groupcheck.compute.spark.reuse import digest_of
from groupcheck.sample import CONFIG, generate
from helpers import read_map, run_cli, run_step, write_json, write_lines

TABLES = [
    *("groups", "groupDataset", "groupDataset/_knowledge", "pairScores", "scores", "groupSplits", "clusterPairs"),
    *("entities", "entityChanges", "cutLinks", "joins", "questions", "conflicts"),
]
SEEDS = range(int(os.environ.get("GROUPCHECK_REUSE_SEEDS", 4)))


class World:
    """Records, links and verdicts that change a little each day, in every way that they can."""

    def __init__(self, folder, seed, merge):
        self.folder, self.pick, self.merge = folder, random.Random(seed), merge
        records, self.links = generate(blocks=60, seed=seed + 100)
        self.records = {
            own["id"]: own | {"orcid": own["orcid"] if self.pick.random() < 0.3 else None} for own in records
        }
        self.verdicts = [self.verdict() for _ in range(12)]

    def verdict(self):
        ends = self.pick.choice([self.pick.choice(self.links)[:2]] * 3 + [self.pick.sample(sorted(self.records), 2)])
        return [*ends, self.pick.choice(["same", "different", "different", "unsure"])]

    def change(self):
        pick, records, links = self.pick, self.records, self.links
        for _ in range(2):
            edited, emptied, relabelled, moved, copied, deleted, other = pick.sample(sorted(records), 7)
            records[edited] |= {"title": records[other]["title"]}
            records[emptied] |= {"coauthors": [], "year": None}
            records[relabelled] |= {"orcid": pick.choice([None, "someone", records[other]["orcid"]])}
            records[moved] |= {"block": records[other]["block"]}
            added = f"{pick.getrandbits(64):016x}"
            records[added] = records[copied] | {"id": added}
            links.pop(pick.randrange(len(links)))
            rescored = links.pop(pick.randrange(len(links)))
            links += [(*rescored[:2], pick.choice(["", 0.01])), (added, copied, 0.9), (edited, other, 0.4)]
            del records[deleted]
            links[:] = [link for link in links if deleted not in link]
            flipped = self.verdicts.pop(pick.randrange(len(self.verdicts)))
            self.verdicts.pop(pick.randrange(len(self.verdicts)))
            self.verdicts += [[*flipped[:2], "same" if flipped[2] != "same" else "different"], self.verdict()]

    def run(self, work, model, *flags):
        write_lines(self.folder / "records.jsonl", self.records.values())
        for name, header, rows in (("links", "score", self.links), ("verdicts", "verdict", self.verdicts)):
            pd.DataFrame(rows, columns=["source", "target", header]).to_csv(self.folder / f"{name}.csv", index=False)
        config = CONFIG | {"verdicts": {"path": "verdicts.csv"}} | ({"merge": {}} if self.merge else {})
        config = write_json(self.folder / "config.json", config)
        result = run_cli("run", "--config", config, "--workingPath", work, "--model", model, *flags)
        assert result.code == 0, result.err
        return {what: int(count) for what, count in re.findall(r"reused the (\w+) of (\d+)", result.out)}


def assert_alike(one, other, where):
    """A network's last bits depend on which groups share its batch, also between two whole runs."""
    if isinstance(one, dict):
        assert one.keys() == other.keys(), where
        for key in one:
            assert_alike(one[key], other[key], f"{where}.{key}")
    elif isinstance(one, list):
        assert len(one) == len(other), where
        for pair in zip(one, other, strict=True):
            assert_alike(*pair, where)
    else:
        assert one == (pytest.approx(other, abs=1e-4) if isinstance(one, float) else other), where


def assert_same_outputs(work, whole):
    for name in TABLES:
        assert (work / name).exists() == (whole / name).exists()
        if (whole / name).exists():
            tables = [pq.read_table(own / name) for own in (work, whole)]
            keys = [(field.name, "ascending") for field in tables[0].schema if field.type == "string"]
            assert_alike(*(table.sort_by(keys).to_pylist() for table in tables), name)
    manifests = [json.loads((own / "entities/_groupcheck.json").read_text()) for own in (work, whole)]
    ignored = ("at", "files", "lineage", "reusedGroups", "reusedClusterPairs")
    assert_alike(*({key: own[key] for key in own if key not in ignored} for own in manifests), "the manifest")


def check_days(folder, model, seed, merge, days):
    """The runs that reuse take turns on Spark and in memory. Each follows, and must equal, a run of the other kind."""
    world, previous, ways = World(folder, seed, merge), folder / "day0", [(), ("--numPartitions", 2)]
    assert world.run(previous, model) == {}
    for day in range(1, days + 1):
        world.change()
        work, whole = folder / f"day{day}", folder / f"whole{day}"
        assert world.run(whole, model, "--previous", previous, "--reuse", "false", *ways[(day + 1) % 2]) == {}
        if day % 2 == 0:  # a run may also follow the last one in its own working path
            previous = shutil.copytree(previous, work)
        reused = world.run(work, model, "--previous", previous, *ways[day % 2])
        assert_same_outputs(work, whole)
        groups = len(read_map(work / "scores", "group_id", "size"))
        assert groups / 3 < reused["splits"] < reused["scores"] == reused["features"] < groups
        if merge:
            compared = pq.read_table(work / "clusterPairs").num_rows
            assert compared / 5 < reused["comparisons"] < compared
        previous = work


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)  # which decides the buckets, as --numPartitions does on Spark


def test_a_day_of_changes(joined, tmp_path):
    check_days(tmp_path, joined.model, seed=0, merge=True, days=1)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_days_of_changes(joined, tmp_path, seed):
    check_days(tmp_path, joined.model, seed + 1, merge=seed % 2 == 0, days=2)


def test_only_what_still_holds_is_reused(trained, joined, tmp_path):
    work = shutil.copytree(trained.work, tmp_path / "work")
    groups = len(read_map(work / "scores", "group_id", "size"))
    assert f"reused the scores of {groups} of {groups} groups, 100%" in run_step("score", work, previous=work).out
    assert read_map(work / "scores", "group_id", "p_correct") == read_map(
        trained.work / "scores", "group_id", "p_correct"
    )
    assert "comes from another model, cut or release" in run_step("repair", work, previous=work, cut=0.9).out

    damaged = shutil.copytree(trained.work, tmp_path / "damaged")
    next((damaged / "pairScores").glob("*.parquet")).unlink()
    for previous, reason in ((damaged, "is missing or not whole"), (joined.work, "comes from another model")):
        result = run_step("score", work, previous=previous)
        assert result.code == 0 and reason in result.out and "reused the" not in result.out


def test_a_value_that_moves_to_the_next_field_changes_the_digest(spark):
    rows = [("a", None, [], []), (None, "a", [], []), (None, None, ["a"], []), (None, None, [], ["a"])]
    rows += [(None, None, ["a", "b"], None), (None, None, ["a"], ["b"]), (None, None, ["a", "b"], [])]
    frame = spark.createDataFrame(rows, "w string, x string, y array<string>, z array<string>")
    assert frame.select(digest_of(frame, frame.columns)).distinct().count() == len(rows)
