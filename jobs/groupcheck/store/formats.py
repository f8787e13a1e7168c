"""Stored formats. Each has a version of its own, and a file of an earlier version is upgraded as it is read."""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any

from groupcheck.errors import InputError
from groupcheck.store import storage

# The version of the features. A model goes on using the version that it was trained with.
FEATURE_VERSION = 6

Stored = dict[str, Any]
# For each old version, a function that turns what it stored into what the next version would have stored.
Upgrades = Mapping[int, Callable[[Stored], Stored]]


def check_version(path: str, found: Any, known: int) -> None:
    """Refuse a version that is not valid, or is newer than `known`. All earlier versions can be read."""
    if type(found) is not int or found < 1:
        raise InputError(f"{path} has no valid format version. It is damaged, or groupcheck did not write it.")
    if found > known:
        raise InputError(
            f"{path} has format version {found}, and this release reads up to {known}. Upgrade groupcheck."
        )


def upgraded(stored: Stored, path: str, version: int, upgrades: Upgrades | None = None) -> Stored:
    """Bring stored JSON into the form of `version`. Its formatVersion still says which version wrote it."""
    check_version(path, stored["formatVersion"], version)
    for older, upgrade in sorted((upgrades or {}).items()):
        if stored["formatVersion"] <= older:
            stored = upgrade(stored)
    return stored


def read_json(path: str, version: int, upgrades: Upgrades | None = None) -> dict[str, Any]:
    try:
        return upgraded(dict(json.loads(storage.read(path))), path, version, upgrades)
    except (ValueError, TypeError, KeyError):
        raise InputError(f"{path} is damaged. Restore it, or run the step that wrote it again.") from None


def to_json(value: Any) -> bytes:
    return (json.dumps(value, indent=2, allow_nan=False) + "\n").encode()


def file_digest(path: str) -> str:
    return hashlib.sha256(storage.read(path)).hexdigest()


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
