"""Whether a run that is started again, or resumed, finds that a lake table or a database has changed."""

import json
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pytest

from groupcheck.errors import InputError
from groupcheck.production.start import check_copied_input_is_current
from helpers import ROOT, write_json
from iceberg_catalog import catalog_named_lake
from production_site import Site


def site_reading(folder, **records):
    site = Site(folder)
    config = json.loads(Path(site.config).read_text()) | {"records": records | {"id": "id"}, "fields": {}}
    write_json(Path(site.config), config)
    return site


def assert_only_this_is_a_change(site, change):
    run = site.start("train", "first")
    site.work(run)
    assert site.start("train", "first").has_finished(run.steps)
    resumed = site.start("train", "second", resumeFrom="train")
    check_copied_input_is_current(resumed)
    change()
    assert not site.start("train", "first").has_finished(run.steps[:1])
    with pytest.raises(InputError, match="the input has changed"):
        check_copied_input_is_current(resumed)


def test_a_delta_delete_that_leaves_every_file_as_it_is(tmp_path):
    with zipfile.ZipFile(ROOT / "tests/tables/delta_by_spark.zip") as archive:
        archive.extractall(tmp_path / "lake")
    _, commit, *later = sorted(tmp_path.glob("lake/vectors/_delta_log/*.json"))
    for file in later:
        file.unlink()
    aside = commit.rename(tmp_path / "commit")
    assert_only_this_is_a_change(site_reading(tmp_path, path="../lake/vectors"), lambda: aside.rename(commit))


def test_an_iceberg_table_whose_columns_swap_names(tmp_path, monkeypatch):
    rows = pa.table({"id": [1], "other": [2]})
    catalog = catalog_named_lake(monkeypatch, f"sqlite:///{tmp_path}/catalog.db", tmp_path)
    (table := catalog.create_table("crm.people", rows.schema)).append(rows)
    swap = table.update_schema().rename_column("id", "other").rename_column("other", "id")
    assert_only_this_is_a_change(site_reading(tmp_path, path="catalog://lake", table="crm.people"), swap.commit)


@pytest.mark.parametrize("path", ["../crm.db", "catalog://spark"])
def test_a_database_or_sparks_catalog_always_counts_as_changed_but_its_run_can_be_resumed(tmp_path, path):
    with closing(sqlite3.connect(tmp_path / "crm.db")) as database:
        database.execute("CREATE TABLE people AS SELECT 1 AS id")
    site = site_reading(tmp_path, path=path, table="people")
    site.work(run := site.start("train", "first"))
    resumed = site.start("train", "second", resumeFrom="train")
    assert site.work(resumed)[0] == "train"
    with pytest.raises(InputError, match="lies in a database"):
        check_copied_input_is_current(resumed)
    assert not site.start("train", "first").has_finished(run.steps[:1])
