"""A column of any Arrow type as text that loses nothing, with lists and objects as JSON."""

import json
from decimal import Decimal
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.tables.cells import text_of
from groupcheck.tables.parquet import is_list

_quoted = json.JSONEncoder(ensure_ascii=False).encode


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    column = _plain(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)
    kind = column.type
    if pa.types.is_nested(kind):
        return pa.array(_json(column), pa.string(), mask=column.is_null().to_numpy(zero_copy_only=False))
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+([^0-9]|$)", r"\1")
    if pa.types.is_decimal(kind):  # Arrow would write 0E-10
        return pa.array([None if own is None else format(own, "f") for own in column.to_pylist()], pa.string())
    if "binary" in str(kind) or kind == pa.uuid() or pa.types.is_duration(kind):
        return pa.array(map(text_of, column.to_pylist()), pa.string())
    texts = column.cast(pa.string())
    return _in_full(texts) if pa.types.is_floating(kind) else texts


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _in_full(numbers: pa.Array) -> pa.Array:
    """Arrow writes 12345678901 with an exponent, but pandas keeps ids as floats if any is missing."""
    is_short = pc.match_substring_regex(numbers, r"e\+1[0-5]$").fill_null(False)
    in_full = [format(Decimal(text), "f") for text in numbers.filter(is_short).to_pylist()]
    return pc.replace_with_mask(numbers, is_short, pa.array(in_full, pa.string()))


def _plain(column: pa.Array) -> pa.Array:
    if isinstance(column, pa.DictionaryArray):
        column = column.dictionary_decode()
    return column.storage if isinstance(column, pa.ExtensionArray) and column.type != pa.uuid() else column


def _json(column: pa.Array) -> list[str]:
    column = _plain(column)
    kind = column.type
    if pa.types.is_map(kind):
        entries = column.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
        keys, items = entries.flatten().flatten()
        members = [f"{_quoted(key)}: {item}" for key, item in zip(as_text(keys).to_pylist(), _json(items), strict=True)]
        texts = _enclosed(members, entries, "{}")
    elif is_list(kind):
        texts = _enclosed(_json(column.flatten()), column, "[]")
    elif pa.types.is_struct(kind):
        names = [_quoted(field.name) for field in kind]
        rows = zip(*map(_json, column.flatten()), strict=True)
        texts = ["{" + ", ".join(map("{}: {}".format, names, row)) + "}" for row in rows]
    elif is_number(kind) or pa.types.is_boolean(kind):  # JSON has no NaN or infinity, so those become strings
        texts = [_quoted(own) if own in ("nan", "inf", "-inf") else own for own in as_text(column).to_pylist()]
    else:
        texts = list(map(_quoted, as_text(column).to_pylist()))
    return [text if is_there else "null" for text, is_there in zip(texts, column.is_valid().to_pylist(), strict=True)]


def _enclosed(items: list[str], lists: pa.Array, brackets: str) -> list[str]:
    remaining, lengths = iter(items), pc.list_value_length(lists).fill_null(0).to_pylist()
    return [brackets[0] + ", ".join(islice(remaining, length)) + brackets[1] for length in lengths]
