"""Publishing a step's outputs, so that they appear complete and together or not at all.

A step writes into a scratch folder. A journal there then lists what is to move into place. If the step is killed
among the moves, the next run finds the journal and finishes them.

An object store cannot rename. There a new output is written in its final place, and only its manifest is moved: until
then it is no output, and is deleted if its step fails. An output that replaces another is copied by the store itself.
"""

import re
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from groupcheck.errors import GroupcheckError
from groupcheck.store import manifests, storage
from groupcheck.store.access import Access
from groupcheck.store.formats import Stored, file_digest, read_json, to_json
from groupcheck.store.lineage import Lineage
from groupcheck.store.outputs import FILE_MANIFESTS, MANIFEST, MANIFEST_VERSION, PENDING, Output

_SCRATCH = "_scratch-"
_JOURNAL, _JOURNAL_VERSION = "_publish.json", 1
_IN_PLACE = "_inPlace-"  # before an output's name: an empty file in the scratch folder, which marks it as written so
_PART_FILE = re.compile(r"(.*)part-\d+-([0-9a-f-]{36})")


@contextmanager
def scratch_folder(root: str, access: Access) -> Iterator[str]:
    """A folder for unfinished work. It lies beside the outputs, so that publishing is a rename."""
    folder = f"{root}/{_SCRATCH}{uuid.uuid4().hex[:12]}"
    access.make_folder(folder)
    try:
        yield folder
    finally:
        if not storage.is_file(f"{folder}/{_JOURNAL}"):
            _abandon(folder)


def staged(scratch: str, name: str) -> str:
    """Where a step that works in `scratch` is to write an output folder, or the path `name` within one."""
    root, output = storage.parent(scratch), name.partition("/")[0]
    if storage.is_object_store(root) and not storage.exists(f"{root}/{output}"):
        storage.write(f"{scratch}/{_IN_PLACE}{output}", b"")
    return f"{root if is_in_place(scratch, name) else scratch}/{name}"


def is_in_place(scratch: str, name: str) -> bool:
    return storage.is_file(f"{scratch}/{_IN_PLACE}{name.partition('/')[0]}")


def _abandon(scratch: str) -> None:
    """Delete a scratch folder, and what its step wrote in place and did not publish."""
    for name in storage.names_in(scratch):
        path = f"{storage.parent(scratch)}/{name.removeprefix(_IN_PLACE)}"
        if name.startswith(_IN_PLACE) and not storage.is_file(f"{path}/{MANIFEST}"):
            storage.delete(path)
    storage.delete(scratch)


def write_manifests(scratch: str, tables: Mapping[Output, Stored], files: Sequence[str], lineage: Lineage) -> list[str]:
    """Give each output its manifest, in `scratch`. Returns the names of all that is then to move into place."""
    moving = []
    for output, details in tables.items():
        in_place = is_in_place(scratch, output.name)
        folder = f"{storage.parent(scratch) if in_place else scratch}/{output.name}"
        listing = {"formatVersion": output.version, **manifests.contents(folder)}
        if in_place:
            _check_one_writer(folder, listing["files"])
        storage.write(f"{scratch}/{output.name}/{MANIFEST}", to_json({"lineage": lineage} | details | listing))
        moving.append(f"{output.name}/{MANIFEST}" if in_place else output.name)
    moving.sort(key=lambda name: -name.count("/"))  # an output that lies in another is whole before that one
    for name in files:
        manifest = {"formatVersion": MANIFEST_VERSION, "lineage": lineage, "sha256": file_digest(f"{scratch}/{name}")}
        storage.make_folder(f"{scratch}/{FILE_MANIFESTS}")
        storage.write(f"{scratch}/{manifests.of_file(name)}", to_json(manifest))
    return [*moving, *files, *map(manifests.of_file, files)]


def _check_one_writer(folder: str, files: Iterable[str]) -> None:
    """A run that has lost the lock may not know it yet, and would write its rows beside these."""
    jobs = {found.groups() for file in files if (found := _PART_FILE.match(file))}
    if len(jobs) > len({table for table, _ in jobs}):
        raise GroupcheckError(f"Another run is still writing {folder}. End that run, and run this step again.")


def move_into_place(root: str, scratch: str, names: Sequence[str], outdated: Sequence[str] = ()) -> None:
    """Move `names` from `scratch`, and delete the output folders that they make `outdated`."""
    journal = {"formatVersion": _JOURNAL_VERSION, "names": _outermost(names), "outdated": list(outdated)}
    storage.replace(f"{scratch}/{_JOURNAL}", to_json(journal))
    _finish_moves(root, scratch)


def recover(root: str) -> None:
    """Finish the moves of any run that was killed, and delete whatever else it left behind."""
    for name in storage.names_in(root):
        if name.startswith(_SCRATCH):
            _finish_moves(root, f"{root}/{name}")
            _abandon(f"{root}/{name}")
        elif name == PENDING:
            _finish_moves(root, f"{root}/{name}")
        elif name.startswith(storage.UNFINISHED):
            storage.delete(f"{root}/{name}")


def copy_outputs(source_root: str, root: str, names: Sequence[str]) -> None:
    """Copy outputs from another working path, each with its manifest."""
    for name in _outermost(names):
        for path in (name, manifests.of_file(name)):
            storage.delete(f"{root}/{path}")
            if path == name or storage.is_file(f"{source_root}/{path}"):
                copy_as_open(f"{source_root}/{path}", f"{root}/{path}")


def copy_as_open(source: str, target: str) -> None:
    """Copy a file or a folder, for no more readers than it has."""
    access = Access.of([source])
    if storage.is_file(source):
        storage.make_folder(storage.parent(target))
        storage.copy_whole(source, target, access)
        return
    if not storage.exists(source):
        raise FileNotFoundError(f"There is nothing at {source}.")
    access.make_folder(target)
    storage.copy(source, target)
    access.restrict(target)


def discard(root: str, name: str) -> None:
    if storage.is_file(f"{root}/{name}/{MANIFEST}"):
        with scratch_folder(root, Access()) as folder:
            storage.retire_folder(f"{root}/{name}", f"{folder}/discarded", MANIFEST)


def _outermost(names: Sequence[str]) -> list[str]:
    """Leave out an output that lies in the folder of another, which takes it along."""
    return [name for name in names if storage.parent(name) not in names]


def _finish_moves(root: str, scratch: str) -> None:
    journal = f"{scratch}/{_JOURNAL}"
    if not storage.is_file(journal):
        return
    listed = read_json(journal, _JOURNAL_VERSION)
    for name in listed["names"]:
        source, target = f"{scratch}/{name}", f"{root}/{name}"
        if storage.is_file(source):
            storage.make_folder(storage.parent(target))
            storage.move(source, target)
        elif storage.is_file(f"{source}/{MANIFEST}"):
            if storage.exists(target):
                storage.retire_folder(target, f"{source}-replaced", MANIFEST)
            storage.move_folder(source, target, MANIFEST)
    for name in listed.get("outdated", ()):
        discard(root, name)
    storage.delete(journal)
