"""Turning a network's logit into a probability that means what it says."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from groupcheck.errors import InputError


def check_finite_scores(*scores: np.ndarray) -> None:
    """NaN is below no threshold and above none, so repair would act on it without a word."""
    if not all(np.isfinite(own).all() for own in scores):
        raise InputError(
            "The model gives scores that are not finite. Either its file is damaged, so copy it again or train again; "
            "or the input holds numbers far beyond any that it was trained on."
        )


class Calibration(NamedTuple):
    """Platt scaling."""

    slope: float = 1.0
    intercept: float = 0.0

    def logits(self, raw: np.ndarray) -> np.ndarray:
        return self.slope * raw.astype(np.float64) + self.intercept

    def p_correct(self, raw: np.ndarray) -> np.ndarray:
        return expit(self.logits(raw))
