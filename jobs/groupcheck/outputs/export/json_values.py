"""JSON values as columns. They are kept as text, and get a type for Parquet only if all of a column fits that type."""

import json
import math
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from groupcheck.tables.arrow_text import array_of
from groupcheck.tables.json_types import AsWritten

_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode


def as_written(cells: Sequence[Any]) -> pa.Array:
    """Strings as they are, and any other value as JSON."""
    return array_of([cell if cell is None or type(cell) is str else _json(cell) for cell in cells], pa.string())


def _json(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_json, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(map("{}: {}".format, map(_encode, map(str, value)), map(_json, value.values()))) + "}"
    if type(value) is int or (type(value) is float and math.isfinite(value)):  # the encoder is slow to start
        return repr(value)
    return value.text if isinstance(value, AsWritten) else _encode(value)


def typed(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    """Undo `as_written`."""
    if kind == pa.string():
        return texts
    return pa.array(json.loads(f"[{','.join(texts.fill_null('null').to_pylist())}]"), kind)
