"""Looking up a value in a dict, and turning a Python object into text, or a list of text.

Nothing is parsed here: `values` does that next. The file readers and the Scorer share these functions, so the same
object always gives the same text.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime, time
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from types import NoneType
from typing import Any

import numpy as np

from groupcheck.config import FieldConfig, column_key
from groupcheck.errors import InputError
from groupcheck.tables import values
from groupcheck.tables.wanted_columns import match_column

SEQUENCES = (list, tuple, np.ndarray, set, frozenset)
_FRACTIONS = (float, np.floating, Decimal)
# Appended to a number that did not arrive as text, so that its point is read as decimal whatever `decimal` says.
NO_EXPONENT = "e0"


class HoldsObjects(InputError):
    """Raised when a cell holds an object where a plain value or a list is needed."""

    def __init__(self, value: Mapping) -> None:
        super().__init__(f"{value!r:.100} is an object. Name one of its keys in the config, by a dotted path.")
        self.key = next(iter(value), None)


def find_cells(rows: Sequence[Mapping[str, Any]], keys: Collection, name: str) -> tuple[set[str], list] | None:
    """Look a name up in rows that have `keys` between them. Return None if no row has it.

    Otherwise return the ways in which the rows that have a value spell the name, and each row's value.
    """
    alike = [key for key in keys if isinstance(key, str) and column_key(key) == column_key(name)]
    if len(alike) == 1 and "." not in name:
        key = alike[0]
        cells = [row.get(key) for row in rows]
        return {key} if any(cell is not None for cell in cells) else set(), cells
    found = [find_cell(row, name) for row in rows] if alike or "." in name else []
    if all(spelling is None for spelling, _ in found):
        return None
    spellings = {spelling for spelling, value in found if spelling is not None and value is not None}
    return spellings, [value for _, value in found]


def find_cell(row: Mapping[str, Any], name: str) -> tuple[str | None, Any]:
    """Return the name as the row spells it, and its value, or (None, None). A dotted name reaches into objects."""
    if name in row:
        return name, row[name]
    keys = tuple(row)
    if (found := _spelling(name, keys)) is not None:
        return found, row[found]
    dot = -1
    while (dot := name.find(".", dot + 1)) >= 0:
        if (head := _spelling(name[:dot], keys)) is not None:
            rest, value = _find_within(row[head], name[dot + 1 :])
            if rest is not None:
                return f"{head}.{rest}", value
    return None, None


def _find_within(value: Any, name: str) -> tuple[str | None, Any]:
    if isinstance(value, SEQUENCES):
        found = [_find_within(item, name) for item in value]
        return next((spelling for spelling, _ in found if spelling is not None), None), [inner for _, inner in found]
    return find_cell(value, name) if isinstance(value, Mapping) else (None, None)


@lru_cache(maxsize=1024)
def _spelling(name: str, keys: tuple) -> str | None:
    return match_column(name, [key for key in keys if isinstance(key, str)], "a record")


def cell_of(row: Mapping[str, Any], name: str) -> Any:
    return find_cell(row, name)[1]


def dotted_paths(value: Any) -> Iterator[str]:
    """Yield every dotted name that `find_cell` can look up in a JSON value."""
    if isinstance(value, list):
        for item in value:
            yield from dotted_paths(item)
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from (name, *(f"{name}.{path}" for path in dotted_paths(inner)))


def raw_cells(cells: Sequence[Any], field: FieldConfig) -> Sequence[values.Cell]:
    """Apply `raw_cell` to a column. Most columns need little or no converting, which their types show."""
    kinds = set(map(type, cells)) - {NoneType}
    if not field.is_list and kinds <= {str}:
        return cells
    if not field.is_list and kinds <= {str, int}:
        return [cell if cell is None else str(cell) for cell in cells]
    if field.is_list and kinds <= {list}:
        lists = [cell or [] for cell in cells]
        if set(map(type, chain.from_iterable(lists))) <= ({float} if field.type == "vector" else {str, NoneType}):
            return lists
    if field.is_list and field.type != "vector" and kinds <= {str}:
        return [values.items_of(cell or "", field) for cell in cells]
    return [raw_cell(cell, field) for cell in cells]


def raw_cell(value: Any, field: FieldConfig) -> values.Cell:
    """Convert a value to text or, for a field of a list type, to a list. A vector's items become floats."""
    if not field.is_list:
        text = text_of(value)
        is_fraction = field.type == "number" and isinstance(value, _FRACTIONS)
        return text + NO_EXPONENT if is_fraction and text and "." in text and "e" not in text else text
    items = _items(value) if isinstance(value, SEQUENCES) else values.items_of(text_of(value) or "", field)
    return list(map(values.vector_item if field.type == "vector" else text_of, items))


def text_of(value: Any) -> str | None:
    """Return a value as text, or None if it is missing. The items of a list are joined with spaces."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, (bool, np.bool_)):
        return str(value).lower()
    if isinstance(value, int):
        return str(value)
    if isinstance(value, (float, np.floating)):
        return _float_text(value)
    if isinstance(value, SEQUENCES):
        return " ".join(text for text in map(text_of, _items(value)) if text is not None)
    if isinstance(value, Mapping):
        raise HoldsObjects(value)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:  # a hash or a UUID, kept as its bytes
            return value.hex()

    import pandas as pd  # slow to import, and the usual types are done with

    if pd.isna(value):
        return None
    if isinstance(value, Decimal):
        return _without_trailing_zeros(format(value, "f"))
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    # A zoned timestamp is read at its local time: midnight in Berlin is not the day before.
    return (
        _without_trailing_zeros(str(value.replace(tzinfo=None))) if isinstance(value, datetime | time) else str(value)
    )


def _float_text(value: float | np.floating) -> str | None:
    """Write 7.0 as 7 and NaN as None, because pandas stores integers as floats when some are missing."""
    if math.isfinite(value):
        return str(int(value)) if value == int(value) else str(value)
    return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def _without_trailing_zeros(text: str) -> str:
    return text.rstrip("0").rstrip(".") if "." in text else text


def _items(value: Any) -> Iterator[Any]:
    for item in sorted(value, key=str) if isinstance(value, set | frozenset) else value:
        if isinstance(item, SEQUENCES):
            yield from _items(item)
        else:
            yield item
