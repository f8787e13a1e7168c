"""The summary of a small input for the drift checks, as spark.data_summary computes it."""

import math
from collections import Counter
from collections.abc import Mapping
from heapq import nsmallest

import pyarrow as pa

from groupcheck.compute.spark.data_summary import BIN_GROWTH, LARGEST_SCORE, LISTS, key_and_quote
from groupcheck.config import Config
from groupcheck.drift.data_summary import (
    COMMON_VALUES,
    EMPTY_FIELD,
    QUOTED_CHARACTERS,
    SKETCH_RECORDS,
    DataSummary,
    FieldSummary,
    Quotes,
    Total,
)
from groupcheck.in_memory.like_spark import as_text, cells_of, xxhash64
from groupcheck.store.schemas import field_column


def summarize(records: pa.Table, links: pa.Table, config: Config) -> tuple[DataSummary, Quotes]:
    """Both tables must have group_id."""
    groups = records["group_id"].to_pylist()
    sizes = Counter(groups)

    def total(counts: Mapping[str, int]) -> Total:
        times_size = sum(count * sizes[group] for group, count in counts.items())
        return Total(sum=sum(counts.values()), squares=sum(own * own for own in counts.values()), timesSize=times_size)

    columns = {name: cells_of(records[field_column(name)]) for name in config.field_types}
    fields: dict[str, FieldSummary] = {}
    quotes: Quotes = {}
    for name, kind in config.field_types.items():
        filled = Counter(group for group, cell in zip(groups, columns[name], strict=True) if cell is not None)
        lists = [cell if kind in LISTS else [as_text(cell)] for cell in columns[name] if cell is not None]
        common = {key_and_quote(hashed, text, kind): count for hashed, text, count in _commonest(lists)}
        fields[name] = {"type": kind, "filled": total(filled), "common": {key: own for (key, _), own in common.items()}}
        quotes[name] = dict(list(common))
    summary: DataSummary = {
        "records": total(sizes),
        "groupedRecords": total({group: size for group, size in sizes.items() if size > 1}),
        "links": None if config.evidence == "groups" else total(Counter(links["group_id"].to_pylist())),
        "linkScores": _score_histogram(links["score"].drop_null().to_pylist()) if config.evidence == "scores" else [],
        "fields": fields,
        "sketch": _sketch(records["record_id"].to_pylist(), list(columns.values())),
    }
    return summary, quotes


def _commonest(lists: list[list[str]]) -> list[tuple[int, str, int]]:
    """The hash, the first spelling and the number of records of each of the commonest items."""
    counts = Counter(item for items in lists for item in set(map(str.lower, items)))
    kept = nsmallest(COMMON_VALUES, ((-count, xxhash64(item), item) for item, count in counts.items() if count > 1))
    spellings: dict[str, list[str]] = {item: [] for *_, item in kept}
    for text in {item for items in lists for item in items}:
        spellings.get(text.lower(), []).append(text[: QUOTED_CHARACTERS + 1])
    return [(hashed, min(spellings[item]), -count) for count, hashed, item in kept]


def _score_histogram(scores: list[float]) -> list[list[float]]:
    def edge(score: float) -> float:
        if abs(score) <= 1:
            return math.floor(100 * score + 1e-9) / 100
        steps = math.log(min(abs(score), LARGEST_SCORE), BIN_GROWTH)
        return round(BIN_GROWTH ** math.floor(steps) if score > 0 else -(BIN_GROWTH ** math.ceil(steps)), 4)

    return sorted(map(list, Counter(map(edge, scores)).items()))


def _sketch(ids: list[str], columns: list[list]) -> dict[str, list[str]]:
    lowest = nsmallest(SKETCH_RECORDS, ((f"{xxhash64(own) % 2**64:016X}", row) for row, own in enumerate(ids)))
    return {
        key: [EMPTY_FIELD if cells[row] is None else f"{xxhash64(cells[row]) % 256:X}" for cells in columns]
        for key, row in lowest
    }
