"""Correcting a self-taught head with what people have said: a logistic regression whose prior is the head as it is.

Questions are chosen for being hard, so their share of true pairs says nothing about the data. But they are chosen by
what the model saw, never by their answer. So the chance of "same" given the model's inputs is the same as in a random
sample, and only that is fitted. No class is reweighted, and the prior keeps the rest of the range where it was.
"""

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit

from groupcheck.models.self_taught import Correctable
from groupcheck.training.self_taught.examples import Known

SLIPS = 0.03  # the share of answers taken to be wrong, which bounds the pull of any single one


def correct(network: Correctable, known: Known) -> None:
    """`known` must hold the inputs of the network's head."""
    spreads, signs = np.array(network.spreads), np.where(known.same, 1, -1)
    inputs, start = known.inputs * spreads, known.inputs @ network.head.detach().numpy()

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        right = expit(signs * (start + inputs @ point))
        likelihood = SLIPS + (1 - 2 * SLIPS) * right
        pull = known.weights * signs * (1 - 2 * SLIPS) * right * (1 - right) / likelihood
        return point @ point / 2 - known.weights @ np.log(likelihood), point - pull @ inputs

    moved = minimize(loss_and_gradient, np.zeros(len(spreads)), jac=True, method="L-BFGS-B").x * spreads
    network.head.data += torch.tensor(moved, dtype=torch.float32)
