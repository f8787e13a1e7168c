"""The summary of a set of records and links, from which drift is measured.

Its size depends only on the number of fields, and it holds none of the records' text. It is stored as JSON in the
manifests from groupDataset/ on and, for the training data, in the model file.
"""

from collections.abc import Iterable
from typing import NotRequired, TypedDict

COMMON_VALUES = 20  # per field
QUOTED_CHARACTERS = 80
SKETCH_RECORDS = 256
SCORE_THRESHOLDS = (0.25, 0.5, 0.75)
EMPTY_FIELD = "--"  # stands in a sketch for the hash of an empty field


class Total(TypedDict):
    """The total over all groups of a per-group count. The other two sums give its variance between groups."""

    sum: int
    squares: int  # the sum of each group's count squared
    timesSize: int  # the sum of each group's count times its number of records


class FieldSummary(TypedDict):
    type: str
    filled: Total  # the records that have a value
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
    # A MinHash sketch: the smallest hashed record ids, each with one byte of every field's hash, in field name order.
    sketch: dict[str, list[str]]
    groupScores: NotRequired[GroupScores]


# The text of the commonest values, by field and then by hash. It is kept in the working path, never in the model file.
Quotes = dict[str, dict[str, str]]


def count_scores(p_correct: Iterable[float]) -> GroupScores:
    scores = list(p_correct)
    return {"groups": len(scores), "below": [sum(own < limit for own in scores) for limit in SCORE_THRESHOLDS]}


def estimate_turnover(then: DataSummary, now: DataSummary) -> float:
    """Estimate, by MinHash, the share of the two sets' records that are not in both.

    Ids that are row numbers recur in unrelated sets, so a record counts as shared only if at least half of the fields
    filled on both sides match too.
    """
    sketches = then["sketch"], now["sketch"]
    lowest = sorted(sketches[0].keys() | sketches[1].keys())[:SKETCH_RECORDS]

    def is_shared(key: str) -> bool:
        if not all(key in sketch for sketch in sketches):
            return False
        before, after = (
            dict(zip(sorted(summary["fields"]), summary["sketch"][key], strict=True)) for summary in (then, now)
        )
        same = [
            before[name] == after[name]
            for name in before.keys() & after
            if EMPTY_FIELD not in (before[name], after[name])
        ]
        return 2 * sum(same) >= len(same)

    jaccard = sum(map(is_shared, lowest)) / max(len(lowest), 1)
    return (1 - jaccard) / (1 + jaccard)
