"""The labels of Splink, Zingg and dedupe are verdicts as they are."""

import json
import random
import sqlite3
from contextlib import closing
from itertools import combinations

import pandas as pd
import pytest

from generated_people import FIELDS, People
from groupcheck.config import load_config
from groupcheck.curation import verdict_sources
from groupcheck.curation.verdict_sources import read_verdicts
from groupcheck.errors import InputError
from helpers import entities_in, run_cli, run_step, write_json
from review_site import reviewing

ONE_TABLE = {"records": {"path": "r.csv", "id": "id"}, "groups": {"path": "g.csv", "id": "id", "group": "group"}}
TWO_TABLES = {
    "records": {"id": "id", "dataset": "origin", "tables": {"crm": {"path": "a.csv"}, "shop": {"path": "b.csv"}}},
    "groups": ONE_TABLE["groups"] | {"dataset": "origin"},
}


def read(folder, inputs=ONE_TABLE, **source):
    config = write_json(folder / "config.json", inputs | {"fields": {"name": "name"}, "verdicts": source})
    return read_verdicts(load_config(str(config)).verdicts)


def wrapped(*values, kind="tuple"):
    return {"__class__": kind, "__value__": values}


@pytest.mark.parametrize("name", ["unique_id", "ID"])
def test_splinks_score_is_cut_at_a_half(tmp_path, name):
    scores = {"1.0": "same", "0,99": "same", "0.5": "unsure", "0.2": "different", "0": "different", "TRUE": "same"}
    rows = [f"people;00{place};people;x;{score}" for place, score in enumerate([*scores, ""])]
    header = f"source_dataset_l;{name}_l;source_dataset_r;{name}_r;clerical_match_score"
    (tmp_path / "labels.csv").write_text("\n".join(["My labels", "", header, *rows]))
    assert read(tmp_path, path="labels.csv") == [(f"00{at}", "x", said) for at, said in enumerate(scores.values())]


def test_zinggs_clusters_may_be_larger_than_pairs_and_lie_in_several_files(tmp_path):
    clusters = [("17:9", 1, "ab"), ("17:10", 0, "ba"), ("18:0", 2, "cd"), ("18:1", -1, "ce"), ("19:0", 1, "fgh")]
    rows = pd.DataFrame(
        {"z_cluster": cluster, "z_isMatch": mark, "id": each, "verdict": "guilty", "tags": ["x"]}
        for cluster, mark, ids in clusters
        for each in ids
    )
    (marked := tmp_path / "marked").mkdir()
    (marked / "_SUCCESS").touch()
    rows[::-2].to_parquet(marked / "part-00000-f3.snappy.parquet")
    rows[1::2][rows.columns[::-1]].to_parquet(marked / "part-00000-0a.snappy.parquet")
    expected = [("a", "b", "same"), ("a", "b", "different"), ("c", "d", "unsure")]
    assert read(tmp_path, path="marked") == expected + [(*pair, "same") for pair in combinations("fgh", 2)]


@pytest.mark.parametrize("seed", range(4))
def test_every_form_gives_the_pairs_that_were_labelled(tmp_path, seed):
    pick, inputs = random.Random(seed), [ONE_TABLE, TWO_TABLES][seed % 2]
    records = [
        (table, number + 100 * (table == "shop" and inputs is ONE_TABLE))
        for table in ("crm", "shop")
        for number in range(9)
    ]
    pairs = [(*pair, pick.randrange(2)) for pair in pick.sample(list(combinations(records, 2)), 30)]
    columns = ["source_dataset_l", "unique_id_l", "source_dataset_r", "unique_id_r", "clerical_match_score"]
    splink = pd.DataFrame([(*one, *other, float(mark)) for one, other, mark in pairs], columns=columns)
    splink.to_excel(tmp_path / "splink.xlsx")
    splink.to_json(tmp_path / "splink.jsonl", orient="records", lines=True)
    with closing(sqlite3.connect(tmp_path / "splink.db")) as database:
        splink.to_sql("labels", database)
    pd.DataFrame(
        {"z_cluster": place, "z_isMatch": mark, ["z_source", "z_zsource"][seed // 2]: table, "id": number}
        for place, (*pair, mark) in enumerate(pairs)
        for table, number in pair
    ).sample(frac=1, random_state=seed).to_csv(tmp_path / "zingg.csv")
    for name, pair_of, indent in ("old", lambda *pair: pair, None), ("new", wrapped, None), ("indented", wrapped, 2):
        lists = {"distinct": [], "match": []}
        for *pair, mark in pairs:
            two = ({"origin": table, "id": number, "tags": wrapped("x", kind="frozenset")} for table, number in pair)
            lists["match" if mark else "distinct"].append(pair_of(*two))
        (tmp_path / f"{name}.json").write_text(json.dumps(lists, indent=indent))

    def named(table, number):
        return f"{table}-__-{number}" if inputs is TWO_TABLES else str(number)

    expected = {(frozenset([named(*one), named(*other)]), ["different", "same"][mark]) for one, other, mark in pairs}
    paths = "splink.xlsx", "splink.jsonl", "splink.db", "zingg.csv", "old.json", "new.json", "indented.json"
    for source in [*({"path": path} for path in paths), {"database": "sqlite:///splink.db", "table": "labels"}]:
        found = read(tmp_path, inputs, **source)
        assert len(found) == 30 and {(frozenset(each.pair), each.verdict) for each in found} == expected, source


def test_a_folder_may_hold_labels_and_later_verdicts(tmp_path):
    (folder := tmp_path / "answers").mkdir()
    (folder / "1.csv").write_text("unique_id_l,unique_id_r,clerical_match_score\na,b,1\n")
    (folder / "2.csv").write_text("source,target,verdict,clerical_match_score\na,b,no,1\n")
    assert read(tmp_path, path="answers") == [("a", "b", "same"), ("a", "b", "different")]
    (tmp_path / "training.json").write_text('{"distinct": [], "match": []}')
    assert read(tmp_path, path="training.json") == []


@pytest.mark.parametrize(
    ("inputs", "text", "message"),
    [
        (ONE_TABLE, "unique_id_l,unique_id_r,match_probability\na,b,1", 'no column "clerical_match_score"'),
        (ONE_TABLE, "id_l,id_r,clerical_match_score\na,b,80", "holds '80'. Write a number from 0 to 1"),
        (ONE_TABLE, "id_l,id_r,clerical_match_score\n1.23457E+11,b,1", "lost its last digits"),
        (TWO_TABLES, "id_l,id_r,clerical_match_score\na,b,1", 'no column "origin_l", so they do not say which dataset'),
        (ONE_TABLE, "z_cluster,z_isMatch,z_source,id\n0,1,crm,7\n0,1,shop,7", "Set records.dataset"),
        (ONE_TABLE, "z_cluster,z_isMatch,z_zid\n0,1,7\n0,1,8", 'no column "id", so they do not say which records'),
        (ONE_TABLE, "z_cluster,z_isMatch,id\n0,1,a\n0,0,b", "all rows of a cluster one mark"),
        (ONE_TABLE, "z_cluster,z_isMatch,id\n,1,a\n,1,b", "Give each row a cluster"),
        (ONE_TABLE, "z_cluster,z_isMatch,id\n0,1,a\n0,1,b\n0,1,c\n0,1,d", "over 3 verdicts"),
        (ONE_TABLE, "z_cluster,z_isMatch,id" + "\n0,1,a" * 7, "over 3 verdicts"),
        (ONE_TABLE, '{"match": [[{"name": "a"}, {"name": "b"}]]}', 'no column "id", so they do not say which records'),
        (ONE_TABLE, '{"match": [[["a"], ["b"]]]}', "does not hold pairs of records"),
        (ONE_TABLE, '{"match": [[{"id": "a"}, {"id"', "does not hold pairs of records"),
    ],
)
def test_labels_that_cannot_be_trusted_are_refused(tmp_path, monkeypatch, inputs, text, message):
    monkeypatch.setattr(verdict_sources, "MOST_ROWS", 3)
    (tmp_path / "labels").write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path, inputs, path="labels")


def test_labels_and_decisions_bind_a_run_on_two_tables_of_a_database(tmp_path):
    records = pd.DataFrame(People(40, seed=0).records).dropna(subset="person")
    records = records.assign(origin=[["crm", "shop"][at % 2] for at in range(len(records))])
    records["id"] = records.groupby("origin").cumcount()
    with closing(sqlite3.connect(tmp_path / "people.db")) as database:
        for name, rows in records.groupby("origin"):
            rows[["id", *FIELDS]].to_sql(name, database, index=False)
    records.to_csv(tmp_path / "groups.csv")
    ids = (records.origin + "-__-" + records.id.astype(str)).groupby(records.person).agg(list)
    (a, b, *_), (c, d, *_), (e, f, *_) = ids[ids.str.len() > 1][:3]

    def label(*pairs):
        rows = [(*one.split("-__-"), *other.split("-__-"), 0) for one, other in pairs]
        columns = ["source_dataset_l", "id_l", "source_dataset_r", "id_r", "clerical_match_score"]
        pd.DataFrame(rows, columns=columns).to_excel(tmp_path / "labels.xlsx")

    def are_apart(work, *pairs):
        entity = entities_in(work)
        return [entity[one] != entity[other] for one, other in pairs]

    values = {
        "records": TWO_TABLES["records"]
        | {"tables": {name: {"path": "people.db", "table": name} for name in ("crm", "shop")}},
        "groups": {"path": "groups.csv", "id": "id", "group": "person", "dataset": "origin"},
        "fields": FIELDS,
        "verdicts": {"path": "labels.xlsx"},
    }
    config, work = write_json(tmp_path / "config.json", values), tmp_path / "work"
    label((a, b))
    assert run_cli("run", "--config", config, "--workingPath", work).code == 0
    assert are_apart(work, (a, b), (c, d), (e, f)) == [True, False, False]

    config.unlink()  # the manifests have all that the later steps and the app need
    label((a, b), (c, d))
    with reviewing(work) as app:
        two = [dict(zip(("origin", "id"), each.split("-__-"), strict=True)) for each in (c, d, e, f)]
        saved = app.upload(json.dumps({"distinct": [two[:2], two[2:]]}), "training.json")
        assert (saved["new"], saved["known"], saved["unknown"]) == (1, 1, 0)
    assert [run_step(step, work).code for step in ("train", "score", "repair")] == [0, 0, 0]
    assert are_apart(work, (a, b), (c, d), (e, f)) == [True] * 3

    # Another config in that folder finds the decision by the records alone.
    other = write_json(tmp_path / "other.json", values | {"verdicts": None})
    assert run_step("build_groups", tmp_path / "other", config=other).code == 0
    (found,) = read_verdicts(load_config(str(other)).verdicts, str(tmp_path / "other"))
    assert set(found.pair) == {e, f}
