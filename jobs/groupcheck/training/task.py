"""What the training loop needs to know of the task that it trains for."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol, Self

import torch
from torch import Tensor


class Batch(Protocol):
    @property
    def examples(self) -> int: ...

    def pinned(self) -> Self: ...

    def to(self, device: torch.device) -> Self: ...


class Task(Protocol):
    """The steps fall into rounds, such as epochs, each of which ends with a review."""

    steps: int
    steps_a_round: int
    unit: str  # what the log calls its examples
    digest: bytes  # of this rank's data, and of the weights that it starts from
    log_every: int
    saves_each_round: bool

    @property
    def converged(self) -> bool:
        """Whether to stop before the last step. Every rank must give the same answer."""

    def batches(self, done: int) -> Iterator[Callable[[], Batch]]:
        """What makes each batch after step `done`. It must not hang on where an earlier run stopped."""

    def loss(self, output: Any, batch: Any) -> Tensor:
        """This rank's part of the step's loss. The parts of all ranks add up to it."""

    def review(self, number: int, train_loss: float) -> dict[str, float | None]:
        """Returns figures for the log."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...
