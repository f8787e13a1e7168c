"""Iceberg tables that PyIceberg wrote, by folder, by metadata file and by catalog."""

import gzip
import os
import random
import shutil
import sys
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.expressions import In
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestContent, ManifestWriterV2
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, StringType
from table_rows import assert_reads_as, pieces, rows, whole_rows

from groupcheck.compute.embedded import Embedded
from groupcheck.compute.job import Job
from groupcheck.config.tables import Table
from groupcheck.errors import InputError
from groupcheck.grouping import raw_tables
from groupcheck.tables.table_files import TableFiles
from groupcheck.tables.wanted_columns import WantedColumn
from iceberg_catalog import catalog_named_lake

pytestmark = pytest.mark.filterwarnings("ignore:Delete operation did not match")


def people(*ids):
    return pa.table(
        {
            "id": pa.array(ids, pa.int32()),
            "name": [f"n{each}" for each in ids],
            "block": pa.array([("a b", "São/%20+#?", None)[each % 3] for each in ids], pa.string()),
            "born": [date(1990, 1, 1 + each % 28) for each in ids],
            "seen": [datetime(2020, 1, 1, each % 24, tzinfo=UTC) for each in ids],
            "paid": pa.array([Decimal(each) / 4 for each in ids], pa.decimal128(9, 2)),
            "home": [{"city": f"c{each}"} for each in ids],
            "phones": [[f"+44{each}", "007"] for each in ids],
        }
    )


@pytest.fixture
def catalog(tmp_path, monkeypatch):
    return catalog_named_lake(monkeypatch, f"sqlite:///{tmp_path}/catalog.db", f"file://{tmp_path}/my lake")


@pytest.fixture
def table(catalog):
    table = catalog.create_table("crm.people", people(1).schema)
    table.append(people(1, 2, 3))
    return table


def folder_of(table):
    return Path(table.location().removeprefix("file://"))


def assert_each_way_reads_as(expected, table, tmp_path):
    assert_reads_as(expected, tmp_path, "catalog://lake", table="crm.people")
    for path in (table.location(), table.metadata_location):
        assert_reads_as(expected, tmp_path, path.removeprefix("file://"))


def test_random_appends_deletes_and_overwrites_of_a_partitioned_table(table, tmp_path):
    with table.update_spec() as spec:
        spec.add_identity("block")
    pick, ids = random.Random(0), {1, 2, 3}
    for step, change in enumerate(["append", "delete", "overwrite", "append", "delete"], 1):
        if change == "delete":
            table.delete(In("id", gone := pick.sample(sorted(ids), 3)))
            ids -= set(gone)
        else:
            getattr(table, change)(people(*(new := pick.sample(range(100 * step, 100 * step + 100), 6))))
            ids = {*new, *(ids if change == "append" else ())}
        assert_each_way_reads_as(people(*ids), table, tmp_path)
    assert whole_rows(folder_of(table)) == people(*sorted(ids)).to_pylist()


def test_columns_that_were_renamed_dropped_added_and_widened(table, tmp_path):
    with table.update_schema() as schema:
        schema.delete_column("name").rename_column("home.city", "town").update_column("id", LongType())
    with table.update_schema() as schema:
        schema.rename_column("block", "Full Name").add_column("name", StringType())
    expected = {"id": [1, 2, 3], "name": [None] * 3, "Full Name": people(1, 2, 3)["block"]}
    assert_each_way_reads_as(pa.table(expected | {"home": [{"town": f"c{n}"} for n in (1, 2, 3)]}), table, tmp_path)


def commit_deletes(table, monkeypatch, content, deletes):
    """As Spark and Flink delete rows. PyIceberg itself would rewrite their file."""
    pq.write_table(deletes, path := folder_of(table) / "data/deletes.parquet")
    sizes = {"record_count": len(deletes), "file_size_in_bytes": path.stat().st_size}
    file = DataFile.from_args(
        content=content, file_path=f"file://{path}", file_format=FileFormat.PARQUET, partition=Record(), **sizes
    )
    with monkeypatch.context() as patch, table.transaction() as change, change.update_snapshot().fast_append() as added:
        patch.setattr(ManifestWriterV2, "content", lambda _: ManifestContent.DELETES)
        added.append_data_file(file)


def test_rows_that_a_delete_file_names_by_position_are_gone_also_from_a_moved_table(table, tmp_path, monkeypatch):
    deletes = pa.table({"file_path": [task.file.file_path for task in table.scan().plan_files()], "pos": [1]})
    commit_deletes(table, monkeypatch, DataFileContent.POSITION_DELETES, deletes)
    assert_each_way_reads_as(people(1, 3), table, tmp_path)
    assert_reads_as(people(1, 3), tmp_path, shutil.move(folder_of(table), tmp_path / "100%25 #1"))


def test_deletes_by_value_are_refused(table, monkeypatch):
    commit_deletes(table, monkeypatch, DataFileContent.EQUALITY_DELETES, pa.table({"id": [2]}))
    with pytest.raises(InputError, match="equality deletes"):
        rows(folder_of(table), "id")


def test_other_processes_read_the_files(table, tmp_path, monkeypatch):
    table.append(people(4, 5))
    monkeypatch.setattr(raw_tables, "PIECE_BYTES", 1)  # a task for each file
    source = TableFiles.find(Table(path="catalog://lake", table="crm.people"), "records")
    with closing(Embedded()) as backend:
        backend.cores = 2
        job = Job(backend, str(tmp_path), 2, is_heavy=True)
        found, _ = raw_tables.read_table(job, source, [WantedColumn("id", "id", "id")])
        ids = job.map(lambda some: some["id"].to_pylist(), found)
    assert sorted(map(sorted, ids)) == [["1", "2", "3"], ["4", "5"]]


def test_an_empty_table_has_its_columns(catalog, tmp_path):
    table = catalog.create_table("crm.people", people(1).schema)
    assert_each_way_reads_as(people(1)[:0], table, tmp_path)
    assert pieces(folder_of(table))[0].file.scan.schema().names == people(1).column_names


def test_which_metadata_file_of_a_folder_is_current(table):
    folder, first = folder_of(table), Path(table.metadata_location).name
    table.overwrite(people(4))
    last = folder / "metadata" / Path(table.metadata_location).name
    assert (rows(folder, "id"), len(rows(folder / "metadata" / first, "id"))) == ([("4",)], 3)
    shutil.copy(last.with_name(first), last.with_name(f"{last.name[:5]}-failed.metadata.json"))
    with pytest.raises(InputError, match=r"failed\.metadata\.json.*through its catalog"):
        rows(folder, "id")
    last.with_name("version-hint.text").write_text(last.name.removesuffix(".metadata.json") + "\n")
    assert rows(folder, "id") == rows("catalog://lake", "id", table="crm.people") == [("4",)]


@pytest.mark.parametrize("ending", [".metadata.json", ".gz.metadata.json", ".metadata.json.gz"])
def test_a_hadoop_table_whose_hint_lags_behind(table, ending):
    table.overwrite(people(4))
    for number, file in enumerate(sorted((folder := folder_of(table)).glob("metadata/*.json")), 8):
        data = file.read_bytes()
        file.with_name(f"v{number}{ending}").write_bytes(gzip.compress(data) if "gz" in ending else data)
        file.unlink()
    (folder / "metadata/version-hint.text").write_text("9")
    assert rows(folder, "id") == [("4",)]


def test_a_dropped_table_does_not_pass_for_the_one_that_took_its_folder(catalog, table):
    table.append(people(4))
    catalog.drop_table("crm.people")
    catalog.create_table("crm.people", people(1).schema).append(people(5))
    with pytest.raises(InputError, match="does not show which version is current"):
        rows(folder_of(table), "id")


@pytest.mark.parametrize(
    ("files", "is_cut", "cause"),
    [
        ("data/*.parquet", False, r"FileNotFoundError.*\.parquet"),
        ("data/*.parquet", True, r"\.parquet.*Parquet magic bytes"),
        ("metadata/*-m0.avro", False, r"FileNotFoundError.*-m0\.avro"),
        ("metadata/*-m0.avro", True, "Cannot read the Iceberg table"),
        ("metadata/snap-*.avro", True, "Cannot read the Iceberg table"),
        ("metadata/00001-*.json", True, "Invalid JSON"),
    ],
)
def test_damage_is_named(table, files, is_cut, cause):
    (file,) = folder_of(table).glob(files)
    file.write_bytes(file.read_bytes()[:-30]) if is_cut else file.unlink()
    with pytest.raises(InputError, match=cause):
        rows(folder_of(table), "id")


def test_what_else_is_refused(table, monkeypatch):
    for path, keys, cause in (
        (folder_of(table) / "data", {}, "Give the table's folder"),
        ("catalog://lake", {"table": "crm.nobody"}, "does not exist: crm.nobody"),
        ("catalog://pond", {"table": "crm.people"}, "PYICEBERG_CATALOG__POND__URI"),
    ):
        with pytest.raises(InputError, match=cause):
            rows(path, "id", **keys)
    for module in [name for name in sys.modules if name.startswith("pyiceberg")]:
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=r"pip install 'groupcheck\[iceberg\]'"):
        rows(folder_of(table), "id")


def test_on_s3(bucket, tmp_path, monkeypatch):
    store = {"s3__endpoint": os.environ["AWS_ENDPOINT_URL"], "s3__region": "us-east-1"}
    store |= {"s3__access_key_id": "test", "s3__secret_access_key": "hunter2"}
    catalog = catalog_named_lake(monkeypatch, f"sqlite:///{tmp_path}/catalog.db", f"{bucket}/lake", **store)
    table = catalog.create_table("crm.people", people(1).schema)
    table.append(people(1, 2, 3))
    table.delete("id = 2")
    assert_each_way_reads_as(people(1, 3), table, tmp_path)
    assert "hunter2" not in repr(pieces("catalog://lake", table="crm.people")[0].file.scan)
