"""Choosing the fields by which a person would know a record: those that hold many different names."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import regex

from groupcheck.config import FieldType

SAMPLE_SIZE = 5000  # records are enough to choose by
_LENGTH = 80
# Not a code, a path or the name of a file.
_READABLE = regex.compile(r"(?!.*\.\p{Ll}{2,7}$)[^\d_/\\]+", regex.DOTALL)
# How much a field's variety counts. A column may also call itself a name.
_FITNESS: dict[FieldType, float] = {"name": 1, "text": 0.02, "category": 0.01, "names": 0.005, "set": 0.002}
_FITNESS |= {"email": 0.001, "code": 0.001, "phone": 0.001}


def title_fields(rows: Sequence[Sequence[str]], fields: Mapping[str, FieldType]) -> list[int]:
    """Return their positions in `fields`. `rows` are the values of some records, as text."""
    worth, is_one_word = {}, {}
    for position, (name, kind) in enumerate(fields.items()):
        values = [row[position] for row in rows[:SAMPLE_SIZE] if row[position]]
        readable = [value for value in values if _READABLE.fullmatch(value[:_LENGTH])]
        fitness = 1 if kind == "text" and "name" in name.casefold() else _FITNESS.get(kind, 0)
        if fitness and values:
            worth[position] = fitness * (len(set(readable)) + 0.01 * len(set(values))) * len(values)
            is_one_word[position] = fitness == 1 and 2 * sum(" " not in value for value in readable) > len(values)
    best = sorted(worth, key=lambda position: -worth[position])
    if best and is_one_word[best[0]]:  # as a surname is, which needs the first name beside it
        return sorted([position for position in best if is_one_word[position]][:2])
    return best[:1]


def title_of(rows: Iterable[Sequence[str]], positions: Sequence[int], otherwise: str) -> str:
    """The fullest of the common titles of these records: John Smith, even if most of them say J. Smith."""
    titles = Counter(" ".join(filter(None, (row[position] for position in positions))) for row in rows)
    best = max(filter(None, titles), key=lambda own: (titles[own] * min(len(own), 20) ** 2, own), default=otherwise)
    return best if len(best) <= _LENGTH else f"{best[:_LENGTH]}…"
