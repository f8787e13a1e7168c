"""Detecting the row of totals that a spreadsheet puts below its table, so that it does not become a record."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from itertools import chain, pairwise

import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.errors import InputError
from groupcheck.tables.csv_files import rows_of
from groupcheck.tables.raw_batches import Findings
from groupcheck.tables.values import read_number

Row = Sequence[str]
_WORDS = frozenset(
    [
        *("total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "gesamtergebnis", "ergebnis"),
        *("total général", "total general", "somme", "suma", "totale", "totaal", "razem", "итого", "合计", "合計"),
    ]
)
_WORD = f"^[ :]*({'|'.join(sorted(_WORDS))})[ :]*$"
# A row without one of those words is taken for totals only if it has at least this many rows above it.
# Fewer rows could add up by chance, as the ids 0, 1, 2 and 3 do.
_FEWEST_ROWS = 5


def without_totals(
    read: Callable[..., Iterator[pa.RecordBatch]],
    start: int,
    end: int | None,
    id_columns: Collection[int],
    file: str,
    findings: Findings,
) -> Iterator[pa.RecordBatch]:
    """Yield the batches of `read(start, end)`, without the file's last row if it sums the others.

    Raise for a row that is not skipped but looks like totals, with a word such as "Total" and no real id.
    """
    for batch, following in pairwise(chain(read(start, end), [None])):
        assert batch is not None
        ends_file = following is None and (end is None or next(read(end), None) is None)
        for row in rows_of(_doubtful(batch[:-1] if ends_file else batch, id_columns)):
            if "" in row and _stands_for_an_id(row, id_columns):
                raise _refusal(row, file)
        if ends_file and _is_totals(next(rows_of(batch[-1:])), read, id_columns, file):
            findings["totals", "", ""] += 1
            batch = batch[:-1]
        if len(batch):
            yield batch


def _doubtful(batch: pa.RecordBatch, id_columns: Collection[int]) -> pa.RecordBatch:
    """Return the rows in which an id is empty or may be a word such as "Total", if any cell is empty."""
    if not (id_columns and any(column.null_count for column in batch.columns)):
        return batch[:0]
    found = (pc.match_substring_regex(batch[at], _WORD, ignore_case=True).fill_null(True) for at in id_columns)
    return batch.filter(reduce(pc.or_, found))


def _is_totals(last: Row, read: Callable[[], Iterator[pa.RecordBatch]], id_columns: Collection[int], file: str) -> bool:
    numbers, has_no_id = _numbers_in(last), _stands_for_an_id(last, id_columns)
    rows = (row for batch in read() for row in rows_of(batch))
    if numbers and _word_at(last) is not None:
        is_totals = any(_add_up(numbers, rows, or_count=has_no_id)[0])
    elif numbers and "" in last:
        are_sums, above = _add_up(numbers, rows, or_count=False)
        is_totals = all(are_sums) and above >= _FEWEST_ROWS
    else:
        is_totals = False
    if has_no_id and not is_totals:
        raise _refusal(last, file)
    return is_totals


def _refusal(row: Row, file: str) -> InputError:
    return InputError(
        f"{file} has what looks like a row of totals: {', '.join(row).rstrip(', ')!r:.200}. Remove that row."
    )


def _word_at(row: Row) -> int | None:
    """Return the position of the row's first non-empty cell if that is a word such as "Total", or else None."""
    at = 0 if row[0].strip() else next(at for at, cell in enumerate(row) if cell.strip())
    return at if len(row[at]) < 20 and row[at].strip(" :").casefold() in _WORDS else None


def _stands_for_an_id(row: Row, id_columns: Collection[int]) -> bool:
    """Return whether the row is a word such as "Total" plus numbers, and an id column is empty or holds that word."""
    word = _word_at(row)
    return word is not None and any(at == word or not row[at] for at in id_columns) and _numbers_in(row) is not None


def _numbers_in(row: Row) -> dict[int, str] | None:
    """Return the row's numbers by position, or None if it holds any text other than a word such as "Total"."""
    word = _word_at(row)
    cells = {at: cell.strip() for at, cell in enumerate(row) if cell.strip() and at != word}
    return cells if all(any(_number(cell, mark) is not None for mark in ".,") for cell in cells.values()) else None


def _add_up(numbers: dict[int, str], rows: Iterator[Row], or_count: bool) -> tuple[list[bool], int]:
    """Say for each number whether it is the sum of its column over all rows but the last, with either decimal mark.

    Return the count of those rows too. If `or_count` is set, a number that equals it also passes.
    """
    sums, count = {(at, mark): 0.0 for at in numbers for mark in ".,"}, 0
    for row, _ in pairwise(rows):
        count += 1
        for at, mark in sums:
            sums[at, mark] += _number(row[at].strip(), mark) or 0

    def is_sum(at: int, mark: str) -> bool:
        total = _number(numbers[at], mark)
        if not total:
            return False
        return math.isclose(total, sums[at, mark], rel_tol=1e-9, abs_tol=0.005) or (or_count and total == count)

    return [is_sum(at, ".") or is_sum(at, ",") for at in numbers], count


def _number(text: str, decimal: str) -> float | None:
    with suppress(ValueError):
        return read_number(text, decimal)
    return None
