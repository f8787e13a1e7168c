"""Finding the close calls of splitting, as pairs of records that a curator could be asked about.

Each group is split at a ladder of rising cuts. On each rung, every part is paired with its nearest larger part. On the
lowest rung those are the splits that were made, and on the higher ones the splits that were nearly made.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import expit, logit

from groupcheck.compute.arrow import first_of_each, flattened
from groupcheck.resolve.rules import RuledRecords, conflict, pooled_by
from groupcheck.resolve.splitting import (
    LINK_WEIGHT,
    ScoredGroup,
    are_settled,
    as_one_graph,
    record_fits,
    scored_groups,
    split_group,
    stays_whole,
    votes_among,
)
from groupcheck.resolve.truth import UNKNOWN

DOUBTS = pa.schema(
    {
        "source": pa.string(),
        "target": pa.string(),
        "p_same": pa.float64(),
        "margin": pa.float64(),  # how far the two parts are from the cut, in log-odds; positive for together
        "source_size": pa.int64(),  # the records that each of the two stands for
        "target_size": pa.int64(),
    }
)
_RUNGS = (0, 0.4, 0.8, 1.3, 2, 3, 4.5)  # above the cut, in log-odds


def log_odds(probability: np.ndarray | float) -> np.ndarray:
    return logit(np.clip(probability, 1e-4, 1 - 1e-4))


class Ladder(NamedTuple):
    """Scored groups, split at each rung whether or not they stay whole. The records of all groups lie end to end."""

    cuts: list[float]
    parts: np.ndarray  # a row for the groups and then for each cut, with the first record of each record's part
    is_whole: np.ndarray  # for each record, whether its group stays whole

    @classmethod
    def of(cls, rows: pa.Table, cut: float, bolder_cut: float, votes: pa.Table, ruled: RuledRecords = None) -> "Ladder":
        cuts = sorted({cut, bolder_cut, *expit(log_odds(cut) + np.array(_RUNGS[1:])).tolist()})
        starts = flattened(rows["record_ids"])[1]
        parts, is_whole = np.tile(starts[:-1].repeat(np.diff(starts)), (len(cuts) + 1, 1)), np.empty(starts[-1], bool)
        for (first, end), group in zip(pairwise(starts.tolist()), scored_groups(rows, votes, ruled), strict=True):
            is_whole[first:end], labelled = stays_whole(group), group.labels != UNKNOWN
            may_part = group.p_same.min() < cuts[-1] or labelled.any() or len(group.votes)
            if not is_whole[first] or (may_part and not labelled.all()):
                parts[1:, first:end] += split_group(group._replace(p_correct=0), cuts)
        return cls(cuts, parts, is_whole)

    def at(self, cut: float) -> np.ndarray:
        """The parts that splitting leaves at one of the cuts."""
        return np.where(self.is_whole, self.parts[0], self.parts[1 + self.cuts.index(cut)])


def doubts_in(rows: pa.Table, ladder: Ladder, cut: float, votes: pa.Table, ruled: RuledRecords = None) -> pa.Table:
    """The DOUBTS of these scored groups. Two parts that labels or a verdict speak of are left out.

    So are two records that a rule decides on, though other records of their parts may still be asked about.
    """
    (ids, _, graph), found = as_one_graph(rows, ruled), []
    a, b, p_same, weights = graph.a, graph.b, graph.p_same, np.where(graph.linked, LINK_WEIGHT, 1)
    fit, labelled, count = record_fits(graph), graph.labels != UNKNOWN, len(ids)
    asked, is_settled = votes_among(ids, votes)[:, :2].T, are_settled(graph)

    for coarser, part in pairwise(ladder.parts):
        sizes, has_label = np.bincount(part, minlength=count), np.bincount(part, labelled, count) > 0
        is_open = (coarser[a] == coarser[b]) & (part[a] != part[b]) & ~(has_label[part[a]] & has_label[part[b]])
        pairs = np.flatnonzero(
            is_open & ~is_settled & ~np.isin(_key(part[a], part[b], count), _key(part[asked[0]], part[asked[1]], count))
        )
        if not len(pairs):
            continue
        keys, between = np.unique(_key(part[a[pairs]], part[b[pairs]], count), return_inverse=True)
        mean = np.bincount(between, (p_same * weights)[pairs]) / np.bincount(between, weights[pairs])
        # Records that are typical of their parts, and as alike as the parts are. Their answer then holds for the parts.
        typical = fit[a[pairs]] + fit[b[pairs]] - np.abs(p_same[pairs] - mean[between])
        first, second = np.divmod(keys, count)
        smaller = np.where(sizes[first] < sizes[second], first, second)
        nearest = first_of_each(smaller, -mean, 1)
        chosen = pairs[first_of_each(between, -typical, 1)[nearest]]
        ends = a[chosen], b[chosen]
        margin = log_odds(mean[nearest]) - log_odds(np.maximum(cut, _rivals(graph, part, chosen)))
        found.append(
            pa.record_batch([*map(ids.take, ends), mean[nearest], margin, *sizes[part[[*ends]]]], schema=DOUBTS)
        )
    return pa.Table.from_batches(found, DOUBTS)


def _rivals(graph: ScoredGroup, part: np.ndarray, pairs: np.ndarray) -> np.ndarray | float:
    """Where a rule keeps two parts apart, a pair between them must beat the likeliest pair that took its place."""
    if not graph.ruled:
        return 0
    held, inside = pooled_by(part.tolist(), (record.claims for record in graph.ruled)), part[graph.a] == part[graph.b]
    likeliest, a, b = np.zeros(len(part)), graph.a[pairs], graph.b[pairs]
    for end in (graph.a, graph.b):
        np.maximum.at(likeliest, end[inside], graph.p_same[inside])
    is_ruled_out = [bool(conflict(held[one], held[other])) for one, other in zip(part[a], part[b], strict=True)]
    return np.maximum(likeliest[a], likeliest[b]) * is_ruled_out


def _key(one: np.ndarray, other: np.ndarray, count: int) -> np.ndarray:
    return np.minimum(one, other) * count + np.maximum(one, other)
