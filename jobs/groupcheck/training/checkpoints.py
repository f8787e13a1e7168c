"""Checkpoints of an unfinished training run. Each rank writes its own file, and nothing is pickled."""

import hashlib
import json
from typing import Any

import torch
from torch import Tensor

from groupcheck.console import log
from groupcheck.store import storage, tensorfile
from groupcheck.store.formats import check_version
from groupcheck.training.process_group import Ranks

FORMAT_VERSION = 2  # version 1 differs only in having no checksum
State = dict[str, Any]


def fingerprint(settings: dict[str, Any], own_digest: bytes, ranks: Ranks) -> str:
    """Hash everything that the result of training depends on: the settings, every rank's data and the device type."""
    digests = ranks.gather(torch.tensor(list(own_digest), dtype=torch.uint8)).tolist()
    return hashlib.sha256(json.dumps([settings, digests, ranks.device.type], sort_keys=True).encode()).hexdigest()[:32]


class Checkpoints:
    """Saves and finds one rank's checkpoints.

    A checkpoint is deleted only after every rank has written the next, so a killed run always leaves a complete one.
    """

    def __init__(self, folder: str, fingerprint: str, ranks: Ranks) -> None:
        self._folder, self._fingerprint, self._ranks = folder, fingerprint, ranks
        storage.make_folder(folder)

    def save(self, step: int, state: State) -> None:
        arrays: tensorfile.Arrays = {}
        description = {"formatVersion": FORMAT_VERSION, "key": self._name(step), "state": _to_json(state, arrays)}
        storage.replace(f"{self._folder}/{self._name(step)}", tensorfile.pack(description, arrays))
        self._ranks.wait_for_all()
        self._keep_only(step)

    def latest(self) -> tuple[int, State] | None:
        """Return the last step that every rank saved and this rank's state at that step, or None to start afresh."""
        step = self._ranks.min(max(self._own_steps(), default=0))
        state = self._read(step) if step else None
        if self._ranks.min(state is not None):
            assert state is not None
            return step, state
        if step:
            log.warning(f"warning: the checkpoint of step {step} is damaged, so training starts again")
        elif any(not name.startswith((self._fingerprint, "_")) for name in storage.names_in(self._folder)):
            log.info("not resuming: the checkpoint here is from other data, settings or workers")
        self._keep_only(None)
        return None

    def _read(self, step: int) -> State | None:
        path = f"{self._folder}/{self._name(step)}"
        try:
            description, arrays = tensorfile.unpack(storage.read(path))
        except (FileNotFoundError, ValueError):
            return None
        check_version(path, description["formatVersion"], FORMAT_VERSION)
        return _from_json(description["state"], arrays) if description.get("key") == self._name(step) else None

    def _keep_only(self, kept: int | None) -> None:
        for step in self._own_steps():
            if step != kept:
                storage.delete(f"{self._folder}/{self._name(step)}")

    def _own_steps(self) -> list[int]:
        start = f"{self._fingerprint}-rank{self._ranks.rank}-step"
        steps = (name.removeprefix(start).removesuffix(".safetensors") for name in storage.names_in(self._folder))
        return [int(step) for step in steps if step.isdecimal()]

    def _name(self, step: int) -> str:
        return f"{self._fingerprint}-rank{self._ranks.rank}-step{step}.safetensors"


def _to_json(value: Any, arrays: tensorfile.Arrays) -> Any:
    """Convert state to JSON, moving its tensors into `arrays`.

    A dict becomes a list of its items, which preserves their order and any integer keys.
    """
    if isinstance(value, Tensor):
        arrays[name := str(len(arrays))] = value.detach().cpu().contiguous().numpy()
        return {"tensor": name}
    if isinstance(value, dict):
        return {"items": [[key, _to_json(own, arrays)] for key, own in value.items()]}
    return [_to_json(own, arrays) for own in value] if isinstance(value, list | tuple) else value


def _from_json(value: Any, arrays: tensorfile.Arrays) -> Any:
    if isinstance(value, list):
        return [_from_json(own, arrays) for own in value]
    if not isinstance(value, dict):
        return value
    if "tensor" in value:
        return torch.tensor(arrays[value["tensor"]])
    return {key: _from_json(own, arrays) for key, own in value["items"]}
