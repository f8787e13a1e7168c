"""A working path, as a step uses it. The work is done by the modules beside this one.

`outputs` has the names and versions, `manifests` and `lineage` check what is read, `lock` keeps other runs out, and
`publishing` moves new outputs into place.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from itertools import islice
from typing import Any, Protocol

from groupcheck.errors import InputError, StoreUnavailable
from groupcheck.pipeline import STEPS, WITH_MERGE, outputs_of
from groupcheck.store import lineage, manifests, publishing, storage
from groupcheck.store.access import Access
from groupcheck.store.formats import Stored
from groupcheck.store.lock import LOCK, lock_for
from groupcheck.store.outputs import (
    DATASET,
    GROUPS,
    INPUTS,
    LOOSE,
    MANIFEST,
    NOTES,
    OUTPUTS,
    PENDING_MARK,
    PREVIOUS_ENTITIES,
    TABULAR_DATASET,
    Output,
)


class _Config(Protocol):
    @property
    def inputs(self) -> Mapping[str, Any]: ...


class WorkDir:
    def __init__(self, path: str, inputs: Sequence[str] = ()) -> None:
        """`inputs` are the paths of the user's tables, if the steps to come read those."""
        self.root = storage.absolute(path)
        self.inputs = inputs
        self._lock = lock_for(self.root)

    @cached_property
    def access(self) -> Access:
        """Who may read what is written here: those who may read the input, or else what an earlier step made of it."""
        made = (f"{self.path(output)}/{MANIFEST}" for output in (INPUTS, DATASET, TABULAR_DATASET))
        return Access.of(self.inputs or islice(filter(storage.is_file, made), 1))

    @property
    def is_of_a_dag(self) -> bool:
        return storage.exists(self.path(NOTES))

    @property
    def is_pending(self) -> bool:
        return storage.is_file(self.path(PENDING_MARK))

    def path(self, output: Output | str) -> str:
        return f"{self.root}/{output.name if isinstance(output, Output) else output}"

    def create(self) -> None:
        try:
            storage.make_folder(self.root)
        except OSError as error:
            raise InputError(f"Cannot create the folder {self.root}: {error}. Choose another --workingPath.") from None

    def manifest(self, output: Output) -> Stored:
        return manifests.read(self.root, output)

    def verify(self, output: Output) -> Stored:
        """Check that the folder holds exactly what its manifest lists, and return the manifest."""
        return manifests.verify(self.root, output)

    def check_inputs_of(self, step: str) -> None:
        """Refuse to start a step if anything that it reads is missing, damaged or stale."""
        lineage.check_fresh(self.root, STEPS[step].reads)

    def check_same_build(self, *outputs: Output) -> None:
        """Make the same check for any outputs, along with groups/."""
        lineage.check_fresh(self.root, [output.name for output in (GROUPS, *outputs)])

    def check_replaceable(self, output: Output) -> None:
        if storage.exists(path := self.path(output)) and not storage.is_file(f"{path}/{MANIFEST}"):
            raise InputError(
                f"{path} was not written by groupcheck, which would replace it. "
                "Move it, or choose another --workingPath."
            )

    def check_inputs_are_safe(self, config: _Config) -> None:
        """Check, before the first step, that no output would take the place of the user's files."""
        paths = {key: table.path for key, table in config.inputs.items()}
        paths["verdicts"] = getattr(getattr(config, "verdicts", None), "path", None)
        for output in (*OUTPUTS, PREVIOUS_ENTITIES):
            if output.name in WITH_MERGE and not getattr(config, "merge", None):
                continue
            self.check_replaceable(output)
            for key, path in paths.items():
                if path and storage.lies_in(path, self.path(output)):
                    raise InputError(
                        f"{key}.path lies in {self.path(output)}, which this run replaces. "
                        "Choose another --workingPath."
                    )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out, and clean up after any run that was killed."""
        is_new = not storage.exists(self.root)
        self.create()
        self._lock.acquire()
        try:
            publishing.recover(self.root)
            yield
        finally:
            with suppress(StoreUnavailable):  # which must not hide the run's own error
                for name in (LOCK, *LOOSE):
                    self.access.restrict(self.path(name))
            if is_new and storage.is_local(self.root) and storage.names_in(self.root) == [LOCK]:
                storage.delete(self.root)  # a mistyped path leaves nothing behind
            self._lock.release()

    def scratch(self) -> AbstractContextManager[str]:
        self.create()
        return publishing.scratch_folder(self.root, self.access)

    @staticmethod
    def staged(scratch: str, output: Output | str) -> str:
        """Where to write an output folder, or a path within one, that is to be published from `scratch`."""
        return publishing.staged(scratch, output.name if isinstance(output, Output) else output)

    def publish(
        self,
        scratch: str,
        tables: Mapping[Output, Stored],
        files: Sequence[str] = (),
        step: str | None = None,
        run_id: str | None = None,
    ) -> None:
        """Move finished outputs from `scratch` into place: `tables`, with details for their manifests, and `files`.

        `step` is the step that made them, by default the one that writes the first table. Its run gets a random id,
        which makes everything stale that came from its last run. A step that knows that it has made the same outputs
        again can avoid that by giving the same `run_id`.
        """
        for output in tables:
            if not publishing.is_in_place(scratch, output.name):
                self.check_replaceable(output)
        step = step or next((output.step for output in tables), None)
        made_from = lineage.of_new_run(self.root, step, run_id) if step and step in STEPS else {}
        declared = [name for name in files if step and name in outputs_of(step)]
        moving = publishing.write_manifests(scratch, tables, declared, made_from)
        moving += [name for name in files if name not in declared]
        for name in moving:
            self.access.restrict(f"{scratch}/{name}")
        self._lock.check()
        publishing.move_into_place(self.root, scratch, moving)

    def discard(self, output: Output) -> None:
        publishing.discard(self.root, output.name)
