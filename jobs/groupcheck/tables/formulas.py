"""Keeping users' text from running as a formula when a spreadsheet opens a CSV file, and reading such a file back.

A spreadsheet splits lines at the character of its locale, whichever the file was written with. The file's quotes then
protect nothing, so a cell may begin after any separator or line break inside a value.
"""

import re
from collections.abc import Sequence

import pyarrow as pa

from groupcheck.tables.arrow_text import matching, rewritten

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
# For Arrow, which is many times as quick.
_MAY_NEED_A_MARK = rf"""^'*[\t\r]|(^|[{_SEPARATORS}])[\x00-\x20"'\x85\pZ\x{{200b}}\x{{feff}}]*{_SIGN}"""
_MARKS = b"\t\r-=+@\xef"  # the last begins each full-width sign


def defused_column(texts: pa.Array, starts_line: bool) -> pa.Array:
    """What `defused_row` does to each of these cells."""
    return rewritten(texts, matching(texts, _MAY_NEED_A_MARK, _MARKS), lambda cell: _defused(cell, starts_line))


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
