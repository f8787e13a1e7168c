"""Finding the close calls of splitting, as pairs of records that a curator could be asked about.

Each group is split at a ladder of rising cuts. On each rung, every part is paired with its nearest larger part. On the
lowest rung those are the splits that were made, and on the higher ones the splits that were nearly made.
"""

from itertools import pairwise

import numpy as np
import pyarrow as pa
from scipy.special import expit, logit

from groupcheck.compute.arrow import first_of_each
from groupcheck.resolve.splitting import LINK_WEIGHT, as_one_graph, record_fits, scored_groups, split_group, votes_among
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


def doubts_in(rows: pa.Table, cut: float, bolder_cut: float, votes: pa.Table) -> pa.Table:
    """The DOUBTS of these scored groups. Two parts that labels or a verdict speak of are left out."""
    cuts = sorted({cut, bolder_cut, *expit(log_odds(cut) + np.array(_RUNGS[1:])).tolist()})
    (ids, starts, graph), found = as_one_graph(rows), []
    ladder = np.tile(starts[:-1].repeat(np.diff(starts)), (len(cuts) + 1, 1))
    for (first, end), group in zip(pairwise(starts.tolist()), scored_groups(rows, votes), strict=True):
        labelled = group.labels != UNKNOWN
        if not labelled.all() and (group.p_same.min() < cuts[-1] or labelled.any() or len(group.votes)):
            ladder[1:, first:end] += split_group(group._replace(p_correct=0), cuts)
    a, b, p_same, weights = graph.a, graph.b, graph.p_same, np.where(graph.linked, LINK_WEIGHT, 1)
    fit, labelled, count = record_fits(graph), graph.labels != UNKNOWN, len(ids)
    asked = votes_among(ids, votes)[:, :2].T

    for coarser, part in pairwise(ladder):
        sizes, has_label = np.bincount(part, minlength=count), np.bincount(part, labelled, count) > 0
        is_open = (coarser[a] == coarser[b]) & (part[a] != part[b]) & ~(has_label[part[a]] & has_label[part[b]])
        pairs = np.flatnonzero(
            is_open & ~np.isin(_key(part[a], part[b], count), _key(part[asked[0]], part[asked[1]], count))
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
        ends, margin = (a[chosen], b[chosen]), log_odds(mean[nearest]) - log_odds(cut)
        found.append(
            pa.record_batch([*map(ids.take, ends), mean[nearest], margin, *sizes[part[[*ends]]]], schema=DOUBTS)
        )
    return pa.Table.from_batches(found, DOUBTS)


def _key(one: np.ndarray, other: np.ndarray, count: int) -> np.ndarray:
    return np.minimum(one, other) * count + np.maximum(one, other)
