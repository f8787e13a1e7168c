"""The log of a training run."""

import time
from statistics import fmean
from typing import Any

from groupcheck.console import log

LOG_EVERY_STEPS = 10


class Progress:
    def __init__(self, epochs: int, steps_an_epoch: int) -> None:
        self._epochs = epochs
        self._total_steps = epochs * steps_an_epoch
        self._steps = 0
        self._start_window()

    def _start_window(self) -> None:
        self._losses: list[float] = []
        self._groups = 0
        self._started = time.perf_counter()

    def step(self, loss: float, groups: int) -> None:
        self._steps += 1
        self._losses.append(loss)
        self._groups += groups
        if self._steps % LOG_EVERY_STEPS == 0:
            rate = self._groups / (time.perf_counter() - self._started)
            log.info(f"  step {self._steps}/{self._total_steps}: loss {fmean(self._losses):.4f}, {rate:,.0f} groups/s")
            self._start_window()

    def epoch(self, epoch: int, train_loss: float, validation: dict[str, Any]) -> None:
        line = f"epoch {epoch}/{self._epochs}: loss {train_loss:.4f}"
        if validation["loss"] is not None:
            line += f", validation loss {validation['loss']:.4f}"
        if validation["auc"] is not None:
            line += f", validation AUC {validation['auc']:.3f}"
        log.info(line)
