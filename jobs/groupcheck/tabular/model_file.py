"""The model file of a table or sequence network: its config, fitted transform and weights."""

from dataclasses import dataclass
from typing import Any

from groupcheck.models.file import FORMAT_VERSION, TABULAR_KIND, WEIGHTS, weights_in, without_secrets
from groupcheck.store import tensorfile
from groupcheck.tabular.config import TabularConfig, TabularTraining
from groupcheck.tabular.transform import Transform


@dataclass(frozen=True, eq=False)
class TabularModelFile:
    config: TabularConfig
    transform: Transform
    weights: tensorfile.Arrays
    metrics: dict[str, Any]

    @property
    def training(self) -> TabularTraining:
        return self.config.training

    def parts(self) -> tuple[dict[str, Any], tensorfile.Arrays]:
        description = {
            "formatVersion": FORMAT_VERSION,
            "kind": TABULAR_KIND,
            "config": without_secrets(self.config.model_dump()),
            "networkOrder": list(self.config.named),  # the order of the outputs, as the file sorts its keys
            **self.transform.to_json(),
            "decimals": self.transform.decimals,
            "metrics": without_secrets(self.metrics),
        }
        return description, {WEIGHTS + name: array for name, array in self.weights.items()}

    def to_bytes(self) -> bytes:
        return tensorfile.pack(*self.parts())

    def new_network(self) -> Any:
        from groupcheck.tabular.stacks import Stacks  # imported late, so that reading the file needs no torch

        return Stacks(self.config, self.transform)

    @classmethod
    def from_parts(cls, description: dict[str, Any], arrays: tensorfile.Arrays) -> "TabularModelFile":
        config = TabularConfig.model_validate(description["config"])
        if config.networks and (order := description.get("networkOrder")):
            config = config.model_copy(update={"networks": {name: config.networks[name] for name in order}})
        return cls(config, Transform.from_json(config, description), weights_in(arrays), description.get("metrics", {}))
