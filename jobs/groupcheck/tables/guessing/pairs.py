"""Which records the matcher put together, as far as the samples show."""

import re
from statistics import median
from typing import Any, NamedTuple

from groupcheck.tables.guessing.peeking import Sample, by_row

# For links and for groups: the config's keys for each column of ids and for its dataset, and the ending of its name.
ENDS = {
    "links": (("source", "sourceDataset", "_l"), ("target", "targetDataset", "_r")),
    "groups": (("id", "dataset", ""),),
}


class Key(NamedTuple):
    dataset: str  # empty if the config names none
    id: str


def keys_by_row(sample: Sample, ids: str | None, dataset: str | None) -> dict[int, Key]:
    datasets = by_row(sample, dataset)
    return {row: Key(datasets.get(row, ""), text) for row, text in by_row(sample, ids).items()}


def ends_by_row(matched: Sample, section: dict[str, Any]) -> dict[str, dict[int, Key]]:
    """The records that each column of ids names, by the ending of that column's name."""
    ends = ENDS["groups" if "group" in section else "links"]
    return {ending: keys_by_row(matched, section.get(ids), section.get(dataset)) for ids, dataset, ending in ends}


def matched_pairs(matched: Sample, section: dict[str, Any]) -> list[tuple[Key, Key]]:
    """Of links, the higher-scoring half. Of groups, each record with the previous one in its group."""
    ends, pairs = ends_by_row(matched, section), list[tuple[Key | None, Key | None]]()
    if "group" in section:
        latest = dict[str, Key]()
        for row, group in by_row(matched, section["group"]).items():
            if row in ends[""] and group not in ("-1", "NA"):
                pairs.append((latest.get(group), ends[""][row]))
                latest[group] = ends[""][row]
    else:
        scores = by_row(matched, section.get("score"))
        strengths = {
            row: float(score) for row, score in scores.items() if re.fullmatch(r"-?\d+(\.\d+)?(e-\d+)?", score)
        }
        least = median(strengths.values()) if strengths else 0
        pairs = [(key, ends["_r"].get(row)) for row, key in ends["_l"].items() if strengths.get(row, least) >= least]
    return [(a, b) for a, b in pairs if a and b and a != b]
