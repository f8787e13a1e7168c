"""What an audit with waitForInput waits for."""

import json
import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from groupcheck.config import load_config
from groupcheck.production.arrival import awaited, last_written, read_by_latest, read_on_schedule
from groupcheck.production.run import Run
from groupcheck.production.start import start_run
from helpers import write_json
from iceberg_catalog import catalog_named_lake
from production_site import Site

NOW, HOUR = datetime.now(UTC), timedelta(hours=1)


def config_of(folder, records="records", links="records"):
    records, links = ({"path": each} if isinstance(each, str) else each for each in (records, links))
    tables = {"records": records | {"id": "id"}, "links": links | {"source": "a", "target": "b"}}
    return load_config(str(write_json(folder / "config.json", tables | {"fields": {}})))


def written(folder, hours_ago, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
        os.utime(folder / name, ((NOW - hours_ago * HOUR).timestamp(),) * 2)


def test_each_input_needs_a_flag_that_is_new_and_not_older_than_its_files(tmp_path):
    config, since = config_of(tmp_path, links="*/l.csv"), NOW - 10 * HOUR
    assert len(awaited(config, None)) == 2
    written(tmp_path, 24, "records/year=1/part.csv", "one/l.csv", "two/l.csv", "one/_SUCCESS")
    assert awaited(config, None) == [f"{tmp_path}/records/_SUCCESS", f"{tmp_path}/two/_SUCCESS"]
    written(tmp_path, 24, "records/_SUCCESS", "two/_SUCCESS")
    assert (awaited(config, None), len(awaited(config, since))) == ([], 2)
    written(tmp_path, 2, "records/year=2/part.csv", "two/_SUCCESS")
    for read_until in (None, since):
        assert "year=2/part.csv is newer" in "".join(awaited(config, read_until))
    written(tmp_path, 1, "records/_SUCCESS")
    assert awaited(config, since) == []


@pytest.mark.parametrize("path", ["records", "records/part=1"])
def test_a_delta_table_needs_a_commit_that_changes_rows(tmp_path, path):
    def append():
        write_deltalake(tmp_path / "records", pa.table({"id": [1], "part": [1]}), mode="append", partition_by="part")

    config, since = config_of(tmp_path, path, path), NOW - HOUR
    append(), append()
    written(tmp_path, 24, *(tmp_path / "records/_delta_log").glob("*.json"))
    assert awaited(config, None) == []
    assert DeltaTable(tmp_path / "records").optimize.compact()["numFilesAdded"] == 1
    assert "to be written after" in awaited(config, since)[0]
    append()
    assert awaited(config, since) == []


@pytest.mark.parametrize("keys", [{"path": "crm/people"}, {"path": "catalog://lake", "table": "crm.people"}])
def test_an_iceberg_table_needs_a_snapshot_that_changes_rows(tmp_path, monkeypatch, keys):
    rows = pa.table({"id": [1], "a": [1], "b": [1]})
    catalog = catalog_named_lake(monkeypatch, f"sqlite:///{tmp_path}/catalog.db", tmp_path)
    table, config = catalog.create_table("crm.people", rows.schema), config_of(tmp_path, keys, keys)
    assert (awaited(config, None), len(awaited(config, NOW - HOUR))) == ([], 1)
    table.append(rows)
    since = datetime.fromisoformat(last_written(config))
    table.transaction().set_properties(owner="me").commit_transaction()
    table.append(rows[:0])
    file = Path(table.metadata_location)
    metadata = json.loads(file.read_text())
    metadata["snapshots"][-1]["summary"]["operation"] = "replace"  # a compaction, which PyIceberg cannot make
    write_json(file, metadata)
    assert "to be written after" in awaited(config, since)[0]
    table.append(rows)
    assert awaited(config, since) == []


def test_databases_and_sparks_catalog_are_not_waited_for(tmp_path):
    tables = ({"path": path, "table": "people"} for path in ("postgresql://127.0.0.1/crm", "catalog://spark"))
    config = config_of(tmp_path, *tables)
    assert (awaited(config, NOW), last_written(config)) == ([], None)


@pytest.mark.parametrize("path", ["records", "records/day=*/*.csv"])
def test_a_stream_needs_a_batch(tmp_path, path):
    written(tmp_path, 24, "records/day=1/part.csv", "records/_spark_metadata/0")
    config = config_of(tmp_path, path, path)
    assert (awaited(config, None), len(awaited(config, NOW - HOUR))) == ([], 1)
    written(tmp_path, 0, "records/_spark_metadata/1")
    assert awaited(config, NOW - HOUR) == []


def test_which_audits_use_up_a_flag(tmp_path):
    site = Site(tmp_path)
    site.finished("train", "first")
    config, flag = load_config(site.config), Path(site.config).with_name("_SUCCESS")
    tomorrow = Run.named(site.home, "audit", "scheduled__2", NOW + 24 * HOUR)
    flag.touch()
    os.utime(flag, (time.time() + 600,) * 2)  # the store's clock is ahead
    assert awaited(config, read_by_latest(tomorrow)) == []
    promoted = site.finished("audit", "asset_triggered__1", waitForInput=True)
    assert awaited(config, read_by_latest(tomorrow)) and not awaited(config, read_on_schedule(tomorrow, None))
    assert awaited(config, read_on_schedule(tomorrow, NOW + HOUR))
    start_run(site.named("audit", "scheduled__1"), "scheduled__1", promoted.values, {})  # and never published
    assert awaited(config, read_on_schedule(tomorrow, NOW - HOUR))
    os.utime(flag, (time.time() + 601,) * 2)
    assert awaited(config, read_on_schedule(tomorrow, NOW - HOUR)) == []
    site.finished("audit", "by hand", waitForInput=True)
    assert awaited(config, read_on_schedule(tomorrow, NOW - HOUR))
