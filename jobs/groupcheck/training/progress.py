"""The log of a training run, and its figures for TensorBoard."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import fmean

from groupcheck.console import DETAIL, PROGRESS, log, passes_milestone
from groupcheck.training.events import Events
from groupcheck.training.task import Task

LONGEST_SILENCE_SECONDS = 60


@dataclass
class Pace:
    """Measures training speed since it was created."""

    examples: int = 0
    waited: float = 0
    started: float = field(default_factory=time.perf_counter)

    def figures(self) -> tuple[float, float]:
        """Return the examples per second, and the share of the time spent waiting for data."""
        seconds = time.perf_counter() - self.started
        return self.examples / seconds, min(self.waited / seconds, 1)


class Progress:
    """Most step lines are detail. A few count as progress, unless the task `reports_rounds` in lines of its own."""

    def __init__(self, task: Task, events: Events | None, reports_rounds: bool = False) -> None:
        self._task, self._events, self._reports_rounds = task, events, reports_rounds
        self._shown_at = time.monotonic()
        self._losses: list[float] = []
        self._recent, self.overall = Pace(), Pace()

    def start(self, step: int) -> None:
        if self._events:
            self._events.start(step)
        self._recent, self.overall = Pace(), Pace()

    def steps(self, last: int, losses: list[float], examples: int, waited: float) -> None:
        self._losses += losses
        for pace in (self._recent, self.overall):
            pace.examples += examples
            pace.waited += waited
        if last % self._task.log_every == 0:
            loss, (rate, waiting) = fmean(self._losses), self._recent.figures()
            line = f"  step {last}/{self._task.steps}: loss {loss:.4f}, {self._describe(rate, waiting)}"
            log.log(self._level_of(last), line)
            self.reviewed(
                last, {"train/loss": loss, f"train/{self._task.unit}PerSecond": rate, "train/waiting": waiting}
            )
            self._losses, self._recent = [], Pace()

    def reviewed(self, step: int, figures: Mapping[str, float | None]) -> None:
        if self._events:
            self._events.add(step, figures)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the time spent in this block, such as on validation or a checkpoint, out of the measured speed."""
        started = time.perf_counter()
        yield
        for pace in (self._recent, self.overall):
            pace.started += time.perf_counter() - started

    def flush(self) -> None:
        if self._events:
            self._events.flush()

    def finish(self) -> None:
        self.flush()
        if self.overall.examples:
            log.info(f"trained at {self._describe(*self.overall.figures())}")

    def _level_of(self, step: int) -> int:
        is_milestone = passes_milestone(step - self._task.log_every, step, self._task.steps)
        if (is_milestone and not self._reports_rounds) or time.monotonic() - self._shown_at > LONGEST_SILENCE_SECONDS:
            self._shown_at = time.monotonic()
            return PROGRESS
        return DETAIL

    def _describe(self, rate: float, waiting: float) -> str:
        return f"{rate:,.0f} {self._task.unit}/s, {waiting:.0%} of the time waiting for data"
