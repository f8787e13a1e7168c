"""The export reads the records in any form that a run reads, and gives several tables back."""

import csv
import json
import lzma
import sqlite3
import zipfile
from contextlib import closing

import duckdb
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from pyiceberg.catalog import load_catalog

from export_site import export, exported, finished_run
from helpers import assert_refused, write_lines

TEXT = "id,name,note\n1,Zoë,007\n2,Bo,x\n"
HEADER, *ROWS = csv.reader(TEXT.splitlines())
TABLE = pa.Table.from_pylist([dict(zip(HEADER, row, strict=True)) for row in ROWS])
EXPECTED = [["entity_id", *HEADER], *([f"e{row[0]}", *row] for row in ROWS)]


def workbook(file, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)


def written(file):
    """Returns the keys that the config needs beside the path."""
    match file.suffix:
        case ".xlsx":
            workbook(file, Other=[["a"], ["b"]], people=[HEADER, *ROWS])
        case ".zip":
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr("a.csv", "a\nb\n")
                archive.writestr("people", TEXT)
        case ".xz":
            file.write_bytes(lzma.compress(TEXT.encode("utf-16")))
            return {}
        case ".csv":
            file.write_text(TEXT, encoding="cp1252")
            return {"encoding": "windows-1252"}
        case _:
            with closing((duckdb if file.suffix == ".duckdb" else sqlite3).connect(file)) as database:
                database.execute("CREATE TABLE people (id TEXT, name TEXT, note TEXT)")
                database.executemany("INSERT INTO people VALUES (?, ?, ?)", ROWS)
                database.commit()
            if file.suffix == ".sqlite":
                return {"query": "SELECT * FROM people"}
    return {"table": "people"}


@pytest.mark.parametrize("ending", ["xlsx", "zip", "csv.xz", "csv", "duckdb", "sqlite"])
def test_each_kind_of_file_comes_back_also_when_it_has_moved(tmp_path, ending):
    file = tmp_path / f"in.{ending}"
    work = finished_run(tmp_path, file, fields={"name": "name"}, **written(file))
    assert exported(work, "all.csv") == EXPECTED
    moved = file.rename(tmp_path / f"moved.{ending}")
    assert exported(work, "all.csv", "--records", moved) == EXPECTED
    workbook(other := tmp_path / "other.xlsx", Other=[["a"], ["b"]], Copy=[HEADER, *ROWS])
    assert exported(work, "all.csv", "--records", f"{other}#Copy") == EXPECTED


def test_an_iceberg_table_comes_back_without_its_deleted_rows_and_keeps_its_files(tmp_path):
    catalog = load_catalog("own", type="sql", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=f"file://{tmp_path}")
    catalog.create_namespace("lake")
    table = catalog.create_table("lake.people", TABLE.schema)
    table.append(pa.concat_tables([TABLE, pa.table({"id": ["3"], "name": ["Cy"], "note": ["y"]})]))
    table.delete("id = '3'")
    work = finished_run(tmp_path, table.metadata_location.removeprefix("file://"), fields={"name": "name"})
    assert exported(work, "all.csv") == EXPECTED
    assert exported(work, "all.csv", "--records", table.location()) == EXPECTED
    (task,) = table.scan().plan_files()
    assert_refused(export(work, task.file.file_path), "part of the input")


def test_a_delta_table_with_mapped_columns_comes_back_under_its_own_names(tmp_path):
    (log := tmp_path / "delta/_delta_log").mkdir(parents=True)
    pq.write_table(TABLE.rename_columns(["c0", "c1", "c2"]), file := tmp_path / "delta/a.parquet")
    mapped = [{"delta.columnMapping.id": at + 1, "delta.columnMapping.physicalName": f"c{at}"} for at in range(3)]
    fields = [{"name": HEADER[at], "type": "string", "nullable": True, "metadata": mapped[at]} for at in range(3)]
    metadata = {"id": "a", "format": {"provider": "parquet", "options": {}}, "partitionColumns": []}
    metadata["schemaString"] = json.dumps({"type": "struct", "fields": fields})
    metadata["configuration"] = {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "3"}
    added = {"path": file.name, "partitionValues": {}, "size": file.stat().st_size, "modificationTime": 0}
    protocol = {"minReaderVersion": 2, "minWriterVersion": 5}
    actions = [{"protocol": protocol}, {"metaData": metadata}, {"add": added | {"dataChange": True}}]
    write_lines(log / f"{0:020}.json", actions)
    assert exported(finished_run(tmp_path, log.parent, fields={"name": "name"}), "all.csv") == EXPECTED


def test_a_table_of_sparks_catalog_needs_its_files_named(tmp_path):
    write_deltalake(tmp_path / "delta", TABLE)
    work = finished_run(tmp_path, tmp_path / "delta", table=None)
    manifest = work / "checkedInput/_groupcheck.json"
    stored = json.loads(manifest.read_text())
    stored["config"]["records"] |= {"path": "catalog://spark", "table": "sales.people"}
    manifest.write_text(json.dumps(stored))
    assert_refused(export(work, tmp_path / "all.csv"), "without Spark", "--records PATH")
    assert exported(work, "all.csv", "--records", tmp_path / "delta") == EXPECTED


@pytest.fixture
def several(tmp_path):
    """Record 1 of crm and record 0 of billing are one person. Billing's name is the product's."""
    (tmp_path / "crm.csv").write_text("id,name,email\n1,A. Lee,a@x.org\n2,Bo,\n")
    billing = {"no": [2, 0], "Full Name": ["Cy", "Ann Lee"], "name": ["Gas", "Tel"], "due": [1.5, None]}
    pq.write_table(pa.table(billing), tmp_path / "billing.parquet")
    columns = {"id": "no", "name": "full_name", "email": None}
    tables = {
        "crm": {"path": str(tmp_path / "crm.csv")},
        "billing": {"path": str(tmp_path / "billing.parquet"), "columns": columns},
    }
    entities = {"crm-__-1": "ann", "crm-__-2": "bo", "billing-__-2": "cy", "billing-__-0": "ann"}
    fields = {"name": "name", "email": "email"}
    return finished_run(tmp_path, None, entities.get, fields, tables=tables, dataset="source_dataset")


def test_several_tables_are_stacked_under_the_configs_names(several):
    assert exported(several, "all.csv") == [
        ["entity_id", "source_dataset", "id", "name", "email", "billing_name", "due"],
        ["ann", "crm", "1", "A. Lee", "a@x.org", "", ""],
        ["bo", "crm", "2", "Bo", "", "", ""],
        ["cy", "billing", "2", "Cy", "", "Gas", "1.5"],
        ["ann", "billing", "0", "Ann Lee", "", "Tel", ""],
    ]
    entities = exported(several, "all.csv", "--rows", "entities", "--columnRules", "name=longest,due=longest")
    assert entities[1] == ["ann", "2", "billing", "0", "Ann Lee", "a@x.org", "Tel", ""] and len(entities) == 4


def test_each_of_several_tables_comes_back_as_it_was(several, tmp_path):
    billing = pq.read_table(tmp_path / "billing.parquet").add_column(0, "entity_id", [["cy", "ann"]])
    assert exported(several, "out.parquet", "--dataset", "billing").equals(billing)
    assert exported(several, "out.csv", "--dataset", "crm") == [
        ["entity_id", "id", "name", "email"],
        ["ann", "1", "A. Lee", "a@x.org"],
        ["bo", "2", "Bo", ""],
    ]
    assert export(several, tmp_path / "out.xlsx", "--dataset", "billing").code == 0
    assert list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)[1] == ("cy", "2", "Cy", "Gas", 1.5)
    assert_refused(export(several, tmp_path / "out.csv", "--dataset", "biling"), "They are crm, billing")
    assert_refused(export(several, tmp_path / "out.csv", "--dataset", "crm", "--rows", "entities"), "all the tables")


def test_each_of_several_tables_is_protected_compared_and_may_move(several, tmp_path):
    before = exported(several, "all.csv")
    for name in ("crm.csv", "billing.parquet"):
        assert_refused(export(several, tmp_path / name), "part of the input", "records.tables.")
    crm = (tmp_path / "crm.csv").rename(tmp_path / "a,b=c.csv")
    billing = (tmp_path / "billing.parquet").rename(tmp_path / "moved.parquet")
    assert_refused(export(several, tmp_path / "all.csv"), "--records crm=PATH")
    assert_refused(export(several, tmp_path / "all.csv", "--records", crm), "crm=PATH,billing=PATH")
    moved = ("--records", f"crm={crm},billing={billing}")
    assert_refused(export(several, billing, *moved), "part of the input")
    billing.chmod(0o600)
    assert exported(several, "all.csv", *moved) == before and (tmp_path / "all.csv").stat().st_mode & 0o077 == 0
    crm.write_text(crm.read_text().replace("Bo", "Di"))
    assert_refused(export(several, tmp_path / "all.csv", *moved), 'another "name": 1', "crm-__-2")


def test_two_sheets_of_one_workbook_are_two_tables(tmp_path):
    workbook(file := tmp_path / "in.xlsx", a=[["id", "City"], ["a1", "Pisa"]], b=[["city", "id"], ["Rome", "b1"]])
    work = finished_run(tmp_path, None, tables={name: {"path": str(file), "table": name} for name in "ab"})
    assert exported(work, "all.csv") == [
        ["entity_id", "source_dataset", "id", "City"],
        ["ea1", "a", "a1", "Pisa"],
        ["eb1", "b", "b1", "Rome"],
    ]
