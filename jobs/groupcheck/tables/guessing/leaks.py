"""Columns that give the answer away: a second label, or the cluster id that a matcher left in the records."""

import re
from collections import Counter
from statistics import median
from typing import Any

from groupcheck.tables.cells import text_of
from groupcheck.tables.guessing.peeking import Sample
from groupcheck.tables.whole_numbers import as_whole_number

Pairs = list[tuple[int, int]]  # row numbers in the sample of records
_FEWEST_PAIRS = 20
# A column leaks if this share of matched pairs agree on it. The bar is lower for a name like leuven_id.
_AGREEMENT, _AGREEMENT_OF_AN_ID = 0.95, 0.7
_CHANCE = 0.25  # if two random records agree on a column this often, it is a category and not a leak
_CODE = r"(?!-?\d+\.\d+$)[\w.:/|#~@+-]*\d[\w.:/|#~@+-]*"  # one word with a digit, and not a measurement
_YEAR = r"1[5-9]\d\d|20\d\d"


def matched_pairs(records: Sample, matched: Sample, record_id: str, table: dict[str, str]) -> Pairs:
    """Return pairs of records that the matcher put together.

    For links, these are the higher-scoring half. For groups, each record is paired with the previous one in its group.
    """
    row_of = {text: row for row, text in by_row(records, record_id).items()}
    if "group" in table:
        ids, latest, pairs = by_row(matched, table.get("id", "")), dict[str, str](), []
        for row, group in by_row(matched, table["group"]).items():
            if row in ids and group not in ("-1", "NA"):
                pairs.append((latest.get(group), ids[row]))
                latest[group] = ids[row]
    else:
        sources, targets, scores = (by_row(matched, table.get(key, "")) for key in ("source", "target", "score"))
        strengths = {
            row: float(score) for row, score in scores.items() if re.fullmatch(r"-?\d+(\.\d+)?(e-\d+)?", score)
        }
        least = median(strengths.values()) if strengths else 0
        pairs = [
            (source, targets.get(row, "")) for row, source in sources.items() if strengths.get(row, least) >= least
        ]
    return [(row_of[a], row_of[b]) for a, b in pairs if a in row_of and b in row_of and a != b]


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


def by_row(sample: Sample, name: str) -> dict[int, str]:
    cells: Any = zip(sample.filled_rows.get(name, ()), sample.columns.get(name, ()), strict=False)
    return {row: as_whole_number(text_of(value) or "") for row, value in cells}
