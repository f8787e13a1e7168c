"""Hashes of what a record says. They order the records wherever pairs are sampled, so that ids choose nothing."""

import numpy as np
import pyarrow as pa

from groupcheck.compute.arrow import first_of_each
from groupcheck.compute.hashing import hash_rows, mix, numbered
from groupcheck.config.rules import RULE_COLUMN
from groupcheck.features.field import Field
from groupcheck.features.pairs import Graph

_LARGEST = np.finfo(np.float64).max
_MOST_ROUNDS = 64  # enough to order a chain of 60 equal records


def record_hashes(fields: list[Field], count: int) -> np.ndarray:
    hashes = np.zeros(count, np.uint64)
    for field in fields:
        hashes = mix(hashes ^ field.hashes)
    return hashes


def rule_hashes(records: pa.Table) -> np.ndarray:
    """An even hash of each record's values for the rules, or 0 if there are none. They tell equal records apart."""
    hashes = hash_rows(records[name] for name in records.column_names if name.startswith(RULE_COLUMN))
    return np.broadcast_to(hashes << np.uint64(1), len(records))


def hashed_by_values(graph: Graph, fields: list[Field]) -> Graph:
    """Replace the hashes of the ids with hashes of each record's values and of its links.

    Two records get the same hash only if they say the same and are linked alike.
    """
    return graph._replace(hashes=_with_neighbours(record_hashes(fields, len(graph.group)), *_both_ways(graph)))


def value_order(graph: Graph, ties: np.ndarray) -> np.ndarray:
    """Order each group by its hashes, and then by `ties`. Ids decide only among records with the same neighbours.

    Other equals, as in a chain of copies, are told apart by ever more distant records (colour refinement). Where that
    gets no further the group is symmetric, so any one of them may be singled out.
    """
    count, group, (ends, others, scores) = len(graph.group), graph.group, _both_ways(graph)
    colours, neighbours, names = graph.hashes + ties, np.zeros(count, np.uint64), mix(np.arange(count))
    np.add.at(neighbours, ends, names[others])

    def equals(hashes: np.ndarray) -> np.ndarray:
        codes = numbered(hashes ^ names[group])[1]
        return np.bincount(codes)[codes]

    def in_a_group_with(marked: np.ndarray) -> np.ndarray:
        return np.bincount(group[marked], minlength=count)[group] > 0

    for _ in range(_MOST_ROUNDS):
        if (tied := equals(colours)).max() == 1:
            break
        is_open = (equals(colours + neighbours) < tied) & (equals(colours + neighbours + names) < tied)
        if not (is_active := in_a_group_with(is_open)).any():
            break
        kept = is_active[ends]
        ends, others, scores = ends[kept], others[kept], scores[kept]
        colours = np.where(is_active, _with_neighbours(colours, ends, others, scores), colours)
        stuck = np.flatnonzero(is_open & ~in_a_group_with(equals(colours) < tied))
        colours[stuck[first_of_each(group[stuck], colours[stuck], 1)]] += np.uint64(1)
    return np.lexsort((colours, ties, graph.hashes, group))


def _both_ways(graph: Graph) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    scores = mix(np.where(np.isnan(graph.scores), 0, graph.scores.clip(-_LARGEST, _LARGEST) + 0.0).view(np.uint64))
    return np.concatenate(graph.links), np.concatenate(graph.links[::-1]), np.concatenate([scores, scores])


def _with_neighbours(hashes: np.ndarray, ends: np.ndarray, others: np.ndarray, scores: np.ndarray) -> np.ndarray:
    around = np.zeros_like(hashes)
    np.add.at(around, ends, mix(hashes[others] ^ scores))
    return mix(hashes ^ around)
