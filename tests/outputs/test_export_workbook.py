"""An exported workbook, as openpyxl reads it, holds every value exactly and runs nothing."""

import random
import shutil
import tempfile
from datetime import UTC, date, datetime, time
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.utils.escape import unescape

from export_site import export, finished_run
from groupcheck.outputs.export import workbook, writers
from helpers import assert_refused


def run_on(folder, **columns):
    rows = len(next(iter(columns.values())))
    pq.write_table(pa.table({"id": range(rows), **columns}), folder / "in.parquet")
    return finished_run(folder, folder / "in.parquet")


def cells_of(folder, **columns):
    result = export(run_on(folder, **columns), folder / "all.xlsx")
    assert result.code == 0, result.err
    return {name.value: cells for name, *cells in openpyxl.load_workbook(folder / "all.xlsx").active.columns}


def test_a_value_keeps_its_type_only_where_a_cell_holds_it_exactly(tmp_path):
    moment = datetime(2024, 2, 29, 13, 5, 7, 250_000)
    given_and_read = {
        "whole": ([-99_999_999_999, 4006381333931, None], [-99_999_999_999, "4006381333931", None]),
        "float": ([0.1 + 0.2, float("inf"), 447911123456.0], [0.1 + 0.2, "inf", "447911123456"]),
        "money": ([Decimal("1.10"), Decimal("12345678901234.56"), Decimal(0)], [1.1, "12345678901234.56", 0]),
        "flag": ([True, False, None], [True, False, None]),
        "born": ([date(1900, 3, 1), date(1899, 1, 1), None], [datetime(1900, 3, 1), "1899-01-01", None]),
        "seen": ([moment, moment.replace(microsecond=1), None], [moment, "2024-02-29 13:05:07.000001", None]),
        "zoned": ([moment.replace(tzinfo=UTC), None, None], ["2024-02-29 13:05:07.250000Z", None, None]),
        "opens": ([time(9, 30), None, None], [time(9, 30), None, None]),
        "tags": ([["a"], [], None], ['["a"]', "[]", None]),
    }
    found = cells_of(tmp_path, **{name: given for name, (given, _) in given_and_read.items()})
    expected = {"entity_id": ["e0", "e1", "e2"], "id": ["0", "1", "2"]}
    expected |= {name: read for name, (_, read) in given_and_read.items()}
    assert {name: [cell.value for cell in cells] for name, cells in found.items()} == expected
    assert found["flag"][0].data_type == "b"


def test_any_text_stays_text_and_any_float_keeps_its_digits(tmp_path):
    draw = random.Random(0)
    texts = ["007", "+44 20 7946", "=1+1", "{=A1}", "https://example.org", "#N/A", "<r><t>a</t></r>", "_x0041_", " a "]
    texts += ["".join(draw.choices([*texts, *"\0\r\n\t&<'\"@-é😀"], k=3)) for _ in range(300)]
    numbers = [draw.uniform(-1, 1) * 10 ** draw.randint(-20, 10) for _ in texts]
    found = cells_of(tmp_path, **{"=A1": texts, "number": numbers})
    assert [unescape(cell.value) for cell in found["=A1"]] == texts
    assert {(cell.data_type, cell.number_format, cell.hyperlink) for cell in found["=A1"]} == {("s", "@", None)}
    assert [cell.value for cell in found["number"]] == numbers


@pytest.mark.parametrize("flags", [(), ("--rows", "entities")])
def test_what_a_sheet_cannot_hold_is_refused_and_the_earlier_file_stays(tmp_path, monkeypatch, flags):
    work, file = run_on(tmp_path, text=["é" * 32_767, "😀" * 16_384]), tmp_path / "all.xlsx"
    file.write_text("earlier")
    assert_refused(export(work, file, *flags), '32,767 characters, too few for "text"')
    monkeypatch.setattr(workbook, "_MOST_COLUMNS", 2)
    assert_refused(export(work, file, *flags), "holds 2 columns")
    monkeypatch.setattr(writers, "SPREADSHEET_ROWS", 2)
    assert_refused(export(work, file, *flags), "holds 1 rows", ".parquet")
    assert file.read_text() == "earlier"
    monkeypatch.undo()
    (tmp_path / "fits").mkdir()
    assert cells_of(tmp_path / "fits", text=["é" * 32_767])["text"][0].value == "é" * 32_767


def test_a_workbook_is_as_closed_as_its_input_and_replaces_no_copy_of_that(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    for row in (["id"], ["a"]):
        book.active.append(row)
    book.save(given := tmp_path / "people.xlsx")
    given.chmod(0o600)
    work, file = finished_run(tmp_path, given), tmp_path / "copy/people.xlsx"
    file.parent.mkdir()
    shutil.copy(given, file)
    assert_refused(export(work, file), "may be a copy")
    file.unlink()

    def watched(rows):
        yield from texts(rows)
        modes.update(entry.stat().st_mode & 0o777 for entry in scratch.iterdir())

    (scratch := tmp_path / "tmp").mkdir()
    texts, modes = workbook._texts, set()
    monkeypatch.setattr(workbook, "_texts", watched)
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    assert export(work, file).code == export(work, file).code == 0
    assert file.stat().st_mode & 0o777 == 0o600 and modes == {0o700} and not list(scratch.iterdir())
