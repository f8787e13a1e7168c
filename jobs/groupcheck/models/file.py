"""model.safetensors: weights, architecture, fitted feature state and format version. Reading it needs no torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from pydantic import TypeAdapter

from groupcheck.config.architectures import ModelConfig, PretrainedConfig, SelfTaughtConfig
from groupcheck.config.masking import masked
from groupcheck.config.training import Training
from groupcheck.errors import InputError
from groupcheck.features.state import FeatureState
from groupcheck.models.calibration import Calibration
from groupcheck.store import storage, tensorfile
from groupcheck.store.formats import upgraded

FORMAT_VERSION = 2
VERSION_WITH_JOIN = 3  # only a file that holds a join network needs it
_VERSION_OF = {"self-taught": 4, "pretrained": 5}  # likewise
_VERSION_WITH_LABELS_ON_PRETRAINED = 6
WEIGHTS, _JOIN_WEIGHTS = "weights.", "join."
TABULAR_KIND = "network"  # a file without a "kind" holds a group model


class StoredModel(Protocol):
    """The contents of a model file of either kind: a group model, or a table or sequence network."""

    @property
    def weights(self) -> tensorfile.Arrays: ...

    @property
    def metrics(self) -> dict[str, Any]: ...

    def parts(self) -> tuple[dict[str, Any], tensorfile.Arrays]:
        """Return the JSON description and the arrays, as they are stored."""

    def to_bytes(self) -> bytes: ...

    def new_network(self) -> Any:
        """Build a torch module of this model's architecture, with random weights."""


class Join(NamedTuple):
    """A trained join network."""

    weights: tensorfile.Arrays
    cut: float  # a cluster joins its likeliest suitor if the confidence reaches this


@dataclass(frozen=True, eq=False)
class ModelFile:
    """A trained group model, with all that is needed to score and repair groups."""

    architecture: ModelConfig
    training: Training
    features: FeatureState
    weights: tensorfile.Arrays
    calibration: Calibration
    cut: float  # repair keeps two clusters together when their mean pair probability reaches this
    metrics: dict[str, Any]  # as in metrics.json, so that a run that only scores can report them
    data: dict[str, Any] | None = None  # the input tables and fields of its config; older files lack them
    data_summary: dict[str, Any] | None = None  # describes the training data, for drift checks; not in version 1
    join: Join | None = None  # if it was trained with `merge`

    @property
    def is_self_taught(self) -> bool:
        return isinstance(self.architecture, PretrainedConfig | SelfTaughtConfig)

    @property
    def join_kind(self) -> Literal["pretrained", "fine-tuned", "self-taught", "from scratch"]:
        """Which network the join's weights are for. Only earlier releases made the last two."""
        assert self.join
        if "table" in self.join.weights:
            return "fine-tuned" if "own.0.weight" in self.join.weights else "pretrained"
        return "self-taught" if self.is_self_taught else "from scratch"

    @property
    def undoes_splits(self) -> bool:
        """Whether its joins were trained on the parts of one group too."""
        return bool(self.join) and self.join_kind in ("fine-tuned", "from scratch")

    def parts(self) -> tuple[dict[str, Any], tensorfile.Arrays]:
        features, arrays = self.features.parts()
        description: dict[str, Any] = {
            "formatVersion": FORMAT_VERSION,
            "architecture": self.architecture.model_dump(),
            "training": self.training.model_dump(),
            "data": self.data,
            "dataSummary": self.data_summary,
            "features": features,
            "calibration": self.calibration._asdict(),
            "cut": self.cut,
            "metrics": self.metrics,
        }
        if self.join:
            description |= {"formatVersion": VERSION_WITH_JOIN, "joinCut": self.join.cut}
            arrays |= {_JOIN_WEIGHTS + name: array for name, array in self.join.weights.items()}
        if self.is_self_taught:
            description["formatVersion"] = _VERSION_OF[self.architecture.name]
        elif "table" in self.weights or (self.join and "table" in self.join.weights):
            description["formatVersion"] = _VERSION_WITH_LABELS_ON_PRETRAINED
        return without_secrets(description), arrays | {WEIGHTS + name: array for name, array in self.weights.items()}

    def to_bytes(self) -> bytes:
        return tensorfile.pack(*self.parts())

    def new_network(self) -> Any:
        from groupcheck.models.architectures import build_group_network  # torch-geometric is slow to import

        return build_group_network(self.architecture, self.features)

    @classmethod
    def from_parts(cls, description: dict[str, Any], arrays: tensorfile.Arrays) -> "ModelFile":
        return cls(
            TypeAdapter(ModelConfig).validate_python(description["architecture"]),
            Training.model_validate(description["training"]),
            FeatureState.from_parts(description["features"], arrays),
            weights_in(arrays),
            Calibration(**description["calibration"]),
            description["cut"],
            description["metrics"],
            description.get("data"),
            description.get("dataSummary"),
            Join(weights_in(arrays, _JOIN_WEIGHTS), float(description["joinCut"]))
            if "joinCut" in description
            else None,
        )

    @classmethod
    def from_bytes(cls, data: bytes, origin: str) -> "ModelFile":
        with refusing(origin):
            description, arrays = tensorfile.unpack(data)
            description = checked(description, arrays, origin)
            if description.get("kind") == TABULAR_KIND:
                raise InputError(f"{origin} is a table or sequence network. Give a model that scores groups.")
            return cls.from_parts(description, arrays)

    @classmethod
    def load(cls, path: str) -> "ModelFile":
        path = storage.absolute(path)
        return cls.from_bytes(read_model_bytes(path), path)


def checked(description: dict[str, Any], arrays: tensorfile.Arrays, origin: str) -> dict[str, Any]:
    """Upgrade a description to the current format, and refuse a model that holds NaN or infinity.

    The numbers need checking because exports and files of version 1 have no checksum.
    """
    description = upgraded(description, origin, _VERSION_WITH_LABELS_ON_PRETRAINED)
    numbers = (
        {name: description.get(name, 0) for name in ("cut", "joinCut")} | description.get("calibration", {}) | arrays
    )
    for name, value in numbers.items():
        if np.asarray(value).dtype.kind == "f" and not np.isfinite(value).all():
            raise tensorfile.Damaged(f"{name.removeprefix(WEIGHTS)} holds a number that is not finite")
    return description


def read_model_bytes(path: str) -> bytes:
    if not storage.is_file(path):
        raise InputError(f"There is no model file at {path}. Train first, or name one with --model.")
    return storage.read(path)


@contextmanager
def refusing(origin: str) -> Iterator[None]:
    """Turn an error in reading a model into an InputError, which says that `origin` is damaged or is not a model."""
    try:
        yield
    except tensorfile.Damaged as error:
        raise InputError(
            f"{origin} is damaged: {error}. Copy it again from where it was trained, or train again."
        ) from None
    except (ValueError, KeyError, TypeError, AttributeError, EOFError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise InputError(
            f"{origin} is not a groupcheck model: {reason}. Give the model.safetensors of a training run."
        ) from None


def weights_in(arrays: tensorfile.Arrays, prefix: str = WEIGHTS) -> tensorfile.Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def without_secrets(value: Any, key: str = "") -> Any:
    """Mask credentials in the paths of a description, because model files get passed around."""
    if isinstance(value, dict):
        return {name: without_secrets(own, name) for name, own in value.items()}
    return masked("", value) if key in ("path", "startFrom") and isinstance(value, str) else value
