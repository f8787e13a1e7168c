"""Parsed values as text again, for counting and quoting them. Stored summaries rest on these spellings."""

import numpy as np
import pyarrow as pa

from groupcheck.compute.hashing import whole


def items_of(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """Each value or item of a list, and its row. A vector is one value."""
    items, rows = whole(column), np.arange(len(column))
    if items.type == pa.list_(pa.string()):
        items, rows = items.flatten(), rows.repeat(items.value_lengths().fill_null(0).to_numpy())
    elif pa.types.is_list(items.type):
        vectors = (f"[{', '.join(map(_spelled, cell.values.to_numpy()))}]" if cell.is_valid else None for cell in items)
        items = pa.array(vectors, pa.string())
    elif items.type != pa.string():
        encoded = items.dictionary_encode()
        items = pa.array(map(_spelled, encoded.dictionary.to_numpy()), pa.string()).take(encoded.indices)
    return items.drop_null(), rows[items.is_valid().to_numpy(zero_copy_only=False)]


def _spelled(number: np.floating) -> str:
    """As Java writes it."""
    if np.isinf(number):
        return "Infinity" if number > 0 else "-Infinity"
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return np.format_float_positional(number, trim="0")
    return np.format_float_scientific(number, trim="0", exp_digits=1).replace("e+", "E").replace("e", "E")
