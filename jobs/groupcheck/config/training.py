"""The `training` section of a config."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from groupcheck.config.sections import Section
from groupcheck.store import storage


class Compression(Section):
    threshold: float = Field(0.001, gt=0)


class TrainingSettings(Section):
    """The keys of `training` that every kind of model has."""

    batch_size: int = Field(32, ge=1)
    workers: int | None = Field(None, ge=1)
    seed: int = Field(12345, ge=0, lt=2**32)
    learning_rate: float | None = Field(None, gt=0)
    compression: Compression | None = None
    mixed_precision: bool = False
    engine: str | None = None
    start_from: str | None = Field(None, min_length=1)
    missing_parameters: Literal["fail", "random"] = "fail"
    buffer_mb: int = Field(512, ge=1)
    prefetch: int = Field(5, ge=1)
    loader_threads: int = Field(1, ge=1)
    checkpoint_seconds: float = Field(300.0, ge=0)
    workers_per_node: int | None = Field(None, ge=1)
    rendezvous_port: int | None = Field(None, ge=1, le=65535)
    network_interface: str | None = Field(None, min_length=1)
    slot_wait_seconds: float = Field(15.0, ge=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.workers and self.workers % (self.workers_per_node or 1):
            raise ValueError(
                f"workers, {self.workers}, counts the ranks on all machines. "
                f"Make it a multiple of workersPerNode, {self.workers_per_node}."
            )
        return self

    def bearing_on_weights(self) -> dict[str, Any]:
        """Return the settings that the trained weights depend on.

        The others only decide where and how fast training runs, so they may change before it resumes.
        """
        keys = {"epochs", "batch_size", "seed", "learning_rate", "compression", "mixed_precision", "buffer_mb"}
        return self.model_dump(include=keys | ({"engine"} if self.engine else set()))

    def located(self, folder: str) -> Self:
        """Return a copy in which a relative `startFrom` is resolved against `folder`."""
        return self.model_copy(update={"start_from": self.start_from and storage.absolute(self.start_from, folder)})


class Training(TrainingSettings):
    epochs: int = Field(20, ge=1)

    @property
    def fixes_epochs(self) -> bool:
        """Whether the config gives `epochs`. If not, the default is only a limit, and large data may stop sooner."""
        return "epochs" in self.model_fields_set
