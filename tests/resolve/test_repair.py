import json
import shutil

import pandas as pd
import pyarrow as pa
import pytest
from pyspark.sql import functions as F

from groupcheck.compute.spark.entity_ids import changes_in, hand_on_ids, overlaps
from groupcheck.compute.spark.repairing import repair_groups
from groupcheck.sample import generate
from groupcheck.steps.repair import links_cut
from groupcheck.store import schemas
from helpers import assert_refused, read_map, run_cli, run_step

RECORDS, LINKS = generate(blocks=300)


def entities_from(spark, **members):
    rows = [(record, "g", entity) for entity, records in members.items() for record in records]
    return spark.createDataFrame(rows, "record_id string, group_id string, entity_id string")


def test_entities_keep_every_record_and_honour_judgements_and_labels(trained):
    found = pd.read_parquet(trained.work / "entities")
    assert read_map(trained.work / "entities", "record_id", "group_id") == read_map(
        trained.work / "groups", "record_id", "group_id"
    )
    assert (found.entity_id == found.groupby("entity_id").record_id.transform("min")).all()
    assert (found.groupby("entity_id").group_id.nunique() == 1).all()
    found["label"] = found.record_id.map({record["id"]: record["orcid"] for record in RECORDS})
    assert found.groupby("entity_id").label.nunique().max() == 1
    assert found.groupby(["group_id", "label"]).entity_id.nunique().max() == 1

    groups = found.groupby("group_id").agg(entities=("entity_id", "nunique"), labels=("label", "nunique"))
    groups = groups.join(pd.read_parquet(trained.work / "scores").set_index("group_id"))
    assert groups.query("p_correct >= 0.5 and labels < 2").entities.max() == 1
    assert groups.query("p_correct < 0.5 and labels == 0").entities.max() > 1

    alone_in_several = (found.groupby("entity_id").fit.transform("size") == 1) & found.group_id.duplicated(keep=False)
    assert found.fit.between(0, 1).all()
    assert found.fit[alone_in_several].mean() + 0.15 < found.fit[~alone_in_several].mean()


def test_cut_links_are_exactly_those_that_cross_entities(trained):
    entity = read_map(trained.work / "entities", "record_id", "entity_id")
    cut = pd.read_parquet(trained.work / "cutLinks")
    expected = sorted((min(a, b), max(a, b), score) for a, b, score in LINKS if entity[a] != entity[b])
    assert sorted(zip(cut.source, cut.target, cut.score, strict=True)) == expected
    assert (cut.target_entity_id == cut.target.map(entity)).all()
    pairs = pd.read_parquet(trained.work / "pairScores").explode(["pair_linked", "p_same"])
    assert cut.p_same.notna().all() and cut.p_same.mean() < pairs[pairs.pair_linked.astype(bool)].p_same.mean() - 0.1


def test_a_model_that_sees_no_links_still_gives_each_cut_link_its_own_probability(spark):
    links = spark.createDataFrame([("a", "c", 1.0), ("b", "c", 1.0)], "source string, target string, score double")
    group = {"group_id": "g", "size": 3, "record_ids": list("abc"), "pair_a": [0, 0, 1], "pair_b": [1, 2, 2]}
    group |= {"pair_linked": [False] * 3, "p_correct": 0.0, "p_same": [1.0, 0.125, 0.25], "bucket": 0}
    repaired = repair_groups(spark.createDataFrame(pa.Table.from_pylist([group], schemas.PAIR_SCORES)), 0.5)
    found = links_cut(links, entities_from(spark, A="ab", C="c"), repaired).collect()
    assert sorted((row.source, row.p_same, row.compared) for row in found) == [("a", 0.125, True), ("b", 0.25, True)]


def test_a_cut_link_that_was_not_compared_gets_the_nearest_mean(spark):
    links = spark.createDataFrame(
        [(*ends, 1.0) for ends in ("ab", "ac", "bd", "de")], "source string, target string, score double"
    )
    pairs = [("a", "c", 0.1), ("a", "d", 0.3), ("a", "e", 0.5)]
    repaired = spark.createDataFrame(
        [(pairs,)], "cut_pairs array<struct<source: string, target: string, p_same: double>>"
    )
    found = links_cut(links, entities_from(spark, A="ab", C="cd", E="e"), repaired).collect()
    assert sorted((row.source + row.target, round(row.p_same, 6), row.compared) for row in found) == [
        ("ac", 0.1, True),
        ("bd", 0.2, False),
        ("de", 0.3, False),
    ]


def test_ids_follow_the_entities_that_are_mostly_the_same(spark, scratch):
    earlier = entities_from(spark, SPLIT="abc", BIG="def", SMALL="g", GROWN="h", HALVED="ij", SHATTERED="klm", GONE="n")
    now = entities_from(spark, a="a", b="bc", d="defg", h="hxyz", i="i", j="j", k="k", l="l", m="m", w="w")
    entities = scratch.keep(hand_on_ids(now, earlier, 1, scratch, False, ())[0])
    assert entities.where("entity_id rlike '^[a-z]~[0-9a-f]{8}$'").count() == 6
    entities = entities.withColumn("entity_id", F.regexp_replace("entity_id", "~.*", "~"))
    expected = {"SPLIT": "bc", "BIG": "defg", "GROWN": "hxyz", "HALVED": "i"} | {f"{new}~": new for new in "ajklmw"}
    assert {row.record_id: row.entity_id for row in entities.collect()} == {
        record: entity for entity, records in expected.items() for record in records
    }
    changes = changes_in(overlaps(entities, earlier)).where("previous_entity_id in ('SPLIT', 'BIG', 'SMALL', 'GROWN')")
    assert sorted(changes.select("change", "previous_entity_id", "entity_id", "records").collect()) == [
        ("merge", "BIG", "BIG", 3),
        ("merge", "SMALL", "BIG", 1),
        ("split", "SPLIT", "SPLIT", 2),
        ("split", "SPLIT", "a~", 1),
    ]


def test_an_id_stays_with_the_records_that_a_curator_did_not_move_out(spark, scratch):
    earlier = entities_from(spark, PAIR="ab", FIVE="cdefg", LEFT="h", STAYED="i")
    now = entities_from(spark, a="a", b="b", c="cde", f="fg", h="h", i="i")
    moves = [("a", "b"), *((moved, stays) for moved in "cde" for stays in "fg"), ("h", "i")]
    found = {row.record_id: row.entity_id for row in hand_on_ids(now, earlier, 1, scratch, True, moves)[0].collect()}
    kept = {record: entity for record, entity in found.items() if "~" not in entity}
    assert kept == {"b": "PAIR", "f": "FIVE", "g": "FIVE", "h": "LEFT", "i": "STAYED"}


def test_a_higher_cut_splits_more_and_repair_follows_the_last_run_in_its_path(trained, tmp_path):
    work = shutil.copytree(trained.work, tmp_path / "work")
    before = read_map(work / "entities", "record_id", "entity_id")
    result = run_step("repair", work, cut=1.0)
    assert result.code == 0, result.err
    after = read_map(work / "entities", "record_id", "entity_id")
    changes = pd.read_parquet(work / "entityChanges")
    assert len(set(after.values())) > len(set(before.values()))
    assert set(changes.change) == {"split"}
    assert {before[record] for record in after if after[record] != before[record]} == set(changes.previous_entity_id)
    assert json.loads((work / "entities/_groupcheck.json").read_text())["generation"] == 2


@pytest.mark.parametrize(
    ("flags", "fragment"),
    [
        (["--cut", "1.5"], "at most 1"),
        (["--cut", "nan"], "at least 0"),
        (["--previous", "nowhere"], "has no entities/"),
    ],
)
def test_bad_flags_are_refused_before_the_first_step(sample, tmp_path, flags, fragment):
    assert_refused(run_cli("run", "--config", sample, "--workingPath", tmp_path, *flags), fragment)
    assert not any(tmp_path.iterdir())
