"""The training loop. Every rank runs it in step with the others."""

import math
import time
from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from groupcheck.config.training import TrainingSettings
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.store.outputs import CHECKPOINTS, TENSORBOARD
from groupcheck.store.workdir import WorkDir
from groupcheck.training.checkpoints import Checkpoints, fingerprint
from groupcheck.training.engine import Engine
from groupcheck.training.events import Events
from groupcheck.training.prefetch import Prefetcher
from groupcheck.training.progress import Progress
from groupcheck.training.task import Batch, Task

_SYNC_EVERY_STEPS = 10


class Trainer:
    """Trains a task with an engine, writes checkpoints, and resumes from the latest one that matches."""

    def __init__(
        self, engine: Engine, task: Task, settings: TrainingSettings, checkpoints: Checkpoints, progress: Progress
    ) -> None:
        self.engine, self.task, self.settings, self.ranks = engine, task, settings, engine.ranks
        self.checkpoints, self.progress = checkpoints, progress
        self.step = 0
        self._round_losses: list[float] = []
        self._saved_at = time.monotonic()

    @classmethod
    def create(
        cls,
        engine: Engine,
        task: Task,
        work: WorkDir,
        name: str,
        model: dict[str, Any],
        checkpoints: str = CHECKPOINTS,
        reports_rounds: bool = False,
    ) -> "Trainer":
        """Create a trainer that keeps its checkpoints and TensorBoard events in the working path.

        `model` must be the network's complete config, because it goes into the fingerprint that decides whether to
        resume.
        """
        settings, ranks = engine.settings, engine.ranks
        key = fingerprint({"model": model, **settings.bearing_on_weights()}, task.digest, ranks)
        for folder in (CHECKPOINTS, TENSORBOARD) if ranks.rank == 0 else ():
            work.access.make_folder(work.path(folder))
        events = Events(f"{work.path(TENSORBOARD)}/{name}-{key[:8]}") if ranks.rank == 0 else None
        progress = Progress(task, events, reports_rounds)
        return cls(engine, task, settings, Checkpoints(work.path(checkpoints), key, ranks), progress)

    def fit(self) -> None:
        self._resume()
        self.progress.start(self.step)
        jobs = self.task.batches(self.task.steps if self.task.converged else self.step)
        if self.ranks.device.type == "cuda":
            jobs = (partial(self._pinned, job) for job in jobs)
        # Reading a loss synchronises the GPU, and summing it synchronises the ranks, so do both only every few steps.
        losses, examples = [], 0
        self.engine.network.train()
        with Prefetcher(jobs, self.settings.prefetch, self.settings.loader_threads) as queue:
            for batch in queue:
                losses.append(self.engine.step(batch.to(self.ranks.device), self.task))
                examples += batch.examples if self.engine.divides_data or self.ranks.rank == 0 else 0
                self.step += 1
                if self._round_is_over or not all(
                    self.step % each for each in (_SYNC_EVERY_STEPS, self.task.log_every)
                ):
                    self._synchronize(losses, examples, queue.waited_seconds)
                    losses, examples, queue.waited_seconds = [], 0, 0.0
                    if self.task.converged:
                        break
        self.progress.finish()

    def traffic(self) -> dict[str, int]:
        """Return the bytes of gradients that all ranks sent, and the bytes that dense all-reduce would have sent."""
        sent = int(self.ranks.sum(torch.tensor(self.engine.sharing.bytes_sent)))
        dense = self.engine.sharing.dense_bytes_a_step * self.step * self.ranks.count
        if sent:
            log.debug(
                f"the ranks sent {sent:,} bytes of gradients" + f"; dense all-reduce takes {dense:,}" * (sent != dense)
            )
        return {"sent": sent, "dense": dense}

    @property
    def _round_is_over(self) -> bool:
        return self.step % self.task.steps_a_round == 0 or self.step == self.task.steps

    def _synchronize(self, own_losses: list[Tensor], own_examples: int, own_wait: float) -> None:
        """Sum the recent losses over all ranks and log them. Then validate and save a checkpoint, if either is due."""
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
                figures = self.task.review(-(-self.step // self.task.steps_a_round), fmean(self._round_losses))
                self.engine.network.train()
                self.progress.reviewed(self.step, figures)
                self._round_losses = []
            if any_overdue or (self._round_is_over and self.task.saves_each_round):
                self._save()

    def _save(self) -> None:
        self.progress.flush()
        # The task's state is stored under "course". Existing checkpoints use that key, so it must not change.
        state = {"engine": self.engine.state_dict(), "course": self.task.state_dict()}
        self.checkpoints.save(self.step, state | {"roundLosses": torch.tensor(self._round_losses, dtype=torch.float64)})
        self._saved_at = time.monotonic()

    def _resume(self) -> None:
        if found := self.checkpoints.latest():
            self.step, state = found
            self.engine.load_state_dict(state["engine"])
            self.task.load_state_dict(state["course"])
            self._round_losses = state["roundLosses"].tolist()
            log.info(f"resuming from the checkpoint of step {self.step}/{self.task.steps}")

    def _pinned(self, job: Callable[[], Batch]) -> Batch:
        with torch.cuda.device(self.ranks.device):  # a new thread would start on GPU 0
            return job().pinned()


def check_finite(loss: float, name: str) -> float:
    if not math.isfinite(loss):
        shown = "NaN" if math.isnan(loss) else "infinite"
        raise InputError(f"Training diverged: {name} is {shown}. Lower training.learningRate.")
    return loss
