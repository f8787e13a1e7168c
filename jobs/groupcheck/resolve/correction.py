"""Correcting logits with what people have said: a logistic regression whose prior is the model as it is.

Questions are chosen for being hard, so their share of true pairs says nothing about the data. But they are chosen by
what the model saw, never by their answer. So the chance of "same" given the model's inputs is the same as in a random
sample, and only that is fitted. No class is reweighted, and the prior keeps the rest of the range where it was.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

SLIPS = 0.03  # the share of answers taken to be wrong, which bounds the pull of any single one


def correction(
    logits: np.ndarray, inputs: np.ndarray, same: np.ndarray, weights: np.ndarray, spreads: np.ndarray
) -> np.ndarray:
    """Return the weights of `inputs` to add to the logits. `spreads` are the standard deviations of their priors."""
    signs, scaled = np.where(same, 1, -1), inputs * spreads

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        right = expit(signs * (logits + scaled @ point))
        likelihood = SLIPS + (1 - 2 * SLIPS) * right
        pull = weights * signs * (1 - 2 * SLIPS) * right * (1 - right) / likelihood
        return point @ point / 2 - weights @ np.log(likelihood), point - pull @ scaled

    return minimize(loss_and_gradient, np.zeros(len(spreads)), jac=True, method="L-BFGS-B").x * spreads
