"""The summary of a set of records and links. Its size depends on the number of fields alone, and it holds no text.

It is stored as JSON: in the manifests from groupDataset/ on, and in the model file for the training data.
"""

from collections.abc import Iterable
from typing import NotRequired, TypedDict

COMMON_VALUES = 20  # of each field
QUOTED_CHARACTERS = 80
SKETCH_RECORDS = 256
SCORE_THRESHOLDS = (0.25, 0.5, 0.75)
EMPTY_FIELD = "--"  # in a sketch


class Total(TypedDict):
    """Of something that each group has a number of. The last two give its variance between groups."""

    sum: int
    squares: int
    timesSize: int


class FieldSummary(TypedDict):
    type: str
    filled: Total  # records
    common: dict[str, int]  # how many records hold each of the commonest values or list items, by its hash


class GroupScores(TypedDict):
    groups: int
    below: list[int]  # how many have a p_correct below each of SCORE_THRESHOLDS


class DataSummary(TypedDict):
    records: Total
    groupedRecords: Total  # those in a group of two or more
    links: Total | None  # None for input without links
    linkScores: list[list[float]]  # a histogram: each bin's lower edge and its number of links
    fields: dict[str, FieldSummary]
    # The records with the smallest hashed ids, each with one byte of every field's hash, sorted by field name.
    sketch: dict[str, list[str]]
    groupScores: NotRequired[GroupScores]


# By field and hash, the text of the commonest values. It stays in the working path, out of the model file.
Quotes = dict[str, dict[str, str]]


def count_scores(p_correct: Iterable[float]) -> GroupScores:
    scores = list(p_correct)
    return {"groups": len(scores), "below": [sum(own < limit for own in scores) for limit in SCORE_THRESHOLDS]}


def estimate_turnover(then: DataSummary, now: DataSummary) -> float:
    """The share of the two sets' records that are not in both, by MinHash.

    Ids that are row numbers recur in unrelated sets, so half of a record's fields must be the same too.
    """
    sketches = then["sketch"], now["sketch"]
    lowest = sorted(sketches[0].keys() | sketches[1].keys())[:SKETCH_RECORDS]

    def is_shared(key: str) -> bool:
        if not all(key in sketch for sketch in sketches):
            return False
        before, after = (dict(zip(sorted(own["fields"]), own["sketch"][key], strict=True)) for own in (then, now))
        same = [
            before[name] == after[name]
            for name in before.keys() & after
            if EMPTY_FIELD not in (before[name], after[name])
        ]
        return 2 * sum(same) >= len(same)

    jaccard = sum(map(is_shared, lowest)) / max(len(lowest), 1)
    return (1 - jaccard) / (1 + jaccard)
