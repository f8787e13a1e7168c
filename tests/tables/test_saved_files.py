"""Workbooks, archives and other encodings give the rows of a plain CSV file. The records are generated."""

import csv
import gzip
import io
import json
import lzma
import random
import zipfile
from collections import Counter
from datetime import date, datetime

import openpyxl
import pytest

from groupcheck.config.tables import Table
from groupcheck.errors import InputError
from groupcheck.tables import file_splits, workbooks
from groupcheck.tables.table_files import TableFiles
from groupcheck.tables.wanted_columns import WantedColumn

NAMES = ["id", "name", "note"]


def read(path, names=NAMES, **keys):
    wanted = [WantedColumn(name, name, name, role="id" if name == "id" else None) for name in names]
    pieces = file_splits.pieces_of(TableFiles.find(Table(path=str(path), **keys), "records"))
    return [[*row.values()] for piece in pieces for batch in piece.read(wanted, Counter()) for row in batch.to_pylist()]


def some_rows(seed, count=200):
    pick = random.Random(seed)
    return [
        [f"{number:04}", *("x" + "".join(pick.choices('aé€ß ,;"\n', k=pick.randint(0, 9))) + "x" for _ in range(2))]
        for number in range(count)
    ]


def as_csv(rows):
    csv.writer(text := io.StringIO()).writerows([NAMES, *rows])
    return text.getvalue()


def as_json(rows):
    return "".join(json.dumps(dict(zip(NAMES, row, strict=True)), ensure_ascii=False) + "\n" for row in rows)


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


FORMS = {
    "a.csv.xz": lambda rows: lzma.compress(as_csv(rows).encode()),
    "a.jsonl.xz": lambda rows: lzma.compress(as_json(rows).encode()),
    "a.ZIP": lambda rows: zipped({"out/a.csv": as_csv(rows), "__MACOSX/out/._a.csv": "x", "out/.DS_Store": "x"}),
    "json.zip": lambda rows: zipped({"a.jsonl": as_json(rows)}),
    "little.txt": lambda rows: as_csv(rows).encode("utf-16"),
    "big.csv": lambda rows: ("\ufeff" + as_csv(rows)).encode("utf-16-be"),
    "wide.csv": lambda rows: as_csv(rows).encode("utf-32"),
    "a.jsonl": lambda rows: as_json(rows).encode("utf-16"),
    "a.csv.gz": lambda rows: gzip.compress(as_csv(rows).encode("utf-16")),
    "a.xlsx": lambda rows: workbook(People=[["Our people"], [], NAMES, *rows[:5], [], *rows[5:]], Sheet2=[]),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_rows_however_large_it_is(name, tmp_path, monkeypatch):
    monkeypatch.setattr(file_splits, "PIECE_BYTES", 500)
    (tmp_path / name).write_bytes(FORMS[name](rows := some_rows(len(name))))
    assert read(tmp_path / name) == rows


@pytest.mark.parametrize("name", [name for name in FORMS if not name.endswith(("csv", "txt", "jsonl"))])
@pytest.mark.parametrize("seed", range(6))
def test_a_damaged_file_is_refused_or_gives_the_same_rows(name, seed, tmp_path):
    data, pick = bytearray(FORMS[name](rows := some_rows(0))), random.Random(seed)
    at = pick.randrange(len(data))
    data[at : at + 8 if seed % 2 else None] = pick.randbytes(8) if seed % 2 else b""
    (tmp_path / name).write_bytes(data)
    try:
        assert read(tmp_path / name) == rows
    except InputError as error:
        assert name in str(error)


@pytest.mark.parametrize("write", [as_csv, as_json])
def test_another_encoding_is_read_once_it_is_named(write, tmp_path, monkeypatch):
    monkeypatch.setattr(file_splits, "PIECE_BYTES", 500)
    (path := tmp_path / "people").write_bytes(write(rows := some_rows(1)).encode("windows-1252"))
    with pytest.raises(InputError, match='"encoding": "windows-1252"'):
        read(path)
    assert read(path, encoding="windows-1252") == rows
    path.write_bytes(write(rows).encode("utf-8-sig"))
    assert read(path, encoding="windows-1252") == rows


def test_text_that_ends_within_a_character_is_refused(tmp_path):
    (tmp_path / "a.csv").write_bytes(as_csv(some_rows(1)).encode("utf-16")[:-1])
    with pytest.raises(InputError, match="damaged, or is not utf-16"):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize("name", ["klingon", "base64", "rot13"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(ValueError, match="unknown encoding"):
        Table(path="a.csv", encoding=name)


@pytest.mark.parametrize("name", ["a.xlsx", "a.zip"])
def test_one_of_several_sheets_or_files_must_be_named(name, tmp_path):
    rows = {"one": some_rows(1, 3), "two": some_rows(2, 4)}
    as_book = workbook(**{key: [NAMES, *each] for key, each in rows.items()})
    (path := tmp_path / name).write_bytes(
        as_book if "xlsx" in name else zipped({k: as_csv(v) for k, v in rows.items()})
    )
    with pytest.raises(InputError, match="Name one of 'one', 'two'"):
        read(path)
    with pytest.raises(InputError, match='"three"'):
        read(path, table="three")
    assert read(path, table="Two") == rows["two"]
    assert Table.named(f"{path}#two") == Table(path=str(path), table="two")


def test_a_workbooks_cells_keep_their_meaning(tmp_path):
    cells = [7, 123456789012345, 1.234, 0.5, "007", date(1980, 1, 25), datetime(2020, 1, 2, 3, 4), True, None]
    (path := tmp_path / "a.xlsx").write_bytes(workbook(People=[["id", "value"], *enumerate(cells)]))
    (tmp_path / "~$a.xlsx").write_bytes(b"Excel's lock")
    expected = ["7", "123456789012345", "1.2340", "0.5", "007", "1980-01-25", "2020-01-02 03:04:00", "true", None]
    assert [value for _, value in read(tmp_path, ["id", "value"])] == expected
    path.write_bytes(workbook(People=[["id", "value"], [1234567890123456789, 1]]))
    with pytest.raises(InputError, match="digits"):
        read(path, ["id"])


def test_a_workbook_that_unpacks_too_far_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "MOST_UNPACKED_BYTES", 1000)
    (tmp_path / "a.xlsx").write_bytes(FORMS["a.xlsx"](some_rows(1)))
    with pytest.raises(InputError, match="the limit"):
        read(tmp_path / "a.xlsx")
