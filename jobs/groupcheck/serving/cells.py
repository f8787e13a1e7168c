"""Python's values as the Spark jobs would read them from a file."""

import math
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from groupcheck.config import FieldConfig
from groupcheck.errors import InputError
from groupcheck.features import spelling, values
from groupcheck.sources import match_column

_SEQUENCES = (list, tuple, np.ndarray, set, frozenset)
_NUMBERS = (float, np.floating, Decimal)


def cell_of(row: Mapping[str, Any], name: str) -> Any:
    """By name in any letter case, or by a dotted path into objects and lists of objects."""
    if name in row:
        return row[name]
    if found := match_column(name, list(map(str, row)), "a record"):
        return row[found]
    head, dot, rest = name.partition(".")
    inner = cell_of(row, head) if dot else None
    if isinstance(inner, _SEQUENCES):
        return [cell_of(item, rest) for item in inner if isinstance(item, Mapping)]
    return cell_of(inner, rest) if isinstance(inner, Mapping) else None


def text_of(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, _SEQUENCES):
        return " ".join(item for item in _items(value) if item is not None)
    if isinstance(value, Mapping):
        raise InputError(f"{value!r:.100} is an object. Name one of its keys in the config, by a dotted path.")
    if isinstance(value, float | np.floating) and math.isfinite(value) and value == int(value):
        return str(int(value))
    return None if pd.isna(value) else str(value).lower() if isinstance(value, bool | np.bool_) else str(value)


def read_cells(cells: Sequence[Any], field: FieldConfig, key: str) -> pa.Array:
    """As `values.parse` gives them. What needs no parsing is spared it, as each call of Arrow's costs latency."""
    if field.type == "number" and all(cell is None or type(cell) in (int, float) for cell in cells):
        return pa.array([None if cell is None else float(cell) for cell in cells], pa.float64(), from_pandas=True)
    if field.is_list:
        lists = [_items(cell) if isinstance(cell, _SEQUENCES) else _split(text_of(cell), field) for cell in cells]
        if field.type == "vector":
            return values.parse(pa.array(lists, pa.list_(pa.string())), field, key)
        return pa.array([list(filter(None, map(_trimmed, own))) or None for own in lists], pa.list_(pa.string()))
    texts = [_trimmed(text_of(cell)) for cell in cells]
    if field.type not in spelling.PROOFS:
        return pa.array(texts, pa.string())
    written = {text for text, cell in zip(texts, cells, strict=True) if text and not isinstance(cell, _NUMBERS)}
    # What these cells prove comes before what the training data did.
    field = spelling.settled(field, lambda pattern: any(map(re.compile(pattern).match, written)))
    if field.decimal == ",":
        texts = [
            text.replace(".", ",") if text and isinstance(cell, _NUMBERS) else text
            for text, cell in zip(texts, cells, strict=True)
        ]
    return values.parse(pa.array(texts, pa.string()), field, key)


def _trimmed(text: str | None) -> str | None:
    return (text and text.strip()) or None


def _items(cell: Any) -> list[str | None]:
    cell = sorted(cell, key=str) if isinstance(cell, set | frozenset) else cell
    return [own for item in cell for own in (_items(item) if isinstance(item, _SEQUENCES) else [text_of(item)])]


def _split(text: str | None, field: FieldConfig) -> list:
    text = _trimmed(text)
    is_empty = not text or (field.type == "vector" and text.lower() in values.MISSING)
    return [] if is_empty else values.split_items(str(text), field)
