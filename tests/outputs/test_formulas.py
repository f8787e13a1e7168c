"""No text runs as a formula, whichever character a spreadsheet splits a CSV file at."""

import csv
import io
import json
import random
import re
import shutil
import subprocess
from itertools import product

import pyarrow as pa
import pytest

from groupcheck.tables.formulas import defused_column, defused_row, restored

WRITTEN_WITH, DELIMITERS = ",;", ",;|\t"
PIECES = [*DELIMITERS, *"\r\n\"' =+-@]x", "\u00a0", "\uff1d", "=1+1", "-5", "1"]


def random_rows(count: int) -> list[list[str]]:
    chance = random.Random(0)
    return [["".join(chance.choices(PIECES, k=chance.randrange(6))) for _ in range(3)] for _ in range(count)]


def as_csv(rows, delimiter: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def test_no_cell_starts_a_formula_at_any_delimiter():
    number = re.compile(r"-[0-9,\s]+(\].*)?", re.DOTALL)  # no formula goes on after a bracket that was never opened
    for row, written, read in product(random_rows(2000), WRITTEN_WITH, DELIMITERS):
        for cells in csv.reader(io.StringIO(as_csv([defused_row(row)], written), newline=""), delimiter=read):
            for cell in map(str.strip, cells):
                assert not cell.startswith(("=", "+", "-", "@", "\uff1d")) or number.fullmatch(cell), (row, read)


def test_a_reader_gets_every_text_back():
    for row in random_rows(20_000):
        assert list(map(restored, defused_row(row))) == row


def test_whole_columns_get_the_same_marks():
    cells = [cell for row in random_rows(5000) for cell in row]
    for place in (0, 1):
        expected = [defused_row([cell, cell])[place] for cell in cells]
        assert defused_column(pa.array(cells), starts_line=place == 0).to_pylist() == expected
        assert [defused_column(pa.array([cell]), place == 0)[0].as_py() for cell in cells[:200]] == expected[:200]


def test_numbers_and_lists_stay_usable():
    row = ["-5", "-5", "[0.5, -1e-07, -2]", '["+39 1", "+39 2"]', "Lee-Smith, Ann", None]
    assert defused_row(row) == ["'-5", "-5", row[2], json.dumps(["+39 1", "'+39 2"]), row[4], ""]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
@pytest.mark.parametrize("separators", ["44", "59", "9", "44/59/9/124"])
def test_libreoffice_finds_no_formula(separators, tmp_path):
    rows = random_rows(1500)
    for name, written in {"plain": rows, "defused": list(map(defused_row, rows))}.items():
        text = "".join(as_csv(written, delimiter) for delimiter in WRITTEN_WITH)
        (tmp_path / f"{name}.csv").write_text(text, encoding="utf-8-sig", newline="")
    options = f"--infilter=CSV:{separators},34,76,1,,0,false,true,false,false,true,,true"  # trim, and run formulas
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", options, "--convert-to", "fods", "plain.csv", "defused.csv"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert "table:formula=" in (tmp_path / "plain.fods").read_text()
    assert "table:formula=" not in (tmp_path / "defused.fods").read_text()
