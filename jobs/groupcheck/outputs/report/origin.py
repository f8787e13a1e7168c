"""When a run was made, and from which input."""

from datetime import UTC, datetime
from typing import Any

from groupcheck.config import Config
from groupcheck.config.masking import masked
from groupcheck.store import storage
from groupcheck.store.outputs import ENTITIES, MANIFEST
from groupcheck.store.workdir import WorkDir


def origin_of(work: WorkDir, config: Config) -> dict[str, Any]:
    if at := work.manifest(ENTITIES).get("at"):
        repaired = datetime.fromisoformat(at)
    else:  # earlier releases did not note it
        ((_, nanoseconds),) = storage.sizes_and_times([f"{work.path(ENTITIES)}/{MANIFEST}"])
        repaired = datetime.fromtimestamp(nanoseconds / 1e9, UTC)
    inputs = {name: masked("", table.shown) for name, table in config.inputs.items()}
    return {"repaired": f"{repaired:%Y-%m-%d %H:%M} UTC", "inputs": inputs}
