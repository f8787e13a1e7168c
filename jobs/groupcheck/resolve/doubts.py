"""Finding the close calls of splitting, as pairs of records that a curator could be asked about.

Each group is split at a ladder of rising cuts. On each rung, every part is paired with its nearest larger part. On the
lowest rung those are the splits that were made, and on the higher ones the splits that were nearly made.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
from scipy.special import expit, logit

from groupcheck.features.pairs import first_of_each
from groupcheck.resolve.splitting import LINK_WEIGHT, record_fits, scored_groups, split_group, votes_among
from groupcheck.resolve.truth import UNKNOWN, with_record_truth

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


def doubts_in(rows: pa.RecordBatch, cut: float, bolder_cut: float, votes: pa.Table) -> Iterator[pa.RecordBatch]:
    """Yield the DOUBTS of these scored groups. Two parts that labels or a verdict speak of are left out."""
    cuts = sorted({cut, bolder_cut, *expit(log_odds(cut) + np.array(_RUNGS[1:])).tolist()})
    ladders, columns, start = [], [], 0
    for group in scored_groups(with_record_truth(rows), votes):
        size, labelled = len(group.labels), group.labels != UNKNOWN
        if not labelled.all() and (group.p_same.min() < cuts[-1] or labelled.any() or len(group.votes)):
            ladders.append(
                start + np.array([np.zeros(size, np.int64), *split_group(group._replace(p_correct=0), cuts)])
            )
        else:
            ladders.append(np.full((len(cuts) + 1, size), start))
        weights = np.where(group.linked, LINK_WEIGHT, 1)
        columns.append((start + group.a, start + group.b, group.p_same, weights, record_fits(group), labelled))
        start += size
    if not ladders:
        return
    ids, ladder = rows["record_ids"].flatten(), np.concatenate(ladders, axis=1)
    a, b, p_same, weights, fit, labelled = map(np.concatenate, zip(*columns, strict=True))
    asked = votes_among(ids, votes)[:, :2].T

    for coarser, part in pairwise(ladder):
        sizes, has_label = np.bincount(part, minlength=start), np.bincount(part, labelled, start) > 0
        is_open = (coarser[a] == coarser[b]) & (part[a] != part[b]) & ~(has_label[part[a]] & has_label[part[b]])
        pairs = np.flatnonzero(
            is_open & ~np.isin(_key(part[a], part[b], start), _key(part[asked[0]], part[asked[1]], start))
        )
        if not len(pairs):
            continue
        keys, between = np.unique(_key(part[a[pairs]], part[b[pairs]], start), return_inverse=True)
        mean = np.bincount(between, (p_same * weights)[pairs]) / np.bincount(between, weights[pairs])
        # Records that are typical of their parts, and as alike as the parts are. Their answer then holds for the parts.
        typical = fit[a[pairs]] + fit[b[pairs]] - np.abs(p_same[pairs] - mean[between])
        first, second = np.divmod(keys, start)
        smaller = np.where(sizes[first] < sizes[second], first, second)
        nearest = first_of_each(smaller, -mean, 1)
        chosen = pairs[first_of_each(between, -typical, 1)[nearest]]
        ends, margin = (a[chosen], b[chosen]), log_odds(mean[nearest]) - log_odds(cut)
        yield pa.record_batch([*map(ids.take, ends), mean[nearest], margin, *sizes[part[[*ends]]]], schema=DOUBTS)


def _key(one: np.ndarray, other: np.ndarray, count: int) -> np.ndarray:
    return np.minimum(one, other) * count + np.maximum(one, other)
