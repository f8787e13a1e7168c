"""The Scorer, against a run's outputs and against sums done by hand."""

import csv
import io
import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from groupcheck import Scorer
from groupcheck.config import FieldConfig
from groupcheck.errors import InputError
from groupcheck.serving.model_files import load_model
from groupcheck.tables.python_values import read_cells
from helpers import ROOT, read_map, run_cli, run_program, write_json

STORED = ROOT / "tests/stored/v1"


def groups_of(inputs, work):
    group_of, found = read_map(work / "groups", "record_id", "group_id"), {}
    for record in map(json.loads, (inputs / "records.jsonl").read_text().splitlines()):
        found.setdefault(group_of[record["id"]], ([], []))[0].append(record)
    for link in csv.DictReader((inputs / "links.csv").read_text().splitlines()):
        found[group_of[link["source"]]][1].append(link)
    return found


@pytest.fixture(scope="module")
def scorer(trained):
    with Scorer.load(trained.work / "model.safetensors") as own:
        yield own


@pytest.fixture(scope="module")
def groups(trained, sample):
    return groups_of(sample.parent, trained.work)


@pytest.fixture
def group(groups):
    return next(own for own in groups.values() if len(own[0]) == 5)


def test_every_group_gets_the_runs_answers_from_several_threads(trained, scorer, groups):
    with ThreadPoolExecutor(4) as pool:
        found = dict(zip(groups, pool.map(lambda own: scorer.score_group(*own), groups.values()), strict=True))
    entities = {record: entity for own in found.values() for record, entity in own.entities.items()}
    assert entities == read_map(trained.work / "entities", "record_id", "entity_id")
    rows = pq.read_table(trained.work / "pairScores").to_pylist()
    assert max(row["size"] for row in rows) > 25
    for row in rows:
        ids, own = row["record_ids"], found[row["group_id"]]
        pairs = zip(row["pair_a"], row["pair_b"], row["p_same"], strict=True)
        expected = {tuple(sorted((ids[a], ids[b]))): p_same for a, b, p_same in pairs}
        assert own.pairs == pytest.approx(expected, abs=1e-5)
        assert own.p_correct == pytest.approx(row["p_correct"], abs=1e-5)


def test_the_way_that_a_group_is_written_does_not_matter(scorer, group):
    records, links = group
    as_text = [
        {key.upper(): "; ".join(value) if isinstance(value, list) else str(value or "") for key, value in own.items()}
        for own in [*records, records[0]]
    ]
    as_tuples = [(link["target"], link["source"], link["score"].replace(".", ",")) for link in links]
    as_tuples += [(links[0]["source"], links[0]["target"], -1), (records[0]["id"], records[0]["id"])]
    assert scorer.score_group(reversed(as_text), as_tuples) == scorer.score_group(records, links)
    assert scorer.score_group(pd.DataFrame(records).to_dict("records"), links) == scorer.score_group(records, links)


def test_cells_of_pythons_own_types():
    def read(cells, **field):
        return read_cells(cells, FieldConfig(**field), "x").to_pylist()

    assert read(["0,875", "1.234", np.float64(1.125), Decimal("2.500")], type="number") == [0.875, 1234, 1.125, 2.5]
    assert read(["1.234"], type="number", decimal=",") == [1234]
    assert read([{"b", "a"}, b"c;d"], type="set") == [["a", "b"], ["c", "d"]]


def test_a_spelling_that_the_config_gives_stands_and_one_from_training_fills_in(trained, sample, tmp_path):
    def year_is_read_as(scorer, written, number):
        pairs = [[{"id": at, "year": own} for at, own in enumerate(years)] for years in (written, number)]
        return scorer.score_group(pairs[0]) == scorer.score_group(pairs[1])

    def with_year(inferred, config=None):
        data = model.data | {"inferredSpellings": inferred}
        data["fields"] = data["fields"] | {"year": {"type": "number", "decimal": ","}}
        return Scorer.load(io.BytesIO(replace(model, data=data).to_bytes()), config)

    model = load_model(trained.work / "model.safetensors")
    assert model.data["inferredSpellings"] == ["fields.year", "links.score"]
    declared, inferred, open_config = with_year([]), with_year(["fields.year"]), with_year([], sample)
    for scorer in (declared, inferred, open_config):
        assert year_is_read_as(scorer, ["1.990", 1.125], [1990, 1.125])
    assert year_is_read_as(inferred, ["1.990", "0.5"], [1.99, 0.5])
    with pytest.raises(InputError, match='when read with "decimal": ","'):
        declared.score_group([{"id": 1, "year": "1.990"}, {"id": 2, "year": "0.5"}])
    dates = read_cells(["01/02/1990", "12/25/1990"], FieldConfig(type="date", dayFirst=True), "x")
    assert dates[0].as_py() == "1990-02-01"


def test_ids_and_labels_are_read_as_the_jobs_read_them(scorer):
    def entities(labels):
        records = [{"id": at, "name": "Ann Lee", "orcid": label} for at, label in enumerate(labels)]
        return scorer.score_group(records, [("0.0", 1.0, 0.99), (1, "2.0", 0.99)])

    assert entities(["7.0", 7, Decimal("7.00")]) == entities("777")
    assert entities(["7", -1, "unknown"]) == entities(["7", None, None]) != entities("789")


def test_without_links_wrong_groups_still_score_lower(scorer, groups):
    scores = {True: [], False: []}
    for records, _ in groups.values():
        if len(records) > 1 and all(labels := [record.get("orcid") for record in records]):
            scores[len(set(labels)) == 1].append(scorer.score_group(records).p_correct)
    assert np.mean(np.subtract.outer(scores[True], scores[False]) > 0) > 0.9


def test_bad_groups_are_refused(scorer, group):
    records, links = group
    for arguments, fragment in [
        (([],), "one or more records"),
        (([{"name": "a"}],), 'no "id"'),
        (([*records, records[0] | {"name": "Other"}],), "Different records"),
        ((records[1:], links), "names no record"),
        ((records, ["ab"]), "A link is"),
        ((records, [1]), "A link is"),
        (([own | {"title": "a" * 1_000_001} for own in records],), "limits.fieldLength"),
        (([{"id": 1, "x": 1}, {"id": 2}],), "none of the model's fields"),
        (([own | {"year": "soon"} for own in records],), "fields.year"),
    ]:
        with pytest.raises(InputError, match=fragment):
            scorer.score_group(*arguments)
    with pytest.raises(InputError, match="Call score_group"):
        scorer.predict([["1"]])


def test_it_needs_no_spark_java_or_airflow_and_closes():
    program = f"""
import sys
from groupcheck import Scorer
with open({str(STORED / "work/model.safetensors")!r}, "rb") as stream, Scorer.load(stream) as scorer:
    print(list(scorer.score_group([{{"id": 7, "name": "A Bo"}}, {{"id": "007", "name": "Al Bo"}}]).pairs))
print(sorted({{"pyspark", "py4j", "airflow"}} & set(sys.modules)))
scorer.score_group([])
"""
    done = run_program(sys.executable, "-c", program, env={"JAVA_HOME": "/none", "PATH": ""})
    assert done.stdout == "[('007', '7')]\n[]\n" and "is closed" in done.stderr


@pytest.fixture(scope="module")
def plus_seven(tmp_path_factory):
    folder = tmp_path_factory.mktemp("identity")
    network = {"input": {"columns": [1, 2, 3]}, "target": [1, 2, 3], "layers": [{"name": "own"}]}
    config, columns = {"network": network, "doublePrecision": True}, [{"name": name} for name in "abc"]
    write_json(folder / "model.json", {"formatVersion": 1, "kind": "network", "config": config, "columns": columns})
    (folder / "parameters").mkdir()
    np.save(folder / "parameters/layers.own.weight.npy", np.eye(3))
    np.save(folder / "parameters/layers.own.bias.npy", np.full(3, 7))
    assert run_cli("model", "import", folder, folder / "model.safetensors").code == 0
    return Scorer.load(folder / "model.safetensors")


@pytest.mark.parametrize("density", [0.7, 0.1])
@pytest.mark.parametrize("bound", [False, True])
def test_strings_come_back_as_exactly_their_value_plus_seven(plus_seven, density, bound):
    pick = random.Random(0)
    rows = [[str(pick.uniform(-1e3, 1e3) if pick.random() < density else 0) for _ in "abc"] for _ in range(700)]
    scorer = plus_seven.bind(rows) if bound else plus_seven
    for _ in range(2):
        found = scorer.predict() if bound else scorer.predict(rows)
        assert {type(cell) for row in found for cell in row} == {str}
        assert [list(map(float, row)) for row in found] == [[float(cell) + 7 for cell in row] for row in rows]


def test_a_frame_comes_back_as_its_own_kind(plus_seven):
    frame = pd.DataFrame({"C": ["0,5", "1"], "other": 0, "a": [1, 2], "b": [0.25, 3]}, index=["x", "y"])
    expected = pd.DataFrame({"a": [8.0, 9], "b": [7.25, 10], "c": [7.5, 8]}, index=frame.index)
    pd.testing.assert_frame_equal(plus_seven.predict(frame), expected)
    for kind in (pa.Table, pa.RecordBatch):
        assert plus_seven.predict(kind.from_pandas(frame)) == kind.from_pydict(expected.to_dict("list"))
    assert plus_seven.predict([]) == [] and plus_seven.predict(frame[:0]).empty


def test_one_bound_row_goes_with_every_call(plus_seven):
    bound = plus_seven.bind([["100"]], columns=["b"])
    assert bound.predict([["1", "2"], ["3", "4"]]) == [["8", "107", "9"], ["10", "107", "11"]]
    for call, fragment in [
        (bound.predict, "needs 'a', 'c'"),
        (lambda: plus_seven.predict([["1", "2"]]), "one for each of a, b, c"),
        (lambda: plus_seven.predict([["1", "2", ""]]), '"c" has empty values'),
        (lambda: plus_seven.predict([["1", "2", "x"]]), "not a number"),
        (lambda: plus_seven.bind([["1"], ["2"]], ["b"]).predict([["1", "2"]] * 3), "2 rows are bound"),
    ]:
        with pytest.raises(InputError, match=fragment):
            call()
