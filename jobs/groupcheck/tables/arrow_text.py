"""Columns of text, nearly all of whose values need nothing done. Arrow finds the others, and only they reach Python."""

import json
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def array_of(cells: Sequence, kind: pa.DataType) -> pa.Array:
    try:
        return pa.array(cells, kind)
    except UnicodeEncodeError:  # JSON may hold half of a surrogate pair, where an emoji was cut in two
        return pa.array(json.loads(json.dumps(cells, ensure_ascii=False).encode(errors="replace")), kind)


def joined_bytes(texts: pa.StringArray) -> bytes:
    """Return the values, one after another."""
    if not len(texts):
        return b""
    _, offsets, data = texts.buffers()
    start, end = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)[[0, -1]].tolist()
    return data[start:end].to_pybytes() if end > start else b""


def matching(texts: pa.StringArray, pattern: str, marks: bytes = b"") -> pa.BooleanArray:
    """Say which values match. If every match holds one of `marks`, a column with none of them is not searched."""
    if marks and not any(map(joined_bytes(texts).__contains__, marks)):
        return pa.repeat(False, len(texts))
    return pc.match_substring_regex(texts, pattern).fill_null(False)


def rewritten(texts: pa.Array, chosen: pa.BooleanArray, rewrite: Callable[[str], str | None]) -> pa.Array:
    """Rewrite the chosen values, each distinct one once."""
    if not chosen.true_count:
        return texts
    encoded = texts.filter(chosen).dictionary_encode()
    new = pa.array(map(rewrite, encoded.dictionary.to_pylist()), texts.type)
    return pc.replace_with_mask(texts, chosen, new.take(encoded.indices))


def refilled(lists: pa.Array, items: pa.Array) -> pa.Array:
    """Put changed items back in their lists, without the null ones. A list that has none left becomes null."""
    ends = np.cumulative_sum(pc.list_value_length(lists).fill_null(0).to_numpy(), include_initial=True)
    offsets = np.cumulative_sum(np.asarray(items.is_valid()), dtype=np.int32, include_initial=True)[ends]
    return pa.ListArray.from_arrays(offsets, items.drop_null(), mask=pa.array(np.diff(offsets) == 0))
