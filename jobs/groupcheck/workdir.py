"""The working path: what lies where, and how an output comes to appear whole or not at all."""

import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from groupcheck import storage
from groupcheck.config import Config
from groupcheck.errors import InputError
from groupcheck.lock import LOCK, lock_for

# Spark, pandas and pyarrow pass over names that start with an underscore when they read a table.
MANIFEST = "_groupcheck.json"
MODEL = "model.safetensors"
METRICS, METRICS_VERSION = "metrics.json", 1
TEST_METRICS = "testMetrics.json"
EVALUATION, EVALUATION_VERSION = "evaluation.json", 1
REPORT = "report.html"
CHECKPOINTS = "_checkpoints"
TENSORBOARD = "tensorboard"
_SCRATCH = "_scratch-"
_JOURNAL, _JOURNAL_VERSION = "_publish.json", 1


@dataclass(frozen=True)
class Output:
    """A folder that a step publishes."""

    name: str
    version: int
    step: str


INPUTS = Output("checkedInput", 1, "build_groups")
GROUPS = Output("groups", 1, "build_groups")
DATASET = Output("groupDataset", 1, "build_dataset")
SCORES = Output("scores", 1, "score")
PAIR_SCORES = Output("pairScores", 1, "score")
ENTITIES = Output("entities", 1, "repair")
CUT_LINKS = Output("cutLinks", 1, "repair")
ENTITY_CHANGES = Output("entityChanges", 1, "repair")
OUTPUTS = (INPUTS, GROUPS, DATASET, SCORES, PAIR_SCORES, ENTITIES, CUT_LINKS, ENTITY_CHANGES)
CHECKED_RECORDS, CHECKED_LINKS = f"{INPUTS.name}/records", f"{INPUTS.name}/links"
# These are there only when the manifest counts some, or the config asks for them.
REJECTS, OVERSIZED = f"{INPUTS.name}/rejects", f"{INPUTS.name}/oversized"
NETWORK_DATASET = Output("networkDataset", 1, "train_network")


def outputs_of(step: str) -> list[str]:
    files = {"train": [MODEL, METRICS], "evaluate": [EVALUATION, REPORT], "report": [REPORT]}
    return [output.name for output in OUTPUTS if output.step == step] + files.get(step, [])


def check_version(path: str, found: Any, known: int) -> None:
    if found != known:
        raise InputError(f"{path} has format version {found}, and this release reads {known}. Upgrade groupcheck.")


def read_json(path: str, version: int) -> dict[str, Any]:
    found = json.loads(storage.read(path))
    check_version(path, found.get("formatVersion"), version)
    return found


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
        return read_json(path, output.version)

    def check_same_build(self, *outputs: Output) -> None:
        """Refuse outputs that an earlier run left, from other input than that of groups/."""
        build = self.manifest(GROUPS)["build"]
        for output in outputs:
            if self.manifest(output)["build"] != build:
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

    def check_inputs_are_safe(self, config: Config) -> None:
        """Before the first step: no output may take the place of the user's files."""
        for output in OUTPUTS:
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
            storage.write(f"{scratch}/{output.name}/{MANIFEST}", to_json({"formatVersion": output.version, **details}))
        self._lock.check()
        names = [*(output.name for output in tables), *files]
        storage.replace(f"{scratch}/{_JOURNAL}", to_json({"formatVersion": _JOURNAL_VERSION, "names": names}))
        self._finish_publishing(scratch)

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


class Previous(NamedTuple):
    """The entities/ of an earlier run."""

    path: str
    generation: int  # how many runs have handed their ids on, up to and with that one

    @classmethod
    def find(cls, folder: str) -> "Previous":
        """`folder` is that run's working path, or its entities/."""
        folder = storage.absolute(folder)
        for work in map(WorkDir, (folder, folder.removesuffix(f"/{ENTITIES.name}"))):
            if storage.is_file(f"{work.path(ENTITIES)}/{MANIFEST}"):
                return cls(work.path(ENTITIES), work.manifest(ENTITIES)["generation"])
        raise InputError(f"{folder} has no {ENTITIES.name}/. Give --previous the working path of a finished run.")


def to_json(value: Any) -> bytes:
    return (json.dumps(value, indent=2, allow_nan=False) + "\n").encode()
