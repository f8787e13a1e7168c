"""A CSV file that is read in pieces gives what it gives when read whole."""

import csv
import gzip
import io
import random
from collections import Counter

import pytest

from groupcheck.config.tables import Table
from groupcheck.errors import InputError
from groupcheck.tables import csv_cuts, csv_files, file_splits
from groupcheck.tables.table_files import TableFiles
from groupcheck.tables.wanted_columns import WantedColumn

WANTED = [WantedColumn("id", "id", "records.id", role="id"), *(WantedColumn(own, own, own) for own in ("text", "n"))]
WHOLE = 2**20


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Gives the rows of each piece and the findings, or else the message of every piece that fails."""
    monkeypatch.setattr(csv_files, "MAX_CELL_CHARACTERS", 60)
    monkeypatch.setattr(csv_files, "_BLOCK_CHARACTERS", 7)
    monkeypatch.setattr(csv_cuts, "_PARSED_BYTES", 24)

    def read(text, piece_bytes, escape=None, name="r.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        monkeypatch.setattr(file_splits, "PIECE_BYTES", piece_bytes)
        pieces, findings, errors = [], Counter(), set()
        for piece in file_splits.pieces_of(TableFiles.find(Table(path=str(tmp_path / name), escape=escape), "records")):
            try:
                pieces.append([[*row.values()] for batch in piece.read(WANTED, findings) for row in batch.to_pylist()])
            except InputError as error:
                errors.add(str(error))
        return errors or (list(filter(None, pieces)), findings)

    limit = csv.field_size_limit()
    yield read
    csv.field_size_limit(limit)


def joined(found):
    return found if isinstance(found, set) else ([row for piece in found[0] for row in piece], found[1])


def random_table(pick):
    """Return a title, the table below it and its delimiter. Many quoted values look like rows themselves."""
    mark, end = pick.choice([",", ";", "\t", ", "]), pick.choice(["\n", "\r\n"])
    parts = ["a", "é", "\ufeff", "\\", " ", '"', '"', "\n", "\r\n", "\r", mark, f"\nr7{mark}b{mark}1\n"]
    quoted = pick.choice([0, 0.1, 0.9])

    def cell():
        if pick.random() < quoted:
            return '"' + "".join(pick.choices(parts, k=pick.randrange(5))).replace('"', '""') + '"'
        return pick.choice(["", '""', "plain", "日本", "c:\\", *(['5" disk', '12"', 'a""'] if quoted else [])])

    header = mark.join(["id", "text", "n"])
    lines = [header]
    for number in range(pick.randrange(8, 25)):
        lines.append(mark.join([pick.choice(["r", "\ufeffr"]) + str(number), cell(), cell()]))
        lines += pick.choices([[], [""], [mark * 2], [header]], [20, 1, 1, 1])[0]
    title = pick.choice(["", "\ufeff", f'\ufeff"An export{end}{end}'])
    return title, end.join(lines) + pick.choice(["", end, end * 40]), mark


def test_pieces_hold_the_rows_that_the_csv_module_reads(read):
    pick, cuts = random.Random(0), 0
    for _ in range(50):
        title, table, mark = random_table(pick)
        rows = csv.reader(io.StringIO(table, newline=""), delimiter=mark[0], skipinitialspace=len(mark) > 1)
        expected = [[cell or None for cell in row] for row in rows if any(row) and row[0] != "id"]
        found = read(title + table, pick.randrange(25, 120))
        assert joined(found) == joined(read(title + table, WHOLE))
        assert joined(found)[0] == expected
        cuts += len(found[0]) - 1
    assert cuts > 80


def test_a_damaged_file_gives_the_same_rows_or_error_in_pieces(read):
    pick, refused = random.Random(1), 0
    for _ in range(50):
        title, table, mark = random_table(pick)
        at = pick.randrange(20, len(table))
        text = title + table[:at] + pick.choice(['"', '\n"', f'{mark}"', mark, "\n"]) + table[at + pick.randrange(2) :]
        whole = joined(read(text, WHOLE))
        assert joined(read(text, pick.randrange(25, 120))) == whole
        refused += isinstance(whole, set)
    assert refused > 20


PLAIN = "id,text,n\n" + "".join(f"r{number},some text,2\n" for number in range(30))


def test_a_file_with_no_quotes_is_cut(read):
    assert len(read(PLAIN, 150)[0]) == 4


def test_a_file_in_which_no_cut_is_certain_is_read_by_its_first_piece(read):
    (rows,), _ = read("id,text,n\n" + 'r,",\nr,",1\n' * 30, 50)
    assert rows == [["r", ",\nr,", "1"]] * 30


@pytest.mark.parametrize("below", ["", "\n" * 300, "id,text,n\n" * 30])
def test_the_totals_of_all_pieces_are_skipped(read, below):
    rows, findings = joined(read(f"{PLAIN}Total,,60\n{below}", 100))
    assert (len(rows), findings["totals", "", ""]) == (30, 1)


def test_totals_at_the_end_of_a_piece_are_not_the_end_of_the_file(read):
    (error,) = read(PLAIN + "Total,,60\n" + "\n" * 300 + "r30,more,2\n", 100)
    assert "looks like a row of totals" in error
    assert len(joined(read(PLAIN + ",,60\n" + "\n" * 300 + "r30,more,2\n", 100))[0]) == 32


def test_an_error_has_its_line_in_the_whole_file(read):
    (error,) = read(PLAIN + "r30,one,too,many\n", 100)
    assert "line 32: 4 cells" in error


def test_escaped_and_compressed_files_are_not_cut(read):
    (rows,), _ = read(PLAIN + 'r30,"a \\"b\\"\n",2\n', 100, escape="\\")
    assert rows[-1] == ["r30", 'a "b"\n', "2"]
    (rows,), _ = read(gzip.compress(PLAIN.encode()), 20, name="r.csv.gz")
    assert len(rows) == 30
