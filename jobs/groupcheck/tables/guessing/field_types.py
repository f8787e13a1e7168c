"""Guessing a field's type from its column's name and values."""

import re
from collections import Counter
from statistics import mean
from typing import Any

from groupcheck.config import FieldType
from groupcheck.tables.placeholders import ANY_CASE
from groupcheck.tables.values import MISSING
from groupcheck.tables.whole_numbers import as_whole_number

_DATE = (
    r"\d{4}[-/.]\d\d?([-/.]\d\d?)?([T ].*)?|\d\d?[-/.]\d\d?[-/.]\d{4}( .*)?"
    r"|(\d\d?[ -])?[A-Za-z]{3,9}[ -](\d\d?, )?\d{4}"
)
_NUMBER = r"[-+]?(\d+([.,]\d+|\s\d{3})*|[.,]\d+)([eE][-+]?\d+)?"

# List separators that cannot be part of a name or a title. The parser splits at ; | and commas by default.
_SEPARATOR = re.compile(r"(?<=[\w.)])\s*(\*{1,3}|\|\||;;|::|##?|//|\^\^?|~~?|@@|\$\$?|%%|&&|\+\+|\t|¦|•)\s*(?=[\w(])")
_CODES = r"zip|post|code|phone|ssn|isbn|mail"


def names_a_code(words: str) -> bool:
    return bool(re.search(_CODES, words))


def list_separator(values: list[Any]) -> str | None:
    """Return the unusual separator that the values use as lists, if any.

    At least a fifth of the values must contain it and, unless it is **, the number of times must vary between values.
    """
    found = [_SEPARATOR.findall(value[:1000]) for value in values if isinstance(value, str) and "://" not in value]
    for mark, holders in Counter(mark for marks in found for mark in set(marks)).most_common(1):
        if holders >= len(values) / 5 and (mark == "**" or len({marks.count(mark) for marks in found}) > 1):
            return mark
    return None


def field_type(words: str, values: list[Any]) -> FieldType | None:
    """Guess a column's type, or return None if it has nothing to compare. `words` is its name in lower case."""
    of_people = re.search(r"name|author|owner|person|member|creator", words)
    lists = [value for value in values if isinstance(value, list)]
    if lists and all(isinstance(item, float) for items in lists for item in items):
        return "vector" if len(set(map(len, lists))) == 1 else "set"
    texts = [as_whole_number(str(value).strip()) for value in values]
    texts = [text for text in texts if text.lower() not in MISSING and text.lower() not in ANY_CASE]
    if not texts or isinstance(values[0], bytes):
        return None

    def share(pattern: str) -> float:
        return mean(bool(re.fullmatch(pattern, text[:1000], re.DOTALL)) for text in texts)

    if share(r"\[[-\d.eE,\s]*\.[-\d.eE,\s]*\]?") == 1:
        return "vector"
    if lists or share(r"\[.*|.*[;|].*") > 0.3 or list_separator(values):
        return "names" if of_people else "set"
    if share(_DATE) > 0.7 or (re.search(r"date|dob|birth|born", words) and share(rf"{_DATE}|\d{{8}}|\d{{5}}") > 0.7):
        return "date"
    is_code = names_a_code(words) or re.search(r"(^|_)(id|key)$", words)  # close ids do not mean similar records
    if share(_NUMBER) == 1:  # a number loses its leading zeros, and its digits after the fifteenth
        return "name" if is_code or share(r"0\d+|\d{16,}") else "number"
    length = mean(len(text.split()) for text in texts)
    if (of_people or is_code) and length <= 4:
        return "name"
    return "text" if length > 2 else "category" if len(set(texts)) <= len(texts) / 2 else "name"
