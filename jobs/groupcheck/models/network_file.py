"""The model file of a table or sequence network: its config, fitted transform and weights."""

from dataclasses import dataclass
from typing import Any

from groupcheck import tensorfile
from groupcheck.features.transform import Transform
from groupcheck.models.file import FORMAT_VERSION, NETWORK_KIND, WEIGHTS, weights_in, without_secrets
from groupcheck.network_config import NetworkConfig, NetworkTraining


@dataclass(frozen=True, eq=False)
class NetworkFile:
    config: NetworkConfig
    transform: Transform
    weights: tensorfile.Arrays
    metrics: dict[str, Any]

    @property
    def training(self) -> NetworkTraining:
        return self.config.training

    @property
    def data(self) -> dict[str, Any]:
        return self.config.data.model_dump()

    def parts(self) -> tuple[dict[str, Any], tensorfile.Arrays]:
        description = {
            "formatVersion": FORMAT_VERSION,
            "kind": NETWORK_KIND,
            "config": without_secrets(self.config.model_dump()),
            "networkOrder": list(self.config.named),  # which is that of the outputs; the file sorts its keys
            **self.transform.to_json(),
            "decimals": self.transform.decimals,
            "metrics": without_secrets(self.metrics),
        }
        return description, {WEIGHTS + name: array for name, array in self.weights.items()}

    def to_bytes(self) -> bytes:
        return tensorfile.pack(*self.parts())

    @classmethod
    def from_parts(cls, description: dict[str, Any], arrays: tensorfile.Arrays) -> "NetworkFile":
        config = NetworkConfig.model_validate(description["config"])
        if config.networks and (order := description.get("networkOrder")):
            config = config.model_copy(update={"networks": {name: config.networks[name] for name in order}})
        return cls(config, Transform.from_json(config, description), weights_in(arrays), description.get("metrics", {}))
