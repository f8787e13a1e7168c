"""A matcher that linked several tables, of which only one is given."""

import json
import random
import uuid

import pandas as pd
import pytest

from groupcheck.config.tables import Table
from groupcheck.tables.guessing.guess import guess_config
from helpers import assert_refused, run_cli, run_step, write_json

CAUSE = "several datasets, 'billing' and 'crm'", "records.dataset"
LINKS = {"source": "unique_id_l", "target": "unique_id_r"}
UUIDS = [str(uuid.UUID(bytes=random.Random(seed).randbytes(16))) for seed in range(200)]


def write_tables(folder, crm, billing, given=("crm",), column=None, form="csv"):
    """Link every tenth record of crm to one of billing. Return the config, without any dataset."""
    ids = {"crm": list(crm), "billing": list(billing)}
    records = pd.DataFrame([(each, "Ann", name) for name in given for each in ids[name]])
    records.columns = ["unique_id", "name", column or "left out"]
    records.drop(columns="left out", errors="ignore").to_csv(folder / "records.csv", index=False)
    links = pd.DataFrame({"unique_id_l": ids["crm"][::10], "unique_id_r": ids["billing"][5::10]})
    links = links.assign(source_dataset_l="crm", source_dataset_r="billing")
    path = folder / f"links.{form}"
    writers = {"csv": links.to_csv, "parquet": links.to_parquet}
    writers[form](path, index=False) if form in writers else links.to_json(path, orient="records", lines=True)
    tables = {"records": {"path": "records.csv", "id": "unique_id"}, "links": {"path": path.name, **LINKS}}
    return write_json(folder / "config.json", tables | {"fields": {"name": "name"}})


def assert_check_refuses(config, *fragments):
    result = run_cli("check", "--config", config)
    assert result.code == 2 and all(fragment in result.err for fragment in fragments), result


def init(folder, records, matched):
    return run_cli("init", folder / records, folder / matched, "--config", folder / "suggested.json")


@pytest.mark.parametrize("column", [None, "source_dataset"])
@pytest.mark.parametrize("form", ["csv", "parquet", "jsonl"])
def test_links_between_two_tables_are_refused_with_one(tmp_path, form, column):
    config = write_tables(tmp_path, range(100), range(100), column=column, form=form)  # no id is named in both
    assert_refused(init(tmp_path, "records.csv", f"links.{form}"), *CAUSE)
    assert not (tmp_path / "suggested.json").exists()
    assert_check_refuses(config, *CAUSE)
    assert_refused(run_cli("run", "--config", config, "--workingPath", tmp_path / "out"), *CAUSE)


def test_build_groups_refuses_them_too(tmp_path):
    ids = [f"{2020 + number % 3}-rec-{number}-org" for number in range(100)]
    config = write_tables(tmp_path, ids, ids)
    assert_refused(run_step("build_groups", tmp_path / "out", config=config, numPartitions=2), *CAUSE)


@pytest.mark.parametrize(
    ("crm", "billing", "column"),
    [
        (range(100), range(100, 200), None),
        ([f"c{number}" for number in range(100)], [f"b{number}" for number in range(100)], None),
        (UUIDS[:100], UUIDS[100:], None),
        (range(0, 200, 2), range(1, 200, 2), "source_dataset"),
    ],
)
def test_tables_whose_ids_cannot_be_confused_need_no_dataset(tmp_path, crm, billing, column):
    config = write_tables(tmp_path, crm, billing, given=("crm", "billing"), column=column)
    assert "make 10 groups" in run_cli("check", "--config", config).out
    assert init(tmp_path, "records.csv", "links.csv").code == 0


@pytest.mark.parametrize(
    ("group", "score", "dataset"),
    [
        ("z_cluster", "z_score", "z_source"),
        ("z_cluster", "z_score", "z_zsource"),
        ("Cluster ID", "Link Score", "source file"),
        ("cluster_id", "tf_name", "source_dataset"),
    ],
)
def test_clusters_of_two_tables_need_both(tmp_path, group, score, dataset):
    rows = [(number, 0.9, name, number, "Ann Lee") for name in ("crm", "billing") for number in range(30)]
    output = pd.DataFrame(rows, columns=[group, score, dataset, "id", "name"])
    output.to_csv(tmp_path / "output.csv", index=False)
    output[["id", "name"]][:30].to_csv(tmp_path / "crm.csv", index=False)
    tables = {"records": {"path": "crm.csv", "id": "id"}, "groups": {"path": "output.csv", "id": "id", "group": group}}
    config = write_json(tmp_path / "config.json", tables | {"fields": {"name": "name"}})
    assert_check_refuses(config, *CAUSE, "groups.dataset")
    assert_refused(init(tmp_path, "crm.csv", "output.csv"), *CAUSE)

    assert init(tmp_path, "output.csv", "output.csv").code == 0
    assert list(json.loads((tmp_path / "suggested.json").read_text())["fields"]) == ["name"]
    assert "60 records and 0 distinct links make 30 groups" in run_cli("check", "-c", tmp_path / "suggested.json").out


def test_a_guess_takes_the_given_columns_of_datasets_in_any_letter_case(tmp_path):
    write_tables(tmp_path, range(100), range(100), given=("crm", "billing"), column="origin")
    datasets = {"sourceDataset": "Source_Dataset_L", "targetDataset": "Source_Dataset_R"}
    given = {"records": {"dataset": "Origin"}, "links": datasets}
    records, links = (Table(path=str(tmp_path / name)) for name in ("records.csv", "links.csv"))
    config, advice = guess_config({"records": records}, links, given)
    assert config["records"]["dataset"] == "Origin" and list(config["fields"]) == ["name"]
    assert "Left out" not in " ".join(advice)
