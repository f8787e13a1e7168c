"""What a benchmark reports, and how it takes its times."""

import time
from collections.abc import Callable, Mapping
from statistics import median
from typing import NamedTuple


class Figure(NamedTuple):
    """One result of a benchmark, and the bound that it must meet, if any."""

    name: str
    value: float
    behind: str  # the measurements that the value comes from
    at_least: float | None = None
    at_most: float | None = None

    @property
    def holds(self) -> bool:
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )

    def __str__(self) -> str:
        bounds = [f"{word} {bound:g}" for word, bound in ((">=", self.at_least), ("<=", self.at_most)) if bound]
        verdict = f" ({bounds[0]}: {'holds' if self.holds else 'MISSED'})" if bounds else ""
        return f"{self.name}: {self.value:.3g}{verdict}\n    {self.behind}"


def seconds_of(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def in_turns(measurements: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Return the median of each measurement. They take turns, so that a slow spell of the machine affects all alike."""
    turns = [{name: measure() for name, measure in measurements.items()} for _ in range(rounds)]
    return {name: median(turn[name] for turn in turns) for name in measurements}


def require(condition: object, message: str) -> None:
    if not condition:
        raise SystemExit(f"The results differ: {message}")
