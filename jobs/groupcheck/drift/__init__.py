"""Drift: how far a run's data has moved from the model's training data and from the previous run.

Start with `drifted`, below, which picks out of a manifest the measures that moved too far. `data_summary` defines what
is stored about a dataset, `comparison` compares two such summaries, and `sizes` discounts sampling noise.
`training_data` compares a run with a model file. docs/drift.md describes the measures.
"""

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
    """Return the measures that moved by more than `limit`, largest first, from the manifest of entities/."""
    beyond = [entry for entry in manifest.get("drift", ()) if entry["size"] > limit]
    return sorted(beyond, key=lambda entry: -entry["size"])
