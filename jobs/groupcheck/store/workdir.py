"""The working path: what lies where, and how an output comes to appear whole or not at all."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from groupcheck.errors import InputError
from groupcheck.store import manifests, storage
from groupcheck.store.formats import read_json, to_json
from groupcheck.store.lock import LOCK, lock_for
from groupcheck.store.outputs import (
    ENTITIES,
    GROUPS,
    MANIFEST,
    OUTPUTS,
    PREVIOUS_ENTITIES,
    Output,
)

_SCRATCH = "_scratch-"
_JOURNAL, _JOURNAL_VERSION = "_publish.json", 1


class NamesTables(Protocol):
    """A config, as far as this module needs it."""

    @property
    def tables(self) -> Mapping[str, Any]: ...


class WorkDir:
    def __init__(self, path: str) -> None:
        self.root = storage.absolute(path)
        self._lock = lock_for(self.root)

    def path(self, output: Output | str) -> str:
        return f"{self.root}/{output.name if isinstance(output, Output) else output}"

    def create(self) -> None:
        try:
            storage.make_folder(self.root)
        except OSError as error:
            raise InputError(f"Cannot create the folder {self.root}: {error}. Choose another --workingPath.") from None

    def manifest(self, output: Output) -> dict[str, Any]:
        path = f"{self.path(output)}/{MANIFEST}"
        if not storage.is_file(path):
            raise InputError(f"{self.root} has no {output.name}/. Run {output.step} with this --workingPath first.")
        return read_json(path, output.version, output.upgrades)

    def verify(self, output: Output) -> dict[str, Any]:
        """The manifest, once the folder is known to hold all that it lists and nothing else."""
        manifest = self.manifest(output)
        # Version 1 did not count the rows of entities/, which are those of the groups/ that it came from.
        if output == ENTITIES and manifest["files"] is None and storage.is_file(f"{self.path(GROUPS)}/{MANIFEST}"):
            groups = self.manifest(GROUPS)
            manifest["tableRows"] = groups["tableRows"] if groups["build"] == manifest["build"] else {}
        if problem := manifests.mismatch(self.path(output), manifest):
            raise InputError(f"{self.path(output)} is not whole: {problem}. Restore it, or run {output.step} again.")
        return manifest

    def check_same_build(self, *outputs: Output) -> None:
        """Refuse outputs that are not whole, or that an earlier run left from other input than that of groups/."""
        build = self.verify(GROUPS)["build"]
        for output in outputs:
            if self.verify(output)["build"] != build:
                raise InputError(
                    f"{GROUPS.name}/ and {output.name}/ come from different runs. Run {output.step} again."
                )

    def check_replaceable(self, output: Output) -> None:
        path = self.path(output)
        if storage.exists(path) and not storage.is_file(f"{path}/{MANIFEST}"):
            raise InputError(
                f"{path} was not written by groupcheck, which would replace it. "
                "Move it, or choose another --workingPath."
            )

    def check_inputs_are_safe(self, config: "NamesTables") -> None:
        """Before the first step: no output may take the place of the user's files."""
        for output in (*OUTPUTS, PREVIOUS_ENTITIES):
            self.check_replaceable(output)
            for key, table in config.tables.items():
                if f"{table.path}/".startswith(f"{self.path(output)}/"):
                    raise InputError(
                        f"{key}.path lies in {self.path(output)}, which this run replaces. "
                        "Choose another --workingPath."
                    )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out, and clear up after one that was killed."""
        is_new = not storage.exists(self.root)
        self.create()
        self._lock.acquire()
        try:
            for name in storage.names_in(self.root):
                if name.startswith(_SCRATCH):
                    self._finish_publishing(self.path(name))
                if name.startswith((_SCRATCH, storage.UNFINISHED)):
                    storage.delete(self.path(name))
            yield
        finally:
            if is_new and storage.is_local(self.root) and storage.names_in(self.root) == [LOCK]:
                storage.delete(self.root)  # a mistyped path leaves nothing behind
            self._lock.release()

    @contextmanager
    def scratch(self) -> Iterator[str]:
        """A folder for unfinished work, on the file system of the outputs so that publishing is a rename."""
        self.create()
        folder = self.path(f"{_SCRATCH}{uuid.uuid4().hex[:12]}")
        storage.make_folder(folder)
        try:
            yield folder
        finally:
            if not storage.is_file(f"{folder}/{_JOURNAL}"):
                storage.delete(folder)

    def publish(self, scratch: str, tables: Mapping[Output, dict[str, Any]], files: Sequence[str] = ()) -> None:
        """Move what a step has finished in `scratch` into place: `tables` with their manifests' details, and `files`.

        They belong together. So they are listed in a journal first, from which the next run finishes the moves if
        this one is killed among them.
        """
        for output, details in tables.items():
            self.check_replaceable(output)
            staged = f"{scratch}/{output.name}"
            own = {"formatVersion": output.version, **manifests.contents(staged)}
            storage.write(f"{staged}/{MANIFEST}", to_json(details | own))
        self._lock.check()
        names = [*(output.name for output in tables), *files]
        storage.replace(f"{scratch}/{_JOURNAL}", to_json({"formatVersion": _JOURNAL_VERSION, "names": names}))
        self._finish_publishing(scratch)

    def discard(self, output: Output) -> None:
        if storage.is_file(f"{self.path(output)}/{MANIFEST}"):
            with self.scratch() as folder:
                storage.retire_folder(self.path(output), f"{folder}/{output.name}", MANIFEST)

    def _finish_publishing(self, scratch: str) -> None:
        journal = f"{scratch}/{_JOURNAL}"
        if not storage.is_file(journal):
            return
        for name in read_json(journal, _JOURNAL_VERSION)["names"]:
            staged, target = f"{scratch}/{name}", self.path(name)
            if storage.is_file(staged):
                storage.move(staged, target)
            elif storage.is_file(f"{staged}/{MANIFEST}"):
                if storage.exists(target):
                    storage.retire_folder(target, f"{staged}-replaced", MANIFEST)
                storage.move_folder(staged, target, MANIFEST)
        storage.delete(journal)
