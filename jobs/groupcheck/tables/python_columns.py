"""Turning a column of Python values, from pandas or a database's driver, into Arrow."""

from contextlib import suppress
from typing import Any

import pyarrow as pa

from groupcheck.tables.arrow_text import array_of
from groupcheck.tables.cells import SEQUENCES, HoldsObjects, text_of


def arrow_column(column: Any) -> pa.Array | pa.ChunkedArray:
    """A column of mixed or unusual values becomes text, as it would in a file."""
    with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
        array = pa.array(column, from_pandas=True)
        if "pandas." not in str(array.type) and "struct<>" not in str(array.type):
            return array

    def text(cell: Any) -> str | None:
        try:
            return text_of(cell)
        except HoldsObjects:
            return str(cell)

    cells = list(column)
    if not any(isinstance(cell, SEQUENCES) for cell in cells):
        return array_of(list(map(text, cells)), pa.string())
    lists = [[text(item) for item in (cell if isinstance(cell, SEQUENCES) else [cell])] for cell in cells]
    return array_of([[item for item in items if item is not None] for items in lists], pa.list_(pa.string()))
