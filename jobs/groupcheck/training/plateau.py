"""Stopping when more training teaches nothing: a constant learning rate until a plateau, then a short decay.

This is the "warmup-stable-decay" schedule without its warmup. Unlike a cosine, it needs no length at the start.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# At a constant learning rate the figures jump from round to round, so only means of several rounds are compared.
FEWEST_ROUNDS_COMPARED = 2
# The loss goes on creeping down long after the decisions stop improving, so only a clear fall counts.
LEAST_LOSS_GAIN = 0.05  # as a share of the loss
LEAST_AP_GAIN = 0.002
DECAY_SHARE = 0.25  # of the rounds before the decay


class Review(NamedTuple):
    """A round's validation figures."""

    loss: float
    ap: float


def has_levelled(reviews: Sequence[Review]) -> bool:
    """Whether the last quarter of the rounds was hardly better than the quarter before it, by either figure.

    Learning slows as it goes on, so a longer run is given longer to show a gain.
    """
    quarter = len(reviews) // 4
    if quarter < FEWEST_ROUNDS_COMPARED:
        return False
    before, now = (Review(*np.mean(own, axis=0)) for own in (reviews[-2 * quarter : -quarter], reviews[-quarter:]))
    return now.loss >= before.loss * (1 - LEAST_LOSS_GAIN) and now.ap < before.ap + LEAST_AP_GAIN


class Plateau:
    """The length and the learning rate of a run. Both follow from the reviews, which are the same on all ranks."""

    def __init__(self, steps_a_round: int, most_steps: int) -> None:
        self.steps, self.is_reached = most_steps, False
        self._steps_a_round, self._decay_from = steps_a_round, int(most_steps / (1 + DECAY_SHARE))
        self._reviews: list[Review] = []

    def add(self, review: Review) -> None:
        """Take the next round's figures, and bring the end forward if they show a plateau."""
        self._reviews.append(review)
        step = len(self._reviews) * self._steps_a_round
        if step < self._decay_from and has_levelled(self._reviews):
            self.is_reached, self._decay_from = True, step
            self.steps = min(step + round(len(self._reviews) * DECAY_SHARE) * self._steps_a_round, self.steps)

    def rate_share(self, step: int) -> float:
        """The share of the full learning rate to use after `step` steps."""
        return min((self.steps - step) / (self.steps - self._decay_from), 1.0)
