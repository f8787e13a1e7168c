"""The training loop. Every rank runs it in step with the others."""

import math
import time
from collections.abc import Callable
from functools import partial
from statistics import fmean

import torch
from torch import Tensor

from groupcheck.config import Training
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.training.checkpoints import Checkpoints
from groupcheck.training.course import Batch, Course
from groupcheck.training.engine import Engine
from groupcheck.training.prefetch import Prefetcher
from groupcheck.training.progress import LOG_EVERY_STEPS, Progress


class Trainer:
    def __init__(
        self, engine: Engine, course: Course, settings: Training, checkpoints: Checkpoints, progress: Progress
    ) -> None:
        self.engine, self.course, self.settings, self.ranks = engine, course, settings, engine.ranks
        self.checkpoints, self.progress = checkpoints, progress
        self.step = 0
        self._round_losses: list[float] = []
        self._saved_at = time.monotonic()

    def fit(self) -> None:
        self._resume()
        self.progress.start(self.step)
        jobs = self.course.batches(self.step)
        if self.ranks.device.type == "cuda":
            jobs = (partial(self._pinned, job) for job in jobs)
        # Reading a loss makes a GPU wait, and adding it up makes the ranks wait. So both are done every few steps.
        losses, examples = [], 0
        self.engine.network.train()
        with Prefetcher(jobs, self.settings.prefetch, self.settings.loader_threads) as queue:
            for batch in queue:
                losses.append(self.engine.step(batch.to(self.ranks.device), self.course))
                examples += batch.examples
                self.step += 1
                if self._round_is_over or self.step % LOG_EVERY_STEPS == 0:
                    self._take_stock(losses, examples, queue.waited_seconds)
                    losses, examples, queue.waited_seconds = [], 0, 0.0
        self.progress.finish()

    @property
    def _round_is_over(self) -> bool:
        return self.step % self.course.steps_a_round == 0

    def _take_stock(self, own_losses: list[Tensor], own_examples: int, own_wait: float) -> None:
        overdue = time.monotonic() - self._saved_at >= self.settings.checkpoint_seconds
        own = torch.tensor([*torch.stack(own_losses).tolist(), own_examples, own_wait, overdue], dtype=torch.float64)
        *losses, examples, wait, any_overdue = self.ranks.sum(own).tolist()
        for step, loss in enumerate(losses, self.step - len(losses) + 1):
            check_finite(loss, f"the loss at step {step}")
        self._round_losses += losses
        self.progress.steps(self.step, losses, int(examples), wait / self.ranks.count)
        with self.progress.paused():
            if self._round_is_over:
                self.engine.network.eval()
                figures = self.course.review(self.step // self.course.steps_a_round, fmean(self._round_losses))
                self.engine.network.train()
                self.progress.reviewed(self.step, figures)
                self._round_losses = []
            if self._round_is_over or any_overdue:
                self._save()

    def _save(self) -> None:
        self.progress.flush()
        state = {"engine": self.engine.state_dict(), "course": self.course.state_dict()}
        self.checkpoints.save(self.step, state | {"roundLosses": torch.tensor(self._round_losses, dtype=torch.float64)})
        self._saved_at = time.monotonic()

    def _resume(self) -> None:
        if found := self.checkpoints.latest():
            self.step, state = found
            self.engine.load_state_dict(state["engine"])
            self.course.load_state_dict(state["course"])
            self._round_losses = state["roundLosses"].tolist()
            log.info(f"resuming from the checkpoint of step {self.step}/{self.course.steps}")

    def _pinned(self, job: Callable[[], Batch]) -> Batch:
        with torch.cuda.device(self.ranks.device):  # a new thread would start on GPU 0
            return job().pinned()


def check_finite(loss: float, name: str) -> float:
    if not math.isfinite(loss):
        shown = "NaN" if math.isnan(loss) else "infinite"
        raise InputError(f"Training diverged: {name} is {shown}. Lower training.learningRate.")
    return loss
