"""model.safetensors: weights, architecture, fitted feature state and format version. Reading it needs no torch."""

from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from groupcheck import storage, tensorfile
from groupcheck.config import ModelConfig, Training
from groupcheck.errors import InputError
from groupcheck.features.state import FeatureState
from groupcheck.models.calibration import Calibration
from groupcheck.workdir import check_version

FORMAT_VERSION = 1
_WEIGHTS = "weights."


@dataclass(frozen=True, eq=False)
class ModelFile:
    architecture: ModelConfig
    training: Training
    features: FeatureState
    weights: tensorfile.Arrays
    calibration: Calibration
    cut: float  # repair keeps two clusters together when their mean pair probability reaches this
    metrics: dict[str, Any]  # as in metrics.json, so that a run that only scores can report them

    def to_bytes(self) -> bytes:
        features, arrays = self.features.parts()
        description: dict[str, Any] = {
            "formatVersion": FORMAT_VERSION,
            "architecture": self.architecture.model_dump(),
            "training": self.training.model_dump(),
            "features": features,
            "calibration": self.calibration._asdict(),
            "cut": self.cut,
            "metrics": self.metrics,
        }
        return tensorfile.pack(description, arrays | {_WEIGHTS + name: array for name, array in self.weights.items()})

    @classmethod
    def from_bytes(cls, data: bytes, origin: str) -> "ModelFile":
        try:
            description, arrays = tensorfile.unpack(data)
            check_version(origin, description["formatVersion"], FORMAT_VERSION)
            return cls(
                TypeAdapter(ModelConfig).validate_python(description["architecture"]),
                Training.model_validate(description["training"]),
                FeatureState.from_parts(description["features"], arrays),
                {name.removeprefix(_WEIGHTS): array for name, array in arrays.items() if name.startswith(_WEIGHTS)},
                Calibration(**description["calibration"]),
                description["cut"],
                description["metrics"],
            )
        except (ValueError, KeyError) as error:
            reason = f"it has no {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"{origin} is not a groupcheck model: {reason}. Give the model.safetensors of a training run."
            ) from None

    @classmethod
    def load(cls, path: str) -> "ModelFile":
        path = storage.absolute(path)
        if not storage.is_file(path):
            raise InputError(f"There is no model file at {path}. Train first, or name one with --model.")
        return cls.from_bytes(storage.read(path), path)
