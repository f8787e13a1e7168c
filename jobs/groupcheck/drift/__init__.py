"""How far an audit's data lies from its model's training data and from the run before it."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict

MAX_DRIFT = 0.25


class Drift(TypedDict):
    """An entry of `drift` in the manifest of entities/."""

    measure: str
    against: Literal["training", "previous"]
    size: float  # from 0 to 1, net of sampling noise
    message: str


def drifted(manifest: Mapping[str, Any], limit: float = MAX_DRIFT) -> list[Drift]:
    """What moved by more than `limit`, largest first. `manifest` is that of entities/."""
    beyond = [entry for entry in manifest.get("drift", ()) if entry["size"] > limit]
    return sorted(beyond, key=lambda entry: -entry["size"])
