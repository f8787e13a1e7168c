"""Spark's hash of a row and its spelling of a number, on which stored buckets, splits, digests and summaries rest."""

import struct
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh64_intdigest

_SEED = 42


def cells_of(column: pa.ChunkedArray) -> list:
    """A column as Python values. A list of numbers stays an array, as the hash depends on how wide they are."""
    if pa.types.is_list(column.type) and column.type.value_type != pa.string():
        return [own.values.to_numpy() if own.is_valid else None for own in column]
    return column.to_pylist()


def xxhash64(*values: Any) -> int:
    """An `int` counts as a long, and `np.int32` as an int."""
    hashed = _chained(values, _SEED)
    return hashed - 2**64 * (hashed >= 2**63)


def _chained(values: Any, seed: int) -> int:
    for value in values:
        if type(value) is str:
            seed = xxh64_intdigest(value.encode(), seed)
        elif isinstance(value, np.number):
            seed = xxh64_intdigest(np.add(value, 0).tobytes(), seed)  # adding 0 turns -0.0 into 0.0
        elif isinstance(value, int | float):
            seed = xxh64_intdigest(struct.pack("<q" if type(value) is int else "<d", value + 0), seed)
        elif value is not None:
            seed = _chained(value, seed)
    return seed


def as_text(value: Any) -> str:
    """A number or a vector, as a cast to string spells it."""
    if isinstance(value, str):
        return value
    if isinstance(value, np.ndarray):
        return f"[{', '.join(map(as_text, value))}]"
    if np.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return np.format_float_positional(value, trim="0")
    return np.format_float_scientific(value, trim="0", exp_digits=1).replace("e+", "E").replace("e", "E")
