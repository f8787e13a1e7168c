"""Columns that give the answer away: a second label, or the cluster id that a matcher left in the records."""

import re
from collections import Counter
from typing import Any

from groupcheck.tables.guessing.pairs import keys_by_row, matched_pairs
from groupcheck.tables.guessing.peeking import Sample, by_row

Pairs = list[tuple[int, int]]  # row numbers in the sample of records
_FEWEST_PAIRS = 20
# A column leaks if this share of matched pairs agree on it. The bar is lower for a name like leuven_id.
_AGREEMENT, _AGREEMENT_OF_AN_ID = 0.95, 0.7
_CHANCE = 0.25  # if two random records agree on a column this often, it is a category and not a leak
_CODE = r"(?!-?\d+\.\d+$)[\w.:/|#~@+-]*\d[\w.:/|#~@+-]*"  # one word with a digit, and not a measurement
_YEAR = r"1[5-9]\d\d|20\d\d"


def matched_rows(records: Sample, of_records: dict[str, Any], matched: Sample, section: dict[str, Any]) -> Pairs:
    row_of = {key: row for row, key in keys_by_row(records, of_records["id"], of_records.get("dataset")).items()}
    return [(row_of[a], row_of[b]) for a, b in matched_pairs(matched, section) if a in row_of and b in row_of]


def agreement(records: Sample, name: str, pairs: Pairs, is_named_as_an_id: bool) -> float | None:
    """Return the share of matched pairs that agree on a column of codes, if it is high enough to suggest a leak."""
    values = by_row(records, name)
    both = [values[a] == values[b] for a, b in pairs if a in values and b in values]
    are_codes, are_years = (all(re.fullmatch(form, text) for text in values.values()) for form in (_CODE, _YEAR))
    if len(both) < _FEWEST_PAIRS or not (is_named_as_an_id or (are_codes and not are_years)):
        return None
    chance = sum(count * (count - 1) for count in Counter(values.values()).values()) / len(values) ** 2
    share = sum(both) / len(both)
    return share if chance < _CHANCE and share >= (_AGREEMENT_OF_AN_ID if is_named_as_an_id else _AGREEMENT) else None
