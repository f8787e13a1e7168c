"""Turning a network's logit into a probability that means what it says."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit


class Calibration(NamedTuple):
    """Platt scaling."""

    slope: float = 1.0
    intercept: float = 0.0

    def logits(self, raw: np.ndarray) -> np.ndarray:
        return self.slope * raw.astype(np.float64) + self.intercept

    def p_correct(self, raw: np.ndarray) -> np.ndarray:
        return expit(self.logits(raw))
