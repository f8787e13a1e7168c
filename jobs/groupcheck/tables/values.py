"""Parsing text, or lists of text, into a field's type. The jobs and the Scorer share this one parser.

Empty values become null. `parse` takes an Arrow column and `parse_cells` a Python list; both parse values with
`_reader`, which `parse` skips for text that only needs trimming.
"""

import ast
import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.config import FieldConfig, FieldType
from groupcheck.errors import InputError
from groupcheck.store.formats import FEATURE_VERSION
from groupcheck.tables import placeholders
from groupcheck.tables.arrow_text import array_of, matching, refilled, rewritten
from groupcheck.tables.dates import read_date
from groupcheck.tables.normal_forms import NORMAL_FORMS
from groupcheck.tables.whole_numbers import FLOAT_MARKS, FLOAT_SPELLING, as_whole_number

ARROW_TYPES: dict[FieldType, pa.DataType] = {
    "name": pa.string(),
    "names": pa.list_(pa.string()),
    "text": pa.string(),
    "set": pa.list_(pa.string()),
    "category": pa.string(),
    "number": pa.float64(),
    "date": pa.string(),
    "vector": pa.list_(pa.float32()),
    "phone": pa.string(),
    "email": pa.string(),
    "code": pa.string(),
    "coordinates": pa.string(),
}
# How R, pandas, databases and spreadsheets write a missing value. Not applied to ids or free text.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n")
_NOT_A_NUMBER = placeholders.ANY_CASE | set(MISSING)

_QUOTED_ITEM = re.compile(r"""(?<!\\)('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?:\s*,)?""")
_PLAIN_ITEM = r"'[^'\\\0\r\n\ud800-\udfff]*'"  # Python reads it as the text between its quotes
_PLAIN_LIST = re.compile(rf"\[{_PLAIN_ITEM}(?:(?:, ?|\n? ){_PLAIN_ITEM})*+\]")
_PLAIN_JSON_LIST = r'^\["[^"\\\x00-\x1f]*"(, "[^"\\\x00-\x1f]*")*\]$'
_SEPARATOR = re.compile(r"[;|\n]")
_WITH_EXPONENT = re.compile(r"[-+]?\d*\.\d+[eE][-+]?\d+")  # here the point is never a thousands mark
# What str.strip removes. Arrow's own idea of whitespace is not promised to be the same.
_WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))

Cell = str | list | None


def parse(values: pa.Array, field: FieldConfig, key: str, version: int = FEATURE_VERSION) -> pa.Array:
    """Parse a column into ARROW_TYPES[field.type].

    `key` names the config entry in messages, and `version` is the feature version.
    """
    if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        if field.type in ("names", "set") and values.type.value_type == pa.string():
            return refilled(values, _texts(values.flatten(), field, version))
        if field.type != "vector" or not pa.types.is_floating(values.type.value_type):
            return parse_cells(values.to_pylist(), field, key, version)
        with _naming(key):
            return _vectors(values)
    text = values.cast(pa.string())
    if ARROW_TYPES[field.type] == pa.string():
        with _naming(key):
            return _texts(text, field, version)
    if field.type in ("names", "set"):
        return parse(split_lists(text, field), field, key, version)
    if field.type == "number" and field.decimal != "," and not field.placeholders:
        with suppress(pa.ArrowInvalid):  # a shortcut for millions of scores in the standard spelling
            numbers = text.cast(pa.float64())
            return pc.if_else(pc.is_nan(numbers), None, numbers)
    encoded = text.dictionary_encode()
    return parse_cells(encoded.dictionary.to_pylist(), field, key, version).take(encoded.indices)


def parse_cells(cells: Sequence[Cell], field: FieldConfig, key: str, version: int = FEATURE_VERSION) -> pa.Array:
    read = _reader(field, version)
    with _naming(key):
        if not field.is_list:
            return pa.array([read(cell) for cell in cells], ARROW_TYPES[field.type])
        lists = [items_of(cell, field) if isinstance(cell, str) else cell or () for cell in cells]
        if field.type == "vector":
            return _vectors(pa.array([list(map(vector_item, items)) for items in lists], pa.list_(pa.float64())))
        return pa.array([list(filter(None, map(read, items))) or None for items in lists], ARROW_TYPES[field.type])


def joined_point(latitude: str | None, longitude: str | None) -> str | None:
    """The value of a field of coordinates that lies in two columns."""
    parts = [(text or "").strip() for text in (latitude, longitude)]
    return None if any(part.lower() in _NOT_A_NUMBER for part in parts) else ", ".join(parts)


def stripped(text: pa.Array) -> pa.Array:
    return pc.utf8_trim(text, _WHITESPACE)


def _texts(text: pa.Array, field: FieldConfig, version: int) -> pa.Array:
    """Parse free text, dates or the items of lists. Python reads only the values that may need more than trimming."""
    text = stripped(text)
    if field.placeholders:
        unusual = text.is_valid()
    elif field.type == "date":
        unusual = pc.and_not(text.is_valid(), matching(text, r"^\d{4}-\d\d-\d\d$"))
    else:
        unusual = pc.or_kleene(matching(text, f"^{FLOAT_SPELLING}$", FLOAT_MARKS), pc.equal(text, "")).fill_null(False)
    return rewritten(text, unusual, _reader(field, version))


@contextmanager
def _naming(key: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{key}: {error}") from None


@lru_cache(maxsize=256)
def _reader(field: FieldConfig, version: int) -> Callable[[Any], Any]:
    """Return the function that parses one value, or one item of a list, for this field."""

    def typed(text: str) -> Any:
        if field.type == "number":
            return None if text.lower() in _NOT_A_NUMBER else read_number(text, field.decimal)
        # Models of feature version 1 were trained with 7.0 and date serials left as written.
        text = as_whole_number(text) if version > 1 and field.type != "coordinates" else text
        if field.type != "date":
            return text
        serials = False if version == 1 and field.date_serials is None else field.date_serials
        return None if text.lower() in MISSING else read_date(text, field.day_first, serials)

    # A declared placeholder matches in any letter case, and in any other spelling of its value.
    written, meant = _declared(field), set[Any]()
    for given in field.placeholders or ():
        with suppress(ValueError):
            meant.add(
                typed(given) if isinstance(given, str) else given if field.type == "number" else typed(str(given))
            )
    normal = NORMAL_FORMS.get(field.type)
    meant = {normal(str(value)) for value in meant} - {""} if normal else meant

    def read(text: str | None) -> Any:
        if not text or not (text := text.strip()) or (written and text.casefold() in written):
            return None
        value = typed(text)
        return None if meant and (normal(value) if normal else value) in meant else value

    return read


def _declared(field: FieldConfig) -> set[str]:
    return {str(given).strip().casefold() for given in field.placeholders or ()}


def read_number(text: str, decimal: str | None) -> float | None:
    number = float(plain_number(text, decimal))
    return None if math.isnan(number) else number


def plain_number(text: str, decimal: str | None) -> str:
    """Return a number with all its digits, as Python spells it."""
    if text.isdecimal() or _WITH_EXPONENT.fullmatch(text):
        return text
    if decimal is None and re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
        raise ValueError(
            f'{text!r} may have a decimal comma or a thousands comma. Set "decimal" to "," or to "." to say which.'
        )
    grouping = "." if decimal == "," else ","
    digits, mark = text.replace("\u2212", "-"), rf"[{grouping}\s'\u2019]"
    if re.match(rf"[-+]?[1-9]\d{{0,2}}{mark}", digits):  # the comma in 0,875 cannot be a thousands mark
        digits = re.sub(rf"(?<=\d){mark}(?=\d{{3}}(?!\d))", "", digits)
    try:
        if grouping in digits:
            raise ValueError
        float(digits := digits.replace(",", "."))
    except ValueError:
        reading = f' when read with "decimal": "{decimal or "."}"' if grouping in text else ""
        raise ValueError(f"{text!r} is not a number{reading}. Fix the value, or leave it empty.") from None
    return digits


def vector_item(item: Any) -> float:
    try:
        return math.nan if item is None else float(item)
    except (ValueError, TypeError, OverflowError):
        raise ValueError(f"a vector holds {item!r:.100}, which is not a number. Fix it.") from None


def _vectors(values: pa.Array) -> pa.Array:
    numbers = values.flatten().cast(pa.float32(), safe=False)
    if not np.isfinite(numbers.to_numpy(zero_copy_only=False)).all():
        raise ValueError("a vector holds an empty or infinite number. Fix it, or leave the whole vector empty.")
    lengths = pc.list_value_length(values).fill_null(0).to_numpy()
    offsets = np.cumulative_sum(lengths, dtype=np.int32, include_initial=True)
    return pa.ListArray.from_arrays(offsets, numbers, mask=pa.array(lengths == 0))


def split_lists(texts: pa.Array, field: FieldConfig) -> pa.Array:
    """Apply `items_of` to a column of names or sets. Arrow splits plain JSON, and Python each other distinct text."""
    is_plain = matching(texts, _PLAIN_JSON_LIST, b"[") if not field.placeholders else pa.repeat(False, len(texts))
    plain = pc.split_pattern(pc.utf8_slice_codeunits(texts.filter(is_plain), 2, -2), '", "')
    others = pc.if_else(is_plain, None, texts).dictionary_encode()
    split = array_of([items_of(text, field) for text in others.dictionary.to_pylist()], plain.type)
    places = pc.if_else(is_plain, np.cumsum(is_plain) + len(split) - 1, others.indices)
    return pa.concat_arrays([split, plain]).take(places)


def items_of(text: str, field: FieldConfig) -> list[str]:
    """Split a list that is written as text into its items. Return none if the whole text stands for a missing value."""
    text = text.strip()
    is_declared = field.placeholders and text.casefold() in _declared(field)
    if not text or is_declared or (field.type == "vector" and text.lower() in _NOT_A_NUMBER):
        return []
    return split_items(text, field)


def split_items(text: str, field: FieldConfig) -> list[str]:
    if text.startswith("[") and text.endswith("]"):
        if _PLAIN_LIST.fullmatch(text):  # Python's parser is slow
            return text.split("'")[1::2]
        for read in (json.loads, _python_list):
            try:
                return [str(item) for item in read(text) if item is not None]
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
        text = text[1:-1]
    if field.separator:
        return [item.strip() for item in text.split(field.separator)]
    if field.type == "vector":
        return re.split(r"[\s,;|]+", text.strip())
    if len(items := _SEPARATOR.split(text)) > 1:
        return items
    items = text.split(",")
    is_one_name = field.type == "names" and len(items) == 2 and any(" " not in item.strip() for item in items)
    return [text] if is_one_name else items


def _python_list(text: str) -> list:
    """Parse a list as pandas writes it to CSV.

    A NumPy array is written without commas, so they are added first; otherwise Python would concatenate its strings.
    """
    return ast.literal_eval(_QUOTED_ITEM.sub(r"\1,", text))
