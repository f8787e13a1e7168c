"""Held-out figures, computed from fixed-size tallies that ranks can add up.

A figure is None where it is undefined, such as AUC when no group is wrong.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from groupcheck.models.batch import WRONG
from groupcheck.resolve.truth import UNKNOWN

BINS = 2**16
CALIBRATION_BINS = 10
CLUSTER_SUMS = 6
CURVE_POINTS = 200
_LOGIT_RANGE = 32.0


def histogram(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Count the wrong groups (row 0) and the correct ones (row 1) in bins of their logit of being correct."""
    known = labels != UNKNOWN
    bins = ((logits[known].astype(np.float64) / _LOGIT_RANGE + 1) * BINS / 2).clip(0, BINS - 1).astype(np.int64)
    return np.bincount(labels[known] * BINS + bins, minlength=2 * BINS).reshape(2, BINS)


def ranking_figures(counts: np.ndarray) -> dict[str, Any]:
    """Compute the classification figures from a `histogram`. AUC and AP take wrong groups as the positive class."""
    wrong, correct = map(int, counts.sum(axis=1))
    caught, passed = int(counts[0, : BINS // 2].sum()), int(counts[1, BINS // 2 :].sum())
    both = wrong and correct
    return {
        "groups": wrong + correct,
        "wrong": wrong,
        "auc": float(_ranked("roc_auc_score", counts)) if both else None,
        "ap": float(_ranked("average_precision_score", counts)) if both else None,
        "accuracy": _share(caught + passed, wrong + correct),
        "balancedAccuracy": (caught / wrong + passed / correct) / 2 if both else None,
        "wrongPassed": _share(wrong - caught, wrong),
    }


def _ranked(metric: str, counts: np.ndarray) -> Any:
    from sklearn import metrics  # late, as it takes a tenth of a small run that has no labels

    return getattr(metrics, metric)(*_ranking(counts), sample_weight=counts[counts > 0])


def precision_recall(counts: np.ndarray) -> list[dict[str, float]]:
    if not counts[0].any():
        return []
    precision, recall, _ = _ranked("precision_recall_curve", counts)
    shown = np.unique(np.linspace(0, len(recall) - 2, CURVE_POINTS).round().astype(int))[::-1]
    return [{"recall": float(recall[at]), "precision": float(precision[at])} for at in shown]


def _ranking(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    labels, bins = np.nonzero(counts)
    return labels == WRONG, -bins


def calibration_tally(logits: np.ndarray, labels: np.ndarray, visibility: np.ndarray) -> np.ndarray:
    """Tally the groups in ten bins of their predicted chance of being wrong, 1 - p_correct.

    The rows are the number of groups, how many the labels are expected to prove wrong, and how many they do prove
    wrong. A partly labelled group is weighted by its `visibility`: the chance that its labels would reveal it as wrong.
    """
    doubt = expit(-logits)
    bins = np.minimum(doubt * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.int64)
    sums = (visibility, visibility * doubt, labels == WRONG)
    return np.array([np.bincount(bins, weights, CALIBRATION_BINS) for weights in sums], np.float64)


def calibration_error(tally: np.ndarray) -> float | None:
    return _share(np.abs(tally[1] - tally[2]).sum(), tally[0].sum())


def calibration_curve(tally: np.ndarray) -> list[dict[str, float]]:
    return [
        {"groups": groups, "predicted": predicted / groups, "observed": min(observed / groups, 1)}
        for groups, predicted, observed in tally.T.tolist()
        if groups
    ]


def cluster_tally(clusters: np.ndarray, labels: np.ndarray, entity_sizes: np.ndarray) -> np.ndarray:
    """Return the sums that `cluster_figures` needs, over the labelled records of one group."""
    known = labels != UNKNOWN
    clusters, labels, entity_sizes = clusters[known], labels[known], entity_sizes[known]
    _, inverse, counts = np.unique(clusters * len(known) + labels, return_inverse=True, return_counts=True)
    both, sizes = counts[inverse], np.bincount(clusters)[clusters]
    return np.sum([both > 0, both / sizes, both / entity_sizes, both - 1, sizes - 1, entity_sizes - 1], axis=1)


def cluster_figures(tally: np.ndarray) -> dict[str, dict[str, float | None]]:
    records, precision, recall, true_pairs, proposed_pairs, real_pairs = tally[:CLUSTER_SUMS]
    return {
        "bCubed": _with_f1(_share(precision, records), _share(recall, records)),
        "pairwise": _with_f1(_share(true_pairs, proposed_pairs), _share(true_pairs, real_pairs)),
    }


def _with_f1(precision: float | None, recall: float | None) -> dict[str, float | None]:
    f1 = None if precision is None or recall is None else _share(2 * precision * recall, precision + recall) or 0.0
    return {"precision": precision, "recall": recall, "f1": f1}


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
