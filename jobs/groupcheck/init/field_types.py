"""The type that suits a field."""

import re
from statistics import mean
from typing import Any

from groupcheck.config import FieldType
from groupcheck.features.values import MISSING

_DATE = (
    r"\d{4}[-/.]\d\d?([-/.]\d\d?)?([T ].*)?|\d\d?[-/.]\d\d?[-/.]\d{4}( .*)?"
    r"|(\d\d?[ -])?[A-Za-z]{3,9}[ -](\d\d?, )?\d{4}"
)
_NUMBER = r"[-+]?(\d+([.,]\d+|\s\d{3})*|[.,]\d+)([eE][-+]?\d+)?"


def field_type(words: str, values: list[Any]) -> FieldType | None:
    """`words` is the column's name in lower case. None where there is nothing to compare."""
    of_people = re.search(r"name|author|owner|person|member|creator", words)
    lists = [own for own in values if isinstance(own, list)]
    if lists and all(isinstance(item, float) for own in lists for item in own):
        return "vector" if len(set(map(len, lists))) == 1 else "set"
    texts = [text for own in values if (text := str(own).strip()).lower() not in MISSING]
    if not texts or isinstance(values[0], bytes):
        return None

    def share(pattern: str) -> float:
        return mean(bool(re.fullmatch(pattern, text[:1000], re.DOTALL)) for text in texts)

    if share(r"\[[-\d.eE,\s]*\.[-\d.eE,\s]*\]?") == 1:
        return "vector"
    if lists or share(r"\[.*|.*[;|].*") > 0.3:
        return "names" if of_people else "set"
    if share(_DATE) > 0.7 or (re.search(r"date|dob|birth|born", words) and share(rf"{_DATE}|\d{{8}}") > 0.7):
        return "date"
    is_code = re.search(r"zip|post|code|phone|ssn|isbn|mail", words)
    if share(_NUMBER) == 1:
        return "name" if is_code or share(r"0\d+") else "number"
    length = mean(len(text.split()) for text in texts)
    if (of_people or is_code) and length <= 4:
        return "name"
    return "text" if length > 2 else "category" if len(set(texts)) <= len(texts) / 2 else "name"
