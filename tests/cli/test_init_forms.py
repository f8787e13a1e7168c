"""init on each form of a table, and on the columns that matchers add."""

import json
import lzma
import zipfile

import duckdb
import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sql
from deltalake import write_deltalake

from helpers import assert_refused, run_cli
from postgres_server import postgres_server

RECORDS = pd.DataFrame({"id": [1, 2, 3], "name": ["Zoë Müller", "Zoe Muller", "René Ång"]})
TEXT = RECORDS.to_csv(index=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "links.csv").write_text("source,target\n1,2\n")


def suggested(*arguments):
    result = run_cli("init", *arguments)
    assert result.code == 0, result.err
    with open("config.json") as file:
        return json.load(file), result.out


def assert_it_reads():
    assert "3 records and 1 distinct links make 1 groups" in run_cli("check", "--config", "config.json").out


def workbook(path):
    with pd.ExcelWriter(path) as book:
        RECORDS[:1].to_excel(book, sheet_name="Old", index=False)
        RECORDS.to_excel(book, sheet_name="People", index=False)


def archive(path):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("people.csv", TEXT.encode("windows-1252"))
        file.writestr("notes.txt", "none")


def database(path):
    with duckdb.connect(path) as connection:
        connection.from_df(RECORDS).create("people")


def iceberg(path):
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("test", uri="sqlite://", warehouse=str(path.parent))
    catalog.create_namespace("crm")
    catalog.create_table("crm.people", pa.table(RECORDS).schema, location=str(path)).append(pa.table(RECORDS))


@pytest.mark.parametrize(
    ("path", "keys", "write"),
    [
        ("book.xlsx", {"table": "People"}, workbook),
        ("all.zip", {"table": "people.csv", "encoding": "windows-1252"}, archive),
        ("people.csv.xz", {}, lambda path: path.write_bytes(lzma.compress(TEXT.encode()))),
        ("people.txt", {}, lambda path: path.write_text(TEXT.replace(",", "\t"), "utf-16")),
        ("people.csv", {"encoding": "windows-1252"}, lambda path: path.write_text(TEXT, "windows-1252")),
        ("crm.duckdb", {"table": "people"}, database),
        ("year=2024", {}, lambda path: write_deltalake(path, RECORDS)),
        ("iceberg", {}, iceberg),
    ],
)
def test_each_form_gives_a_config_that_reads_it(tmp_path, path, keys, write):
    write(tmp_path / path)
    config, said = suggested(path + (f"#{keys['table']}" if "table" in keys else ""), "links.csv")
    assert config["records"] == {"path": path, "id": "id"} | keys and config["fields"] == {"name": "name"}
    assert ("is not UTF-8" in said) == ("encoding" in keys)
    assert_it_reads()


def test_sheets_and_folders_name_their_tables(tmp_path):
    workbook(tmp_path / "book.xlsx")
    for year in ("2023", "2024"):
        (tmp_path / year).mkdir()
        (tmp_path / year / "all.csv.xz").write_bytes(lzma.compress(TEXT.encode()))
    (tmp_path / "links.csv").write_text("source_dataset_l,source_dataset_r,id_l,id_r\npeople,2023,1,2\n2023,2024,1,1\n")
    config, _ = suggested("2024/all.csv.xz", "book.xlsx#People", "2023/all.csv.xz", "links.csv")
    paths = {name: table["path"] for name, table in config["records"]["tables"].items()}
    assert paths == {"2024": "2024/all.csv.xz", "people": "book.xlsx", "2023": "2023/all.csv.xz"}


@pytest.mark.parametrize(
    ("first", "last", "encoding"),
    [("Zoe", b"\xe9", "windows-1252"), ("Zoë", "é".encode(), None), ("Zoë", b"\xe9", "mixed")],
)
def test_the_encoding_is_judged_by_the_whole_file(tmp_path, first, last, encoding):
    start = f"id,name\n1,{first}\n".encode() + b"".join(b"%d,%s\n" % (n, b"Ann Lee " * 40) for n in range(2, 3000))
    start = (start + b"0,Ren").ljust(2**20 - 1, b"n")  # so the last letter lies across two blocks
    (tmp_path / "people.csv").write_bytes(start + last)
    if encoding == "mixed":
        assert_refused(run_cli("init", "people.csv", "links.csv"), "mixes UTF-8")
    else:
        assert suggested("people.csv", "links.csv")[0]["records"].get("encoding") == encoding


def test_a_password_is_neither_written_nor_printed(monkeypatch):
    with postgres_server() as server:
        url = server.new_database()
        RECORDS.to_sql("people", sql.create_engine(url, poolclass=sql.NullPool), index=False)
        assert_refused(run_cli("init", url, "links.csv"), "after a #")
        for wrong in (url, f"{url}#nobody", url.replace("hunter2", "1#hunter2"), f"{url}x#people"):
            assert_refused(result := run_cli("init", wrong, "links.csv"))
            assert "hunter2" not in result.out + result.err
        config, said = suggested(f"{url}#people", "links.csv")
        assert config["records"] == {"path": url.replace(":hunter2", ""), "table": "people", "id": "id"}
        assert "hunter2" not in said and "PGPASSWORD" in said
        monkeypatch.setenv("PGPASSWORD", "hunter2")
        assert_it_reads()


@pytest.mark.parametrize("score", ["Link Score", "score", "confidence", "match_probability", "pair_similarity"])
def test_the_matchers_score_is_no_field_and_digits_are(tmp_path, score):
    entity = pd.Series(range(90)) // 3
    columns = {"cluster_id": entity, score: 0.5 + entity / 100, "id": range(90), "credit_score": entity.index + 600}
    columns |= {"mobile": 7_205_559_180 + entity, "plz": 43_102 + entity}
    pd.DataFrame(columns).to_csv(tmp_path / "output.csv", index=False)
    fields = suggested("output.csv", "output.csv")[0]["fields"]
    assert fields == {"credit_score": "number", "mobile": "phone", "plz": "code"}
