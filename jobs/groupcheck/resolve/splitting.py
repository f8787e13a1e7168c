"""Splitting one group into entities by average linkage on the pair probabilities.

Cutting weak pairs and closing the rest again does worse: one false pair that survives welds the group again. In a
large group only some pairs are compared, so the average is over those, and the cost stays near linear.
"""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from groupcheck.compute.arrow import flattened, rows_of
from groupcheck.resolve.rules import (
    LABEL,
    Claims,
    Linkage,
    Ruled,
    RuledRecords,
    absorb,
    breach,
    broken_among,
    conflict,
    holders_of,
    pooled,
    pooled_by,
)
from groupcheck.resolve.truth import UNKNOWN

# A group at or above this p_correct is judged correct.
JUDGED_CORRECT = 0.5
NO_SPLITS = 0.0  # the cut that every pair reaches
# A linked pair counts this many times in the mean. A large entity is held together by its links, while its distant
# records are hardly alike, so a plain mean would split it.
LINK_WEIGHT = 3
# The probability of a record and its copy. They start out in one cluster, unless labels or rules part them.
CERTAIN = 1.0
_LISTS = ("record_entities", "pair_a", "pair_b", "pair_linked", "p_same")
_NO_VOTES = np.empty((0, 3), np.int64)


class ScoredGroup(NamedTuple):
    p_correct: float
    labels: np.ndarray  # for each record, the position of the first one with its label, or UNKNOWN
    a: np.ndarray
    b: np.ndarray
    linked: np.ndarray  # by the matcher
    p_same: np.ndarray
    votes: np.ndarray = _NO_VOTES  # a row for each verdict: two records, and 1 for same, -1 for different or 0
    ruled: Sequence[Ruled] = ()  # for each record, if there are rules


def votes_among(ids: pa.Array, votes: pa.Table) -> np.ndarray:
    """The votes whose two records are both among `ids`, by their positions there and in ascending order."""
    a, b = np.sort([rows_of(votes[end], ids) for end in ("source", "target")], axis=0)
    return np.unique(np.c_[a, b, votes["vote"].to_numpy()][a >= 0], axis=0)


def as_one_graph(
    rows: pa.Table | pa.RecordBatch, ruled: RuledRecords = None
) -> tuple[pa.Array, np.ndarray, ScoredGroup]:
    """The ids of these scored groups end to end, where each group starts, and all their pairs by places among those."""
    (ids, starts), pair_starts = flattened(rows["record_ids"]), flattened(rows["pair_a"])[1]
    labels, a, b, linked, p_same = (flattened(rows[name])[0].to_numpy(zero_copy_only=False) for name in _LISTS)
    shift = starts[:-1].repeat(np.diff(pair_starts))
    of_records = [ruled[record] for record in ids.to_pylist()] if ruled else ()
    return ids, starts, ScoredGroup(0, labels, a + shift, b + shift, linked, p_same, ruled=of_records)


def scored_groups(
    rows: pa.Table | pa.RecordBatch, votes: pa.Table | None = None, ruled: RuledRecords = None
) -> Iterator[ScoredGroup]:
    by_group = [_NO_VOTES] * len(rows)
    if votes and len(rows):
        ids, starts = flattened(rows["record_ids"])
        found = votes_among(ids, votes)
        group, other = starts.searchsorted(found[:, :2].T, "right") - 1
        found[:, :2] -= starts[group, None]
        by_group = np.split(found[group == other], group[group == other].searchsorted(np.arange(1, len(rows))))
    lists = (_arrays(rows[name]) for name in _LISTS)
    of_records = (
        [[ruled[record] for record in ids] for ids in rows["record_ids"].to_pylist()] if ruled else [()] * len(rows)
    )
    yield from map(ScoredGroup._make, zip(rows["p_correct"].to_pylist(), *lists, by_group, of_records, strict=True))


def _arrays(lists: pa.Array | pa.ChunkedArray) -> Iterator[np.ndarray]:
    items, offsets = flattened(lists)
    items = items.to_numpy(zero_copy_only=False)
    return (items[start:end] for start, end in pairwise(offsets.tolist()))


def stays_whole(group: ScoredGroup) -> bool:
    """Whether the model judges it correct, and no labels, verdicts or rules show otherwise."""
    if group.ruled and breach(pooled(record.claims for record in group.ruled)):
        return False
    labels = group.labels[group.labels != UNKNOWN]
    return bool(group.p_correct >= JUDGED_CORRECT and (labels == labels[:1]).all() and (group.votes[:, 2] >= 0).all())


def split_group(group: ScoredGroup, cuts: Sequence[float]) -> list[np.ndarray]:
    """Split a group at each cut. Gives every record's entity, as the position of that entity's first record.

    Labels outrank the rules, and both the model. Records with equal labels share an entity. So do those with an equal
    identifier, unless they conflict. No two clusters that conflict are merged; see resolve.rules.
    Two clusters also stay apart if most verdicts between them say so. resolve.binding sees to the rest of the verdicts.
    """
    size = len(group.labels)
    if stays_whole(group):
        return [np.zeros(size, np.int64) for _ in cuts]
    claims = _claims(group)
    start = _with_copies(group, claims, _must_linked(group, claims))
    merges = list(_merges(group, claims, start, min(cuts)))
    firsts, above, found = _joined(list(range(size)), enumerate(start.tolist())), np.inf, {}
    for cut in sorted(cuts, reverse=True):
        firsts = _joined(firsts, [(a, b) for a, b, mean in merges if cut <= mean < above])
        found[cut], above = firsts, cut
    return [np.array(found[cut], np.int64) for cut in cuts]


def _joined(firsts: list[int], pairs: Iterable[tuple[int, int]]) -> list[int]:
    """Join the clusters of each pair. `firsts` and the result give, for each record, the first one in its cluster.

    This is union-find in plain Python, since most groups are so small that a call to scipy would take longer.
    """
    parent = firsts.copy()
    for a, b in pairs:
        while a != parent[a]:
            parent[a] = parent[parent[a]]
            a = parent[a]
        while b != parent[b]:
            parent[b] = parent[parent[b]]
            b = parent[b]
        parent[max(a, b)] = min(a, b)
    for record, earlier in enumerate(parent):
        parent[record] = parent[earlier]
    return parent


def _claims(group: ScoredGroup) -> list[Claims]:
    """Those of each record, or none at all if there are neither labels nor rules."""
    if (group.labels == UNKNOWN).all():
        return [record.claims for record in group.ruled]
    claims: list[Claims] = [{} if label == UNKNOWN else {LABEL: {label}} for label in group.labels.tolist()]
    for of_label, record in zip(claims, group.ruled, strict=False):
        of_label.update(record.claims)
    return claims


def _must_linked(group: ScoredGroup, claims: list[Claims]) -> np.ndarray:
    """The clusters that equal labels and identifiers make, each as its first record."""
    start = np.where(group.labels != UNKNOWN, group.labels, np.arange(len(group.labels)))
    identifiers = [set(record.identifiers) for record in group.ruled]
    if not any(identifiers):
        return start
    linkage, likeliest = Linkage(claims), np.argsort(-group.p_same, kind="stable")
    linkage.gather(enumerate(start.tolist()), force=True)
    # Of two records that conflict, an identifier goes to the likelier.
    pairs = zip(group.a[likeliest].tolist(), group.b[likeliest].tolist(), strict=True)
    linkage.gather((a, b) for a, b in pairs if identifiers[a] & identifiers[b])
    linkage.gather(holders_of((at, key) for at, record in enumerate(group.ruled) for key in record.identifiers))
    return np.array(linkage.firsts())


def _with_copies(group: ScoredGroup, claims: list[Claims], start: np.ndarray) -> np.ndarray:
    if not (certain := group.p_same >= CERTAIN).any():
        return start
    size = len(start)
    copies = zip(group.a[certain].tolist(), group.b[certain].tolist(), strict=True)
    joined = _joined(list(range(size)), [*enumerate(start.tolist()), *copies])
    is_broken = np.zeros(size, bool)
    is_broken[broken_among(pooled_by(joined, claims))] = True
    return np.where(is_broken[joined], start, joined)


def _merges(
    group: ScoredGroup, claims: list[Claims], start: np.ndarray, lowest: float
) -> Iterator[tuple[int, int, float]]:
    """Yield each merge of two clusters with their mean probability, from the highest down to `lowest`."""
    # By cluster and neighbour: their pairs' weighted sum, weight and votes, in one list that both sides share.
    between: list[dict[int, list[float]]] = [{} for _ in start]
    pairs = start[group.a], start[group.b], group.p_same, np.where(group.linked, LINK_WEIGHT, 1)
    for a, b, p, weight in zip(*(column.tolist() for column in pairs), strict=True):
        if a != b:
            total = between[b][a] = between[a].setdefault(b, [0.0, 0, 0])
            total[0] += p * weight
            total[1] += weight
    queue = [
        (-p / n, a, b) for a, near in enumerate(between) for b, (p, n, _) in near.items() if a < b and p / n >= lowest
    ]
    heapq.heapify(queue)
    for (a, b), vote in zip(start[group.votes[:, :2]].tolist(), group.votes[:, 2].tolist(), strict=True):
        if a != b:
            total = between[b][a] = between[a].setdefault(b, [0.0, 0, 0])
            total[2] += vote
    held = pooled_by(start.tolist(), claims)
    while queue:
        priority, a, b = heapq.heappop(queue)
        now = between[a].get(b)
        if now is None or -now[0] / now[1] != priority or now[2] < 0 or (held and conflict(held[a], held[b])):
            continue
        yield a, b, -priority
        if len(between[a]) < len(between[b]):
            a, b = b, a
        if held:
            absorb(held[a], held.pop(b))
        del between[a][b], between[b][a]
        for other, (p, n, votes) in between[b].items():
            del between[other][b]
            total = between[other][a] = between[a].setdefault(other, [0.0, 0, 0])
            total[0] += p
            total[1] += n
            total[2] += votes
            if total[1] and total[0] / total[1] >= lowest:
                heapq.heappush(queue, (-total[0] / total[1], a, other))
        between[b] = {}


def are_settled(group: ScoredGroup) -> np.ndarray:
    """For each compared pair, whether a rule decides on its two records."""
    if not group.ruled:
        return np.zeros(len(group.a), bool)
    pairs = zip(group.a.tolist(), group.b.tolist(), strict=True)
    return np.array([bool(group.ruled[a].settles(group.ruled[b])) for a, b in pairs], bool)


def record_fits(group: ScoredGroup) -> np.ndarray:
    """For each record, its mean probability of being the same entity as the others that it was compared with."""
    ends, size = np.concatenate([group.a, group.b]), len(group.labels)
    return np.bincount(ends, np.concatenate([group.p_same] * 2), size) / np.bincount(ends, minlength=size)
