"""What is tuned on the validation groups after the weights are final: the calibration, and the cut for repair."""

import numpy as np
import torch
from scipy.optimize import minimize

from groupcheck.models.batch import WRONG
from groupcheck.models.calibration import Calibration
from groupcheck.models.losses import group_losses
from groupcheck.resolve.splitting import NO_SPLITS
from groupcheck.training.groups.held_out import HeldOut
from groupcheck.training.process_group import Ranks

CUTS = (NO_SPLITS, *(round(0.05 * step, 2) for step in range(2, 19)))
# The standard deviations of a prior around 0, for the log of the slope and for the intercept. Without it, calibrating
# on a small validation split would add more error than it removes.
_CALIBRATION_SPREAD = torch.tensor([0.12, 0.2], dtype=torch.float64)
USUAL_CUT = 0.45
# Likewise, to be chosen, a cut 0.1 away from USUAL_CUT must gain 0.01 x this / sqrt(groups) in B-cubed F1.
_CUT_CAUTION = 3.0
# Changing nothing does no harm, so it needs only as much evidence as a cut this far from the usual one.
_OFF_DISTANCE = 0.15


def fit_calibration(validation: HeldOut, ranks: Ranks) -> Calibration:
    """Fit Platt scaling. Every rank sees the same summed loss and gradient, so all reach the same result."""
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
    """Return Kish's effective sample size, given the number of labelled records in each group.

    B-cubed weighs a group by its records, so a few large groups give little evidence.
    """
    total, squares = ranks.total(np.array([labelled.sum(), np.square(labelled, dtype=np.float64).sum()]))
    return total**2 / max(squares, 1)


def choose_cut(f1_by_cut: dict[float, float | None], groups: float) -> float:
    """Choose the cut with the best F1, after a penalty for straying from the usual cut that shrinks with `groups`."""
    figures = {cut: f1 or 0 for cut, f1 in f1_by_cut.items()}
    return best_near(USUAL_CUT, NO_SPLITS, figures, _CUT_CAUTION, groups)


def best_near(usual: float, off: float, figure_by_cut: dict[float, float], caution: float, sample_size: float) -> float:
    """The cut with the highest figure, less `caution` x its squared distance from `usual` / sqrt(`sample_size`).

    `off` is the cut that changes nothing.
    """

    def merit(cut: float) -> float:
        distance = _OFF_DISTANCE if cut == off else cut - usual
        return figure_by_cut[cut] - caution * distance**2 / np.sqrt(max(sample_size, 1))

    return max(figure_by_cut, key=merit)
