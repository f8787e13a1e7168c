"""JSON values as columns. They are kept as text, and get a type for Parquet only if all of a column fits that type."""

import json
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from typing import Any

import pyarrow as pa

from groupcheck.tables.json_lines import read_object

_MOST_KEYS = 500  # objects with more are taken for maps, whose keys are data
_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode


class _AsWritten(float):
    """A number that Python would spell another way, such as 1.50, or would round."""

    text: str


class _NoCommonType(Exception):
    pass


class JsonReader:
    """Reads objects as the run does, but remembers how their numbers were written."""

    def __init__(self) -> None:
        self._decode = json.JSONDecoder(parse_float=self._number).decode
        self._has_spellings = False

    def read_object(self, text: str, origin: str) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            if isinstance(found := self._decode(text), dict):
                return found
        return read_object(text, origin)

    def as_text(self, cells: Sequence[Any]) -> pa.Array:
        """Strings as they are, and any other value as JSON."""
        encode = _encode_as_written if self._has_spellings else _encode
        texts = [cell if cell is None or type(cell) is str else encode(cell) for cell in cells]
        try:
            return pa.array(texts, pa.string())
        except UnicodeEncodeError:  # half of a surrogate pair, which the run reads as "?" too
            return pa.array([text and text.encode(errors="replace").decode() for text in texts], pa.string())

    def _number(self, text: str) -> float:
        if repr(number := float(text)) == text:
            return number
        written, self._has_spellings = _AsWritten(number), True
        written.text = text
        return written


def _encode_as_written(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_encode_as_written, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_encode(str(key))}: {_encode_as_written(own)}" for key, own in value.items()) + "}"
    return value.text if isinstance(value, _AsWritten) else _encode(value)


def type_of(cells: Sequence[Any]) -> pa.DataType:
    """The Arrow type that holds all these values exactly, or else string."""
    try:
        return _exact_type(cells)
    except (_NoCommonType, RecursionError, UnicodeEncodeError):
        return pa.string()


def _exact_type(cells: Sequence[Any]) -> pa.DataType:
    """Arrow's own inference would read true as 1.0 beside a float, and make a field of every key of a map."""
    cells = [cell for cell in cells if cell is not None]
    kinds = set(map(type, cells))
    if not kinds:
        return pa.null()
    if kinds in ({str}, {bool}):
        return pa.string() if kinds == {str} else pa.bool_()
    if kinds == {int} and min(cells) >= -(2**63) and max(cells) < 2**63:
        return pa.int64()
    if kinds <= {int, float, _AsWritten} and all(map(_fits_a_float, cells)):
        return pa.float64()
    if kinds == {list}:
        return pa.list_(_exact_type(list(chain.from_iterable(cells))))
    keys = dict.fromkeys(chain.from_iterable(cells)) if kinds == {dict} else {}
    if 0 < len(keys) <= _MOST_KEYS and set(map(type, keys)) == {str}:
        return pa.struct({key: _exact_type([cell.get(key) for cell in cells]) for key in keys})
    raise _NoCommonType


def _fits_a_float(number: float) -> bool:
    if isinstance(number, _AsWritten):
        return Decimal(number.text) == Decimal(repr(number))
    return isinstance(number, float) or abs(number) <= 2**53


def typed(texts: pa.Array | pa.ChunkedArray, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    """Undo `JsonReader.as_text`."""
    if kind == pa.string():
        return texts
    return pa.array(json.loads(f"[{','.join(texts.fill_null('null').to_pylist())}]"), kind)
