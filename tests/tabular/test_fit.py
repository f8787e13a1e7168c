"""From a table, through its transform, to a model that predicts."""

import json
import re
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from groupcheck import Scorer
from groupcheck.compute.embedded import Embedded
from groupcheck.compute.session import Session
from groupcheck.config.sections import parse_section
from groupcheck.errors import InputError
from groupcheck.store.workdir import WorkDir
from groupcheck.tabular import dataset, fit_transform
from groupcheck.tabular.config import TabularConfig
from groupcheck.tabular.dataset import build_dataset
from groupcheck.tabular.fit import train
from groupcheck.tabular.plan import TabularPlan
from groupcheck.training.process_group import Ranks
from helpers import assert_refused, metrics_of, run_cli, write_json, write_lines
from homes import NETWORK, SPEC, homes


def planned(folder, values, partitions=2):
    config = parse_section(TabularConfig, values, "the test")
    session = Session(Embedded(), {"workingPath": str(folder), "numPartitions": partitions}, WorkDir(str(folder)))
    with session.work.claimed():
        build_dataset(session, config)
    return TabularPlan.for_dataset(session.work, None)


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("fit"), homes(2000, 0)
    frame.to_parquet(folder / "homes.parquet")
    training = {"workers": 2, "learningRate": 0.02, "epochs": 10}
    values = {"data": {"path": "homes.parquet", "transform": SPEC}, "network": NETWORK, "training": training}
    result = run_cli("fit", "--config", write_json(folder / "config.json", values), "--workingPath", folder / "out")
    assert result.code == 0, result.err
    scorer = Scorer.load(folder / "out/model.safetensors")
    return SimpleNamespace(folder=folder, frame=frame, values=values, out=result.out, scorer=scorer)


def test_two_ranks_learn_a_table_and_answers_decode_to_its_strings(fit):
    assert "engine dataParallel" in fit.out and f"{fit.frame.rooms.isna().sum()} omitted" in fit.out
    assert metrics_of(fit.folder / "out")["test"]["networks"]["main"]["accuracy"] > 0.9
    fresh = homes(500, 1)
    found = fit.scorer.predict(fresh.drop(columns="price")).price
    assert found.isna().equals(fresh.rooms.isna()) and (found == fresh.price).mean() > 0.9
    as_text = fresh.astype(object).where(fresh.notna(), "").astype(str).to_numpy().tolist()
    assert [own or "" for (own,) in fit.scorer.predict(as_text)] == found.fillna("").tolist()
    chances = fit.scorer.predict(pa.table(fresh.dropna()), decode=False)
    assert chances.column_names == ["price=007", "price=high", "price=low"]
    np.testing.assert_allclose(chances.to_pandas().sum(axis=1), 1, atol=1e-5)


def test_the_transform_is_fitted_as_pandas_would(fit):
    kept, transform = fit.frame.dropna(subset="rooms"), fit.scorer.model.transform
    columns = transform.columns
    assert (columns["district"].categories, columns["district"].impute) == (["NA", "north", "Łódź"], "north")
    assert columns["area"].impute == pytest.approx(kept.area.mean())
    assert columns["tax"].edges == pytest.approx(kept.tax.quantile([0, 0.5, 1]).tolist(), rel=0.01)
    rows = pq.read_table(fit.folder / "out/networkDataset")["values"].to_pylist()
    found = transform.split(np.frombuffer(b"".join(rows), "<f4").reshape(len(kept), -1))
    assert sorted(found["age"][:, 0]) == sorted(pd.cut(kept.age, 4, labels=False) + 1)
    assert set(found["street"][:, 0]) <= {1, 2, 3, 4, 5} and len(set(found["street"][:, 0])) > 2


def test_an_unseen_category_counts_as_missing(fit):
    row = fit.frame.dropna()[:1]
    unseen, empty, usual, other = (
        fit.scorer.predict(row.assign(district=own), decode=False) for own in ("Atlantis", None, "north", "Łódź")
    )
    assert unseen.equals(empty) and unseen.equals(usual) and not unseen.equals(other)


def test_a_spreadsheets_csv_gives_the_same_dataset(fit, tmp_path):
    text = fit.frame.sample(frac=1, random_state=0).to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    (tmp_path / "my homes.csv").write_bytes(f"\ufeffHomes\r\n\r\n{text};;;;;;\r\n".encode())
    plan = planned(tmp_path, fit.values | {"data": {"path": str(tmp_path / "my homes.csv"), "transform": SPEC}}, 3)
    assert plan.transform.to_json() == fit.scorer.model.transform.to_json()
    assert pq.read_table(tmp_path / "networkDataset") == pq.read_table(fit.folder / "out/networkDataset")


def table_config(path, **transform):
    return {"data": {"path": str(path), "transform": transform}, "network": {"layers": [{}], "target": "y"}}


def test_copies_of_a_row_are_split_independently_and_alike_in_any_number_of_files(tmp_path, monkeypatch):
    values = table_config(write_lines(tmp_path / "t.jsonl", [{"y": 1, "x": [0, row % 2]} for row in range(200)]))
    planned(tmp_path / "whole", values, 1)
    monkeypatch.setattr(dataset, "_PARTITION_BYTES", 2000)
    planned(tmp_path / "parts", values, 3)
    whole, parts = (pq.read_table(tmp_path / name / "networkDataset") for name in ("whole", "parts"))
    assert whole == parts and len(list(tmp_path.glob("parts/networkDataset/*.parquet"))) == 5
    assert Counter(whole["split"].to_pylist()) == pytest.approx({"train": 160, "validation": 20, "test": 20}, abs=12)


@pytest.mark.parametrize(
    ("rows", "transform", "fragment"),
    [
        ("", {}, "holds no rows"),
        (",1\n", {"omit": ["x"]}, "omit leaves none"),
        (",1\n", {"recode": ["x"]}, '"x" is empty in every row'),
        ("inf,1\n2,1\n", {"bin": [{"name": "x", "numbins": 2}]}, "infinite"),
        ("inf,1\n,1\n", {"impute": [{"name": "x", "method": "global_mean"}]}, "infinite"),
        ("a,1\nb,1\nc,1\n", {"recode": ["x"]}, "has 3 categories"),
    ],
)
def test_a_table_that_cannot_be_fitted_is_refused(tmp_path, monkeypatch, rows, transform, fragment):
    monkeypatch.setattr(fit_transform, "MAX_CODES", 2)
    (tmp_path / "t.csv").write_text(f"x,y\n{rows}")
    with pytest.raises(InputError, match=fragment):
        planned(tmp_path / "out", table_config(tmp_path / "t.csv", **transform))


def test_testing_mode_measures_a_model_with_its_own_transform(fit, tmp_path):
    fresh = homes(300, 2).query("district == 'north'")
    fresh.to_parquet(tmp_path / "fresh.parquet")
    training = {"mode": "testing", "startFrom": str(fit.folder / "out/model.safetensors")}
    values = fit.values | {"data": {"path": "fresh.parquet", "transform": SPEC}, "training": training}
    result = run_cli("fit", "--config", write_json(tmp_path / "c.json", values), "--workingPath", tmp_path)
    assert result.code == 0 and not (tmp_path / "model.safetensors").exists(), result.err
    figures, kept = json.loads((tmp_path / "testMetrics.json").read_text())["test"], fresh.dropna(subset="rooms")
    assert figures["rows"] == len(kept)
    assert figures["networks"]["main"]["accuracy"] == pytest.approx(
        (fit.scorer.predict(kept).price == kept.price).mean()
    )


def test_a_list_column_is_a_sequence(tmp_path):
    series = np.random.default_rng(0).normal(size=(2000, 4))
    pd.DataFrame({"series": list(series), "sums": list(series.cumsum(axis=1)[:, 2:])}).to_parquet(
        tmp_path / "s.parquet"
    )
    network = {"steps": 4, "outputSteps": 2, "target": "sums"}
    network["layers"] = [{"type": "recurrent", "size": 2, "activation": "identity"}, {}]
    training = {"learningRate": 0.02, "maxIterations": 600}
    values = {"data": {"path": str(tmp_path / "s.parquet")}, "network": network, "training": training}
    (tmp_path / "model").write_bytes(train(planned(tmp_path, values), Ranks.alone()).to_bytes())
    (found,) = Scorer.load(tmp_path / "model").predict(pa.table({"series": [[1, 0, -2, 0.5]]}))["sums"].to_pylist()
    assert found == pytest.approx([-1, -0.5], abs=0.05)


@pytest.mark.parametrize(
    ("change", "fragment"),
    [
        ({"scale": [2]}, 'unknown key "scale"'),
        ({"K": None}, 'hash needs "K"'),
        ({"omit": [8]}, "numbered from 1 to 7"),
        ({"omit": ["room"]}, "Did you mean rooms"),
        ({"recode": [3]}, "in both recode and bin"),
        ({"impute": [{"name": "district", "method": "global_mean"}]}, "no mean"),
        ({"hash": [], "dummycode": [1, 7]}, "read as numbers unless"),
        ({"omit": []}, '"rooms" has empty values'),
    ],
)
def test_a_spec_that_does_not_fit_the_table_is_refused(fit, tmp_path, change, fragment):
    values = fit.values | {"data": {"path": str(fit.folder / "homes.parquet"), "transform": SPEC | change}}
    result = run_cli("fit", "--config", write_json(tmp_path / "c.json", values), "--workingPath", tmp_path / "out")
    assert_refused(result, fragment)


def test_other_settings_train_on_the_dataset_but_other_data_does_not(fit):
    work = WorkDir(str(fit.folder / "out"))
    other = TabularConfig.model_validate(fit.values | {"training": {"seed": 1}})
    assert TabularPlan.for_dataset(work, other).training.seed == 1
    with pytest.raises(InputError, match=re.escape("built for other data")):
        TabularPlan.for_dataset(work, other.model_copy(update={"double_precision": True}))
