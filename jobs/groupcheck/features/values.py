"""Numbers, dates and lists as users write them, to one typed form. Empty values become null.

Each parser takes a fast vectorised path for the standard spelling, and otherwise reads each distinct value once.
"""

import ast
import json
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser as date_parser

from groupcheck.config import FieldConfig, FieldType
from groupcheck.errors import InputError

ARROW_TYPES: dict[FieldType, pa.DataType] = {
    "name": pa.string(),
    "names": pa.list_(pa.string()),
    "text": pa.string(),
    "set": pa.list_(pa.string()),
    "category": pa.string(),
    "number": pa.float64(),
    "date": pa.string(),
    "vector": pa.list_(pa.float32()),
}
# How R, pandas, databases and spreadsheets write a missing value. Not applied to ids or free text.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n")
# Made once, as that takes longer than parsing a small group.
_EMPTY, _NULL, _MISSING = pa.scalar(""), pa.scalar(None, pa.string()), pa.array(MISSING)

STANDARD_DATE = r"^-?\d{4}(-(0\d|1[0-2])(-([0-2]?\d|3[01]))?)?$"

_TIME = r"(?:[T ,]+\d\d?:\d\d.*)?"
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)" + _TIME)
_COMPACT = re.compile(r"(\d{4})([01]\d)([0-3]\d)")
_QUOTED_ITEM = re.compile(r"""(?<!\\)('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?:\s*,)?""")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d{4})" + _TIME)


def parse(values: pa.Array, field: FieldConfig, key: str) -> pa.Array:
    """Text, or a list for the list types, as ARROW_TYPES[field.type]. `key` names the config entry in messages."""
    try:
        if field.type == "number":
            return _numbers(_without_missing(values), field.decimal)
        if field.type == "date":
            return _dates(_without_missing(values), field.day_first)
        if field.is_list:
            return _lists(values, field)
    except ValueError as error:
        raise InputError(f"{key}: {error}") from None
    return _trimmed(values)


def _trimmed(text: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(text if text.type == pa.string() else text.cast(pa.string()))
    return pc.if_else(pc.equal(text, _EMPTY), _NULL, text)


def _without_missing(text: pa.Array) -> pa.Array:
    text = _trimmed(text)
    return pc.if_else(pc.is_in(pc.utf8_lower(text), _MISSING), _NULL, text)


def _each_distinct(text: pa.Array, read: Callable[[str], Any], result: pa.DataType) -> pa.Array:
    encoded = text.dictionary_encode()
    return pa.array(map(read, encoded.dictionary.to_pylist()), result).take(encoded.indices)


def _numbers(text: pa.Array, decimal: str | None) -> pa.Array:
    if decimal != ",":
        try:
            return text.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    return _each_distinct(text, lambda value: _number(value, decimal), pa.float64())


def _number(text: str, decimal: str | None) -> float:
    if decimal is None and re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
        raise ValueError(
            f'{text!r} may have a decimal comma or a thousands comma. Set "decimal" to "," or to "." to say which.'
        )
    grouping = "." if decimal == "," else ","
    digits, mark = text.replace("\u2212", "-"), rf"[{grouping}\s'\u2019]"
    if re.match(rf"[-+]?[1-9]\d{{0,2}}{mark}", digits):  # 0,875 has no thousands
        digits = re.sub(rf"(?<=\d){mark}(?=\d{{3}}(?!\d))", "", digits)
    try:
        if grouping in digits:
            raise ValueError
        return float(digits.replace(",", "."))
    except ValueError:
        reading = f' when read with "decimal": "{decimal or "."}"' if grouping in text else ""
        raise ValueError(f"{text!r} is not a number{reading}. Mend the value, or leave it empty.") from None


def _dates(text: pa.Array, day_first: bool | None) -> pa.Array:
    if pc.all(pc.match_substring_regex(text, r"^\d{4}-\d\d-\d\d$")).as_py():
        return text
    return _each_distinct(text, lambda value: _date(value, day_first), pa.string())


def _date(text: str, day_first: bool | None) -> str:
    """YYYY-MM-DD, or as much of it as is given. What is not a date stays as it is, and is compared as text."""
    if match := _YEAR_FIRST.fullmatch(text) or _COMPACT.fullmatch(text):
        year, month, day = match.groups()
    elif match := _YEAR_LAST.fullmatch(text):
        first, mark, second, year = match.groups()
        if day_first is None and mark != "." and int(first) != int(second) and max(int(first), int(second)) <= 12:
            raise ValueError(f'{text!r} may have the day or the month first. Set "dayFirst" to true or false.')
        if day_first is None:
            day_first = int(second) <= 12
        day, month = (first, second) if day_first else (second, first)
    else:
        return _date_in_words(text)
    return f"{year}-{month:0>2}-{day:0>2}"


def _date_in_words(text: str) -> str:
    if not (re.search(r"[a-zA-Z]{3}", text) and re.search(r"\d{4}", text)):
        return text
    try:
        # A part that follows the default was not in the text.
        one, other = (date_parser.parse(text, default=datetime(n, n, n), ignoretz=True) for n in (1, 3))
    except (ValueError, OverflowError):
        return text
    given = (one.year == other.year, one.month == other.month, one.day == other.day)
    return one.date().isoformat()[: 10 if given[2] else 7] if given[0] and given[1] else text


def _lists(values: pa.Array, field: FieldConfig) -> pa.Array:
    if not (pa.types.is_list(values.type) or pa.types.is_large_list(values.type)):
        text = _without_missing(values) if field.type == "vector" else _trimmed(values)
        values = _each_distinct(text, lambda own: split_items(own, field), pa.list_(pa.string()))
    rows = np.repeat(np.arange(len(values)), pc.list_value_length(values).fill_null(0).to_numpy())
    items = _vector_items(values.flatten()) if field.type == "vector" else _trimmed(values.flatten())
    lengths = np.bincount(rows[items.is_valid().to_numpy(zero_copy_only=False)], minlength=len(values))
    offsets = np.r_[0, np.cumsum(lengths)].astype(np.int32)
    return pa.ListArray.from_arrays(offsets, items.drop_null(), mask=pa.array(lengths == 0))


def _vector_items(items: pa.Array) -> pa.Array:
    numbers = items.cast(pa.float32())
    if not np.isfinite(numbers.to_numpy(zero_copy_only=False)).all():
        raise ValueError("a vector holds an empty or infinite number. Mend it, or leave the whole vector empty.")
    return numbers


def split_items(text: str, field: FieldConfig) -> list[str]:
    if text.startswith("[") and text.endswith("]"):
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
    if re.search(r"[;|\n]", text):
        return re.split(r"[;|\n]", text)
    items = text.split(",")
    is_one_name = field.type == "names" and len(items) == 2 and any(" " not in item.strip() for item in items)
    return [text] if is_one_name else items


def _python_list(text: str) -> list:
    """As pandas writes one to CSV. A NumPy array has no commas, and Python would join its strings."""
    return ast.literal_eval(_QUOTED_ITEM.sub(r"\1,", text))
