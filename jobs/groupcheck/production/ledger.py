"""A history of numbered folders, of which the highest is in force.

An entry is written in a scratch folder and then renamed to the next number. The rename fails if that number is taken,
so when two writers saw the same history, only one succeeds. Old entries may be pruned while others read.

An object store cannot rename. There a writer takes the number by a conditional write of a claim, which names its staged
files. It then copies those, the manifest last. If it is killed before that, the next writer finishes the copy.
"""

import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from groupcheck.errors import GroupcheckError, InputError
from groupcheck.store import storage
from groupcheck.store.formats import read_json, to_json
from groupcheck.store.outputs import MANIFEST
from groupcheck.store.publishing import copy_as_open
from groupcheck.store.workdir import WorkDir

FORMAT_VERSION = 1
_CLAIM, _STAGED = "_claim.json", "_staged-"


class Overtaken(GroupcheckError):
    """Another writer added an entry first."""


class Entry(NamedTuple):
    number: int
    folder: str
    details: dict[str, Any]


class Ledger:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def entries(self) -> list[Entry]:
        return [entry for number in self._numbers() if (entry := self._entry(number))]

    def head(self) -> Entry | None:
        while numbers := self._numbers():
            if entry := self._entry(numbers[-1]):  # if it is gone, a newer one has just replaced it
                return entry
        return None

    def append(self, after: Entry | None, details: dict[str, Any], files: Sequence[str] = ()) -> Entry:
        """Add an entry with copies of `files`, provided that `after` is still the last one."""
        number = after.number + 1 if after else 1
        own = {"formatVersion": FORMAT_VERSION, "id": uuid.uuid4().hex, "at": now()}
        manifest = to_json(details | own)
        if storage.is_object_store(self.folder):
            staged = f"{_STAGED}{own['id']}"
            _stage(f"{self.folder}/{staged}", files, manifest)
            claim = to_json({"formatVersion": FORMAT_VERSION, "staged": staged})
            if self.head() == after:
                storage.create(f"{self._path(number)}/{_CLAIM}", claim)
                self._finish(number)
            storage.delete(f"{self.folder}/{staged}")
        else:
            with WorkDir(self.folder).scratch() as scratch:
                _stage(f"{scratch}/entry", files, manifest)
                if self.head() == after:
                    self._rename(f"{scratch}/entry", number)
        if (entry := self._entry(number)) and entry.details["id"] == own["id"]:
            return entry
        raise Overtaken(f"Another run has just changed {self.folder}. Try again.")

    def settle(self) -> None:
        """Finish the entry of a writer that was killed after it had claimed the next number."""
        if storage.is_object_store(self.folder):
            self._finish(max(self._numbers(), default=0) + 1)

    def _finish(self, number: int) -> None:
        folder = self._path(number)
        if (claim := read_json_if_there(f"{folder}/{_CLAIM}", FORMAT_VERSION)) is None:
            return
        staged = f"{self.folder}/{claim['staged']}"
        names = storage.names_in(staged)
        if not names and not storage.is_file(f"{folder}/{MANIFEST}"):
            raise _lost(folder)
        try:
            for name in sorted(names, key=lambda name: name == MANIFEST):
                storage.copy(f"{staged}/{name}", f"{folder}/{name}")
        except OSError:
            if not storage.is_file(f"{folder}/{MANIFEST}"):  # or else another writer has just finished it
                raise
        storage.delete(staged)

    def _rename(self, staged: str, number: int) -> None:
        try:
            storage.move(staged, self._path(number))
        except OSError:
            if not storage.exists(self._path(number)):
                raise

    def _numbers(self) -> list[int]:
        numbers = sorted(int(name) for name in storage.names_in(self.folder) if name.isdecimal())
        if storage.is_object_store(self.folder):  # there an entry is copied file by file, manifest last
            return [number for number in numbers if storage.is_file(f"{self._path(number)}/{MANIFEST}")]
        return numbers

    def _path(self, number: int) -> str:
        return f"{self.folder}/{number:06}"

    def _entry(self, number: int) -> Entry | None:
        folder = self._path(number)
        if details := read_json_if_there(f"{folder}/{MANIFEST}", FORMAT_VERSION):
            return Entry(number, folder, details)
        if number in self._numbers() and not storage.is_file(f"{folder}/{MANIFEST}") and storage.exists(folder):
            raise _lost(folder)
        return None


def _lost(folder: str) -> InputError:
    return InputError(f"{folder} has lost its {MANIFEST}. Restore that file, or delete the folder.")


def _stage(folder: str, files: Sequence[str], manifest: bytes) -> None:
    storage.make_folder(folder)
    for file in files:
        copy_as_open(file, f"{folder}/{file.rpartition('/')[2]}")
    storage.write(f"{folder}/{MANIFEST}", manifest)


def read_json_if_there(path: str, version: int) -> dict[str, Any] | None:
    """Read a JSON file. Return None if it is missing, or is pruned just as it is read."""
    try:
        return read_json(path, version) if storage.is_file(path) else None
    except (OSError, InputError):
        if storage.is_file(path):
            raise
        return None


def now() -> str:
    """Return the time as text that sorts chronologically."""
    return datetime.now(UTC).isoformat(timespec="microseconds")
