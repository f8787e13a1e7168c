"""A curator who answers from the true labels, and sometimes slips."""

from collections.abc import Iterator

import numpy as np

from benchmarks.quality.data import LabelledData

ROUNDS = (50, 100, 150, 200)  # the answers in all after each round
FEWER_ROUNDS = (50, 100, 200)
Answers = list[tuple[str, str, str]]  # two records, and the verdict
Curve = Iterator[tuple[int, float]]  # the number of answers, and B-cubed F1


class Curator:
    def __init__(self, data: LabelledData, slips: float) -> None:
        self._labels, self._slips, self._chance = data.truth.set_index("id").label, slips, np.random.default_rng(0)

    def says_same(self, one: str, other: str) -> bool:
        return bool((self._labels[one] == self._labels[other]) != (self._chance.random() < self._slips))

    def verdict(self, one: str, other: str) -> str:
        return "same" if self.says_same(one, other) else "different"
