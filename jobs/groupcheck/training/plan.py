"""What every training run has in common before it starts and after it ends. The driver does this, without torch."""

from typing import Protocol, runtime_checkable

from groupcheck.config.training import TrainingSettings
from groupcheck.errors import GroupcheckError
from groupcheck.store import storage
from groupcheck.store.outputs import CHECKPOINTS, MODEL
from groupcheck.store.workdir import WorkDir


@runtime_checkable
class AnyPlan(Protocol):
    """All that a rank needs in order to train one model, as plain data. The driver makes it, for every rank."""

    @property
    def step(self) -> str: ...

    @property
    def training(self) -> TrainingSettings: ...

    @property
    def results(self) -> list[str]:
        """The names of the files that training leaves in the working path."""


def check_engine(settings: TrainingSettings) -> None:
    if settings.engine:
        from groupcheck.training.engine import ENGINES  # only now, because it imports torch

        _ = ENGINES[settings.engine]


def publish_results(staged: str, work: WorkDir, plan: AnyPlan) -> None:
    if not all(storage.is_file(f"{staged}/{name}") for name in plan.results):
        raise GroupcheckError(f"Training ended but left no model in {staged}. Every rank must see the working path.")
    work.publish(staged, {}, plan.results, plan.step)
    if MODEL in plan.results:
        storage.delete(work.path(CHECKPOINTS))
