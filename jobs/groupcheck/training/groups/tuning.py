"""What is settled on the validation groups once the weights are: the calibration, and the cut for repair."""

import numpy as np
import torch
from scipy.optimize import minimize

from groupcheck.models.batch import WRONG
from groupcheck.models.calibration import Calibration
from groupcheck.models.losses import group_losses
from groupcheck.training.groups.held_out import HeldOut
from groupcheck.training.process_group import Ranks

CUTS = tuple(round(0.05 * step, 2) for step in range(2, 19))
# How far the log of the slope and the intercept are expected to stray from 0. A small validation split would
# otherwise add more error than it takes away.
_CALIBRATION_SPREAD = torch.tensor([0.12, 0.2], dtype=torch.float64)
_USUAL_CUT = 0.45
# For the same reason, a cut 0.1 away from the usual one must gain 0.01 x this / sqrt(groups) in B-cubed F1.
_CUT_CAUTION = 3.0


def fit_calibration(validation: HeldOut, ranks: Ranks) -> Calibration:
    """Every rank sees the same sums, and so takes the same steps."""
    logits, wrong, visibility = map(
        torch.tensor, (validation.logits, validation.labels == WRONG, validation.visibility)
    )

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        point = torch.tensor(values, requires_grad=True)
        loss = group_losses(point[0].exp() * logits.double() + point[1], wrong, visibility).sum()
        loss = loss + (point / _CALIBRATION_SPREAD).square().sum() / (2 * ranks.count)
        total = ranks.total(torch.cat([loss[None], *torch.autograd.grad(loss, point)]).detach().numpy())
        return total[0], total[1:]

    log_slope, intercept = minimize(loss_and_gradient, np.zeros(2), jac=True, method="L-BFGS-B").x
    return Calibration(float(np.exp(log_slope)), float(intercept))


def effective_groups(labelled: np.ndarray, ranks: Ranks) -> float:
    """Kish's sample size. B-cubed weighs a group by its records, so a few large ones leave little evidence."""
    total, squares = ranks.total(np.array([labelled.sum(), np.square(labelled, dtype=np.float64).sum()]))
    return total**2 / max(squares, 1)


def choose_cut(f1_by_cut: dict[float, float | None], groups: float) -> float:
    def merit(cut: float) -> float:
        return (f1_by_cut[cut] or 0) - _CUT_CAUTION * (cut - _USUAL_CUT) ** 2 / np.sqrt(max(groups, 1))

    return max(f1_by_cut, key=merit)
