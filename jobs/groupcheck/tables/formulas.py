"""Keeping users' text from running as a formula when a spreadsheet opens a CSV file, and reading such a file back.

A spreadsheet splits lines at the character of its locale, whichever the file was written with. The file's quotes then
protect nothing, so a cell may begin after any separator or line break inside a value.
"""

import re
from collections.abc import Iterator, Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

_SEPARATORS = r",;|\t\r\n"
_SIGN = "[-=+@\uff1d\uff0b\uff0d\uff20]"  # also in their full-width forms
# Spaces and quotes may be dropped before the sign. Apostrophes count too, so that ours can be told from the user's.
_PADDING = rf"""(?:[^\S{_SEPARATORS}]|["'\x00\u200b\ufeff])*"""
_AT_THE_START = re.compile(rf"'*[\t\r]|{_PADDING}{_SIGN}")
# In a list such as [0.5, -1, -2], a negative number ends before it could become a formula.
_IN_A_LIST_OF_NUMBERS = r"(?<=,) *-[0-9][0-9.]*(?:[eE][-+]?[0-9]+)?[,\]}]"
_INSIDE = re.compile(rf"([{_SEPARATORS}](?!{_IN_A_LIST_OF_NUMBERS}){_PADDING})(?={_SIGN})")
_MARKED_INSIDE = re.compile(rf"([{_SEPARATORS}]{_PADDING})'(?={_SIGN})")
_NEGATIVE_NUMBER = re.compile(rf" *-[.,]?[0-9](?:[0-9.,]|[^\S{_SEPARATORS}])*+(?:[eE][-+]?[0-9]+|%)? *")
_MAY_NEED_A_MARK = rf"^'*[\t\r]|(^|[{_SEPARATORS}])[^\pL\pN]*{_SIGN}"  # for Arrow, which is many times as quick


def defused_rows(columns: Sequence[pa.Array]) -> Iterator[Sequence[str | None]]:
    """The rows of columns of text, through `defused_row` where that may change them."""
    suspect = reduce(pc.or_kleene, (pc.match_substring_regex(column, _MAY_NEED_A_MARK) for column in columns))
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    return (defused_row(row) if is_suspect else row for row, is_suspect in zip(rows, suspect.to_pylist(), strict=True))


def defused_row(cells: Sequence[str | None]) -> list[str]:
    """The cells of a CSV row or header, with an apostrophe wherever a formula could begin.

    A negative number stays, unless it starts the line: in a line that is not split, the next cells would continue it.
    """
    return [_defused(cell, starts_line=place == 0) if cell else "" for place, cell in enumerate(cells)]


def restored(cell: str) -> str:
    """The text that `defused_row` was given for this cell."""
    if cell.startswith("'") and _AT_THE_START.match(cell):
        cell = cell[1:]
    return _MARKED_INSIDE.sub(r"\1", cell)


def _defused(cell: str, starts_line: bool) -> str:
    marked = _INSIDE.sub(r"\1'", cell)
    if _AT_THE_START.match(cell) and (starts_line or not _NEGATIVE_NUMBER.fullmatch(cell)):
        return f"'{marked}"
    return marked
