"""Splitting one group into entities by average linkage on the pair probabilities. NumPy only.

Cutting weak pairs and closing the rest again does worse: one false pair that survives welds the group again. In a
large group only some pairs are compared, so the average is over those, and the cost stays near linear.
"""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from groupcheck.resolve.truth import UNKNOWN

# A group at or above this p_correct is judged correct.
JUDGED_CORRECT = 0.5
NO_SPLITS = 0.0  # the cut that every pair reaches
# A linked pair counts this many times in the mean. A large entity is held together by its links, while its distant
# records are hardly alike, so a plain mean would split it.
LINK_WEIGHT = 3
# The probability of a record and its copy. They start out in one cluster, unless that would bring two labels together.
CERTAIN = 1.0


class ScoredGroup(NamedTuple):
    p_correct: float
    labels: np.ndarray  # for each record, the position of the first one with its label, or UNKNOWN
    a: np.ndarray
    b: np.ndarray
    linked: np.ndarray  # by the matcher
    p_same: np.ndarray


def scored_groups(rows: pa.RecordBatch) -> Iterator[ScoredGroup]:
    lists = (rows[name] for name in ("record_entities", "pair_a", "pair_b", "pair_linked", "p_same"))
    for p_correct, *own in zip(rows["p_correct"].to_pylist(), *lists, strict=True):
        yield ScoredGroup(p_correct, *(each.values.to_numpy(zero_copy_only=False) for each in own))


def split_group(group: ScoredGroup, cuts: Sequence[float]) -> list[np.ndarray]:
    """Split a group at each cut. Gives every record's entity, as the position of that entity's first record.

    Labels outrank the model: records with equal labels share an entity, and those with different labels never do.
    """
    size, labelled = len(group.labels), group.labels != UNKNOWN
    if group.p_correct >= JUDGED_CORRECT and len(np.unique(group.labels[labelled])) < 2:
        return [np.zeros(size, np.int64) for _ in cuts]
    start = _with_copies(group, np.where(labelled, group.labels, np.arange(size)))
    merges = np.array(list(_merges(group, start, min(cuts)))).reshape(-1, 3)
    found = []
    for cut in cuts:
        ends = np.c_[[np.arange(size), start], merges[merges[:, 2] >= cut, :2].T.astype(np.int64)]
        found.append(_first_connected(ends, size))
    return found


def _first_connected(ends: np.ndarray, size: int) -> np.ndarray:
    piece = connected_components(coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(size, size)), False)[1]
    return np.unique(piece, return_index=True)[1][piece]


def _with_copies(group: ScoredGroup, start: np.ndarray) -> np.ndarray:
    if not (certain := group.p_same >= CERTAIN).any():
        return start
    size = len(start)
    joined = _first_connected(np.c_[[np.arange(size), start], [group.a[certain], group.b[certain]]], size)
    labels = np.bincount(joined[np.unique(group.labels[group.labels != UNKNOWN])], minlength=size)
    return np.where(labels[joined] > 1, start, joined)


def _merges(group: ScoredGroup, start: np.ndarray, lowest: float) -> Iterator[tuple[int, int, float]]:
    """Yield each merge of two clusters with their mean probability, from the highest down to `lowest`."""
    # By cluster and neighbour: the weighted sum and the weight of their pairs, in one list that both sides share.
    between: list[dict[int, list[float]]] = [{} for _ in start]
    pairs = start[group.a], start[group.b], group.p_same, np.where(group.linked, LINK_WEIGHT, 1)
    for a, b, p, weight in zip(*(column.tolist() for column in pairs), strict=True):
        if a != b:
            total = between[b][a] = between[a].setdefault(b, [0.0, 0])
            total[0] += p * weight
            total[1] += weight
    queue = [
        (-p / n, a, b) for a, near in enumerate(between) for b, (p, n) in near.items() if a < b and p / n >= lowest
    ]
    heapq.heapify(queue)
    labelled = np.isin(np.arange(len(start)), start[group.labels != UNKNOWN]).tolist()
    while queue:
        priority, a, b = heapq.heappop(queue)
        now = between[a].get(b)
        if now is None or -now[0] / now[1] != priority or (labelled[a] and labelled[b]):
            continue
        yield a, b, -priority
        if len(between[a]) < len(between[b]):
            a, b = b, a
        labelled[a] = labelled[a] or labelled[b]
        del between[a][b], between[b][a]
        for other, (p, n) in between[b].items():
            del between[other][b]
            total = between[other][a] = between[a].setdefault(other, [0.0, 0])
            total[0] += p
            total[1] += n
            if total[0] / total[1] >= lowest:
                heapq.heappush(queue, (-total[0] / total[1], a, other))
        between[b] = {}


def record_fits(group: ScoredGroup) -> np.ndarray:
    """For each record, its mean probability of being the same entity as the others that it was compared with."""
    ends, size = np.r_[group.a, group.b], len(group.labels)
    return np.bincount(ends, np.r_[group.p_same, group.p_same], size) / np.bincount(ends, minlength=size)
