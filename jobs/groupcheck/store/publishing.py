"""Publishing a step's outputs, so that they appear complete and together or not at all.

A step writes into a scratch folder. A journal there then lists what is to move into place. If the step is killed
among the moves, the next run finds the journal and finishes them.
"""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from groupcheck.errors import InputError
from groupcheck.store import manifests, storage
from groupcheck.store.formats import Stored, file_digest, read_json, to_json
from groupcheck.store.lineage import Lineage
from groupcheck.store.outputs import FILE_MANIFESTS, MANIFEST, MANIFEST_VERSION, Output

_SCRATCH = "_scratch-"
_JOURNAL, _JOURNAL_VERSION = "_publish.json", 1


@contextmanager
def scratch_folder(root: str) -> Iterator[str]:
    """A folder for unfinished work. It lies beside the outputs, so that publishing is a rename."""
    folder = f"{root}/{_SCRATCH}{uuid.uuid4().hex[:12]}"
    storage.make_folder(folder)
    try:
        yield folder
    finally:
        if not storage.is_file(f"{folder}/{_JOURNAL}"):
            storage.delete(folder)


def check_replaceable(root: str, output: Output) -> None:
    path = f"{root}/{output.name}"
    if storage.exists(path) and not storage.is_file(f"{path}/{MANIFEST}"):
        raise InputError(
            f"{path} was not written by groupcheck, which would replace it. Move it, or choose another --workingPath."
        )


def write_manifests(scratch: str, tables: Mapping[Output, Stored], files: Sequence[str], lineage: Lineage) -> list[str]:
    """Give each output in `scratch` its manifest. Returns the paths of those that lie outside their output."""
    for output, details in tables.items():
        staged = f"{scratch}/{output.name}"
        listing = {"formatVersion": output.version, **manifests.contents(staged)}
        storage.write(f"{staged}/{MANIFEST}", to_json({"lineage": lineage} | details | listing))
    for name in files:
        manifest = {"formatVersion": MANIFEST_VERSION, "lineage": lineage, "sha256": file_digest(f"{scratch}/{name}")}
        storage.make_folder(f"{scratch}/{FILE_MANIFESTS}")
        storage.write(f"{scratch}/{manifests.of_file(name)}", to_json(manifest))
    return list(map(manifests.of_file, files))


def move_into_place(root: str, scratch: str, names: Sequence[str]) -> None:
    storage.replace(f"{scratch}/{_JOURNAL}", to_json({"formatVersion": _JOURNAL_VERSION, "names": _outermost(names)}))
    _finish_moves(root, scratch)


def recover(root: str) -> None:
    """Finish the moves of any run that was killed, and delete whatever else it left behind."""
    for name in storage.names_in(root):
        if name.startswith(_SCRATCH):
            _finish_moves(root, f"{root}/{name}")
        if name.startswith((_SCRATCH, storage.UNFINISHED)):
            storage.delete(f"{root}/{name}")


def copy_outputs(source_root: str, root: str, names: Sequence[str]) -> None:
    """Copy outputs from another working path, each with its manifest."""
    for name in _outermost(names):
        for path in (name, manifests.of_file(name)):
            storage.delete(f"{root}/{path}")
            if path == name or storage.is_file(f"{source_root}/{path}"):
                storage.copy(f"{source_root}/{path}", f"{root}/{path}")


def discard(root: str, output: Output) -> None:
    if storage.is_file(f"{root}/{output.name}/{MANIFEST}"):
        with scratch_folder(root) as folder:
            storage.retire_folder(f"{root}/{output.name}", f"{folder}/discarded", MANIFEST)


def _outermost(names: Sequence[str]) -> list[str]:
    """Leave out an output that lies in the folder of another, which takes it along."""
    return [name for name in names if storage.parent(name) not in names]


def _finish_moves(root: str, scratch: str) -> None:
    journal = f"{scratch}/{_JOURNAL}"
    if not storage.is_file(journal):
        return
    for name in read_json(journal, _JOURNAL_VERSION)["names"]:
        staged, target = f"{scratch}/{name}", f"{root}/{name}"
        if storage.is_file(staged):
            storage.make_folder(storage.parent(target))
            storage.move(staged, target)
        elif storage.is_file(f"{staged}/{MANIFEST}"):
            if storage.exists(target):
                storage.retire_folder(target, f"{staged}-replaced", MANIFEST)
            storage.move_folder(staged, target, MANIFEST)
    storage.delete(journal)
