"""95% intervals of the held-out figures, from tallies that ranks can add up. The unit of sampling is the group."""

import math

import numpy as np
from scipy.special import stdtrit

from groupcheck.models.figures import HeldOutFigures, Interval, Z, intervals_from_counts, wilson
from groupcheck.training.groups.metrics import CLUSTER_SUMS

# The length of a group's cluster tally followed by the products of every two of its entries.
CLUSTER_MOMENTS = CLUSTER_SUMS + CLUSTER_SUMS**2
# The positions in a cluster tally of (numerator, denominator), for precision and then for recall.
_RATIOS = {"bCubed": ((1, 0), (2, 0)), "pairwise": ((3, 4), (3, 5))}


def ranking_intervals(counts: np.ndarray, figures: HeldOutFigures) -> dict[str, Interval | None]:
    """Return the intervals of `figures`, which must be the `metrics.ranking_figures` of `counts`."""
    return intervals_from_counts(figures) | {"auc": auc_interval(counts)}


def auc_interval(counts: np.ndarray) -> Interval | None:
    """Return Wilson's interval for the AUC, at the sample size that DeLong's variance implies.

    `counts` is a `metrics.histogram`. DeLong's variance is zero when no group is misranked, and too small when few are.
    So the sample size is capped at the one from Hanley and McNeil's model of the scores, in Newcombe's symmetric form.
    """
    wrong, correct = counts.sum(axis=1).tolist()
    if not (wrong and correct):
        return None
    shares = counts[:, counts.any(axis=0)] / [[wrong], [correct]]
    below = shares.cumsum(axis=1) - shares / 2
    # For a group in each bin: the share of the other class that it is ranked correctly against.
    placements = np.stack([1 - below[1], below[0]])
    auc = float(shares[0] @ placements[0])
    variance = float((shares * (placements - auc) ** 2).sum(axis=1) @ [1 / max(n - 1, 1) for n in (wrong, correct)])
    modelled = wrong * correct / (1 + ((wrong + correct) / 2 - 1) * ((1 - auc) / (2 - auc) + auc / (1 + auc)))
    observed = auc * (1 - auc) / variance if variance > 1e-15 else math.inf
    return wilson(auc, min(modelled, observed))


def with_products(tally: np.ndarray) -> np.ndarray:
    """Extend one group's `metrics.cluster_tally` by its outer product, which the variance between groups needs."""
    return np.concatenate([tally, np.outer(tally, tally).ravel()])


def f1_intervals(moments: np.ndarray) -> dict[str, Interval | None]:
    """Return the intervals of B-cubed and pairwise F1. `moments` is the sum of `with_products` over the groups."""
    if len(moments) < CLUSTER_MOMENTS:
        return dict.fromkeys(_RATIOS)
    sums, products = moments[:CLUSTER_SUMS], moments[CLUSTER_SUMS:].reshape(CLUSTER_SUMS, CLUSTER_SUMS)
    return {measure: _f1_interval(sums, products, ratios) for measure, ratios in _RATIOS.items()}


def _f1_interval(sums: np.ndarray, products: np.ndarray, ratios: tuple[tuple[int, int], ...]) -> Interval | None:
    """Apply the delta method for a cluster sample, and widen the result for kinds of group that the sample missed."""
    if not all(sums[whole] for _, whole in ratios):
        return None
    # Kish's sample size: a few large groups can hold most of the records, and so leave little evidence.
    groups = min(float(sums[whole] ** 2 / products[whole, whole]) for _, whole in ratios)
    precision, recall = (float(sums[part] / sums[whole]) for part, whole in ratios)
    if not precision + recall:
        return wilson(0, groups)
    f1 = 2 * precision * recall / (precision + recall)
    gradient = np.zeros(CLUSTER_SUMS)
    for (part, whole), own, other in zip(ratios, (precision, recall), (recall, precision), strict=True):
        slope = 2 * (other / (precision + recall)) ** 2 / sums[whole]
        gradient[part] += slope
        gradient[whole] -= slope * own
    # The gradient is orthogonal to the sums, so the products need no centring.
    freedom = max(groups - 1, 1)
    error = float(stdtrit(freedom, 0.975)) * math.sqrt(max(gradient @ products @ gradient, 0) * groups / freedom)
    # The sample may have missed a kind of group that makes up this share of the data, with any F1 from 0 to 1.
    unseen = Z**2 / (groups + Z**2)
    return max(f1 - math.hypot(error, unseen * f1), 0.0), min(f1 + math.hypot(error, unseen * (1 - f1)), 1.0)
