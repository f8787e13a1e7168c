"""Learning from the data alone what it looks like when two records are one entity.

Pairs in one group whose records have mostly the same neighbours are nearly all true, and look-alikes from two groups
are mostly false. Logistic regressions tell the two apart. Each comparison may count only in its own direction, so that
agreement never speaks against a pair. Otherwise they would learn how the look-alikes were found: by a shared rare word.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from groupcheck.features.compare import DISTANCES

FEWEST_EXAMPLES = 20
_ENOUGH_EXAMPLES = 12_000  # of each class
_RIDGE = 1e-3


class Unit(NamedTuple):
    weights: np.ndarray
    bias: float

    def logits(self, fields: np.ndarray) -> np.ndarray:
        return fields @ self.weights + self.bias


def fit_unit(
    true: np.ndarray, true_weights: np.ndarray, false: np.ndarray, false_weights: np.ndarray, names: list[str]
) -> Unit:
    """Fit on standardised comparisons, with both classes weighing the same. From too few, it learns nothing."""
    fewest = min(len(true), len(false))
    if fewest < FEWEST_EXAMPLES:
        return Unit(np.zeros(len(names)), 0.0)
    true, true_weights, false, false_weights = (
        rows[:: len(rows) // _ENOUGH_EXAMPLES + 1] for rows in (true, true_weights, false, false_weights)
    )
    inputs = np.c_[np.r_[true, false], np.ones(len(true) + len(false))]
    same = np.arange(len(inputs)) < len(true)
    weights = np.r_[true_weights / true_weights.sum(), false_weights / false_weights.sum()] / 2
    ridge = np.r_[np.full(len(names), _RIDGE + 1 / fewest), 0]

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        logits = inputs @ point
        loss = weights @ (np.logaddexp(0, logits) - same * logits) + ridge @ point**2 / 2
        return loss, (weights * (expit(logits) - same)) @ inputs + ridge * point

    bounds = [*map(_direction, names), (None, None)]
    found = minimize(loss_and_gradient, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x
    return Unit(found[:-1], float(found[-1]))


def _direction(name: str) -> tuple[float | None, float | None]:
    measure = name.rpartition(".")[2]
    return (None, None) if measure == "known" else (None, 0) if measure in DISTANCES else (0, None)


def closeness(look_alikes: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Weigh the look-alikes by whether they could pass for a pair inside a group, given the logits of both.

    A false link joins records that agree on whatever the matcher looks at, so only those teach how to split.
    """
    return expit(look_alikes - np.quantile(typical, 0.1)) + 1e-9
