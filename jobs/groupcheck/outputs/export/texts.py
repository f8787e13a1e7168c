"""A column of any Arrow type as text that loses nothing, with lists and objects as JSON."""

import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.tables.arrow_text import matching, refilled, rewritten
from groupcheck.tables.cells import text_of
from groupcheck.tables.parquet import decoded, is_list

_encode = json.JSONEncoder(ensure_ascii=False).encode
_ESCAPED = bytes([*range(32), *b'"\\'])


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    column = decoded(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)
    kind = column.type
    if pa.types.is_nested(kind):
        return pc.if_else(column.is_valid(), _json(column), None)
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        texts = pc.replace_substring_regex(column.cast(pa.string()), r"\.0+([^0-9]|$)", r"\1")
        return _with_infinities(texts, column) if pa.types.is_timestamp(kind) and kind.unit == "us" else texts
    if kind == pa.date32():
        return _with_infinities(column.cast(pa.string()), column)
    if pa.types.is_decimal(kind):  # Arrow would write 0E-10
        return pa.array([None if number is None else format(number, "f") for number in column.to_pylist()], pa.string())
    if "binary" in str(kind) or kind == pa.uuid() or pa.types.is_duration(kind):
        return pa.array(map(text_of, column.to_pylist()), pa.string())
    texts = column.cast(pa.string())
    return _in_full(texts) if pa.types.is_floating(kind) else texts


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _with_infinities(texts: pa.Array, moments: pa.Array) -> pa.Array:
    """DuckDB keeps them as the largest numbers, which Arrow writes as a wrong date or as none."""
    bits = moments.type.bit_width
    numbers, largest = moments.view(pa.type_for_alias(f"int{bits}")), 2 ** (bits - 1) - 1
    for number, text in ((largest, "infinity"), (-largest, "-infinity")):
        texts = pc.if_else(pc.equal(numbers, number), text, texts)
    return texts


def _in_full(numbers: pa.Array) -> pa.Array:
    """Arrow writes 12345678901 with an exponent, but pandas keeps ids as floats if any is missing."""
    return rewritten(numbers, matching(numbers, r"e\+1[0-5]$", b"+"), lambda text: format(Decimal(text), "f"))


def _json(column: pa.Array) -> pa.Array:
    column = decoded(column)
    kind = column.type
    if pa.types.is_map(kind):
        entries = column.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
        keys, items = entries.flatten().flatten()
        texts = _joined("{", _listed(_joined(_quoted(as_text(keys)), ": ", _json(items)), entries), "}")
    elif is_list(kind):
        texts = _joined("[", _listed(_json(column.flatten()), column), "]")
    elif pa.types.is_struct(kind):
        members = (
            _joined(f"{_encode(key.name)}: ", _json(inner)) for key, inner in zip(kind, column.flatten(), strict=True)
        )
        texts = _joined("{", pc.binary_join_element_wise(*members, ", "), "}")
    elif is_number(kind) or pa.types.is_boolean(kind):  # JSON has no NaN or infinity, so those become strings
        texts = as_text(column)
        texts = rewritten(texts, matching(texts, "^(nan|-?inf)$", b"n"), _encode)
    else:
        texts = _quoted(as_text(column))
    return pc.if_else(column.is_valid(), texts, "null")


def _quoted(texts: pa.Array) -> pa.Array:
    escaped = rewritten(texts, matching(texts, r'["\\\x00-\x1f]', _ESCAPED), lambda text: _encode(text)[1:-1])
    return _joined('"', escaped, '"')


def _listed(items: pa.Array, lists: pa.Array) -> pa.Array:
    return pc.binary_join(refilled(lists, items), ", ").fill_null("")


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
