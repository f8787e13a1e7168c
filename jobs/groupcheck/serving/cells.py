"""Python's values as the Spark jobs would read them from a file."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from groupcheck.config import FieldConfig
from groupcheck.errors import InputError
from groupcheck.features import values
from groupcheck.sources import match_column

_SEQUENCES = (list, tuple, np.ndarray)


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
    texts = pa.array([_trimmed(text_of(cell)) for cell in cells], pa.string())
    return values.parse_alone(texts, field, key) if field.type in values.PROOFS else texts


def _trimmed(text: str | None) -> str | None:
    return (text and text.strip()) or None


def _items(cell: Any) -> list[str | None]:
    return [own for item in cell for own in (_items(item) if isinstance(item, _SEQUENCES) else [text_of(item)])]


def _split(text: str | None, field: FieldConfig) -> list:
    return values.split_items(trimmed, field) if (trimmed := _trimmed(text)) else []
