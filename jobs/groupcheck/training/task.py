"""The interface between the training loop and the task that it trains for."""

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
    """Supplies the batches, the loss and the validation for one kind of model.

    Steps are grouped into rounds, such as epochs, and the loop calls `review` after each round.
    """

    steps: int
    steps_a_round: int
    unit: str  # what the log calls its examples
    digest: bytes  # a hash of this rank's data and of the starting weights
    log_every: int
    saves_each_round: bool  # whether to write a checkpoint after every round

    @property
    def converged(self) -> bool:
        """Whether to stop before the last step. Every rank must give the same answer."""

    def batches(self, done: int) -> Iterator[Callable[[], Batch]]:
        """Yield a function that makes the batch of each step after step `done`.

        A step's batch must not depend on where an earlier run stopped.
        """

    def loss(self, output: Any, batch: Any) -> Tensor:
        """Return this rank's part of the step's loss. The parts of all ranks add up to the full loss."""

    def review(self, number: int, train_loss: float) -> dict[str, float | None]:
        """Validate the model after round `number`, and return figures for TensorBoard."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...
