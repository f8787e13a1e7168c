"""Held-out figures, from a histogram of predictions that ranks can add up and that does not grow with the data."""

from typing import Any

import numpy as np
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor

from groupcheck.features.dataset import UNKNOWN

BINS = 2**16
_LOGIT_RANGE = 32.0


def histogram(logits: Tensor, labels: Tensor) -> Tensor:
    """Counts of wrong groups (row 0) and correct ones (row 1), by their logit of being correct."""
    known = labels != UNKNOWN
    bins = ((logits[known].double() / _LOGIT_RANGE + 1) * BINS / 2).clamp(0, BINS - 1).long()
    return torch.bincount(labels[known] * BINS + bins, minlength=2 * BINS).view(2, BINS)


def figures(counts: np.ndarray) -> dict[str, Any]:
    """AUC and AP are for finding wrong groups. A figure that the groups cannot give is None."""
    wrong, correct = map(int, counts.sum(axis=1))
    labels, bins = np.nonzero(counts)
    ranking = {"y_true": labels == 0, "y_score": -bins, "sample_weight": counts[labels, bins]}
    right = counts[0, : BINS // 2].sum() + counts[1, BINS // 2 :].sum()
    return {
        "groups": wrong + correct,
        "wrong": wrong,
        "auc": float(roc_auc_score(**ranking)) if wrong and correct else None,
        "ap": float(average_precision_score(**ranking)) if wrong and correct else None,
        "accuracy": float(right / (wrong + correct)) if wrong + correct else None,
    }
