"""The Arrow type that holds some JSON values exactly."""

from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from itertools import chain
from typing import Any

import pyarrow as pa

_MOST_KEYS = 500  # objects with more are taken for maps, whose keys are data


class AsWritten(float):
    """A number that Python would spell another way, such as 1.50, or would round."""

    text: str


def number_as_written(text: str) -> float:
    if repr(number := float(text)) == text:
        return number
    written = AsWritten(number)
    written.text = text
    return written


class _NoCommonType(Exception):
    pass


def type_of(cells: Sequence[Any]) -> pa.DataType:
    """The Arrow type that holds all these values exactly, or else string."""
    try:
        return _exact_type(cells)
    except (_NoCommonType, InvalidOperation, RecursionError, UnicodeEncodeError):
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
    if kinds <= {int, float, AsWritten} and all(map(_fits_a_float, cells)):
        return pa.float64()
    if kinds == {list}:
        return pa.list_(_exact_type(list(chain.from_iterable(cells))))
    keys = dict.fromkeys(chain.from_iterable(cells)) if kinds == {dict} else {}
    if 0 < len(keys) <= _MOST_KEYS and set(map(type, keys)) == {str}:
        return pa.struct({key: _exact_type([cell.get(key) for cell in cells]) for key in keys})
    raise _NoCommonType


def _fits_a_float(number: float) -> bool:
    if isinstance(number, AsWritten):
        return Decimal(number.text) == Decimal(repr(number))
    return isinstance(number, float) or abs(number) <= 2**53
