"""Turns a network's logit into a calibrated probability."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from groupcheck.errors import InputError


def check_finite_scores(*scores: np.ndarray) -> None:
    """Raise if any score is not finite. NaN fails every comparison, so repair would silently act on it."""
    if not all(np.isfinite(own).all() for own in scores):
        raise InputError(
            "The model gives scores that are not finite. Either its file is damaged, so copy it again or train again; "
            "or the input holds numbers far beyond any that it was trained on."
        )


class Calibration(NamedTuple):
    """Platt scaling: a linear map of the raw logit, fitted on the validation groups."""

    slope: float = 1.0
    intercept: float = 0.0

    def logits(self, raw: np.ndarray) -> np.ndarray:
        return self.slope * raw.astype(np.float64) + self.intercept

    def p_correct(self, raw: np.ndarray) -> np.ndarray:
        return expit(self.logits(raw))
