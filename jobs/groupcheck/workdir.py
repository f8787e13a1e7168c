"""The working path: what lies where, and how an output comes to appear whole or not at all."""

import json
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from groupcheck import manifests, storage
from groupcheck.config import Config
from groupcheck.errors import InputError
from groupcheck.formats import Stored, Upgrades, upgraded
from groupcheck.formats import check_version as check_version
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
    # Version 1 listed no files. This gives the rows of its tables from the counts that its manifest has.
    rows_in_version_1: Callable[[Stored], dict[str, int]] = lambda _: {}

    @property
    def upgrades(self) -> Upgrades:
        return {1: lambda old: old | {"files": None, "tableRows": self.rows_in_version_1(old)}}


def _input_rows(old: Stored) -> dict[str, int]:
    counts = {"records": "records", "links": "links", "rejects": "rejectedLinks", "oversized": "oversizedGroups"}
    return {table: old[count] for table, count in counts.items() if count in old}


def _dataset_rows(old: Stored) -> dict[str, int]:
    return {"": sum(split["correct"] + split["wrong"] + split["unknown"] for split in old["groups"].values())}


INPUTS = Output("checkedInput", 2, "build_groups", _input_rows)
GROUPS = Output("groups", 2, "build_groups", lambda old: {"": old["records"]})
DATASET = Output("groupDataset", 2, "build_dataset", _dataset_rows)
SCORES = Output("scores", 2, "score", lambda old: {"": old["groups"]})
PAIR_SCORES = Output("pairScores", 2, "score", lambda old: {"": old["groups"]})
ENTITIES = Output("entities", 2, "repair")
CUT_LINKS = Output("cutLinks", 2, "repair", lambda old: {"": old["cutLinks"]})
ENTITY_CHANGES = Output("entityChanges", 2, "repair")
# The entities/ that a run replaces with --previous at its own working path. It is kept until that run ends.
PREVIOUS_ENTITIES = Output("previousEntities", 2, "repair")
OUTPUTS = (INPUTS, GROUPS, DATASET, SCORES, PAIR_SCORES, ENTITIES, CUT_LINKS, ENTITY_CHANGES)
CHECKED_RECORDS, CHECKED_LINKS = f"{INPUTS.name}/records", f"{INPUTS.name}/links"
# These are there only when the manifest counts some, or the config asks for them.
REJECTS, OVERSIZED = f"{INPUTS.name}/rejects", f"{INPUTS.name}/oversized"
NETWORK_DATASET = Output("networkDataset", 2, "train_network", lambda old: {"": sum(old["rows"].values())})


def outputs_of(step: str) -> list[str]:
    files = {"train": [MODEL, METRICS], "evaluate": [EVALUATION, REPORT], "report": [REPORT]}
    return [output.name for output in OUTPUTS if output.step == step] + files.get(step, [])


def read_json(path: str, version: int, upgrades: Upgrades | None = None) -> dict[str, Any]:
    try:
        return upgraded(dict(json.loads(storage.read(path))), path, version, upgrades)
    except (ValueError, TypeError, KeyError):
        raise InputError(f"{path} is damaged. Restore it, or run the step that wrote it again.") from None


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

    def check_inputs_are_safe(self, config: Config) -> None:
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


class Previous(NamedTuple):
    """The entities/ of an earlier run."""

    path: str
    generation: int  # how many runs have handed their ids on, up to and with that one

    @classmethod
    def find(cls, folder: str, following: WorkDir | None = None) -> "Previous":
        """`folder` is that run's working path, or its entities/. `following` is the working path of the new run.

        Where the two are one, and the last run there did not end, it is the entities/ that that run started from.
        """
        folder = storage.absolute(folder)
        for work in _working_paths_meant_by(folder):
            is_own = following is not None and storage.is_same(work.root, following.root)
            for output in (PREVIOUS_ENTITIES, ENTITIES) if is_own else (ENTITIES,):
                if storage.is_file(f"{work.path(output)}/{MANIFEST}"):
                    return cls(work.path(output), work.verify(output)["generation"])
        raise InputError(f"{folder} has no {ENTITIES.name}/. Give --previous the working path of a finished run.")

    @staticmethod
    def lies_in(folder: str, work: WorkDir) -> bool:
        return any(storage.is_same(own.root, work.root) for own in _working_paths_meant_by(storage.absolute(folder)))

    def manifest(self) -> dict[str, Any]:
        return read_json(f"{self.path}/{MANIFEST}", ENTITIES.version, ENTITIES.upgrades)


def _working_paths_meant_by(folder: str) -> list[WorkDir]:
    return [WorkDir(folder), WorkDir(folder.removesuffix(f"/{ENTITIES.name}"))]


def to_json(value: Any) -> bytes:
    return (json.dumps(value, indent=2, allow_nan=False) + "\n").encode()
