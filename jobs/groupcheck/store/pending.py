"""pending/, where a run works while the outputs of the run that it follows must stay as they are.

It is a working path of its own. Its outputs move up together once the run is accepted; a run that fails or is held
back leaves them there.
"""

from collections.abc import Sequence

from groupcheck.errors import InputError
from groupcheck.pipeline import STEPS, TRAINERS
from groupcheck.store import lineage, manifests, publishing, storage
from groupcheck.store.outputs import (
    CHECKPOINTS,
    FOLDERS,
    PENDING,
    PENDING_MARK,
    RETIRED,
    SPARK_LOG,
    TENSORBOARD,
    TRAINING_LOG,
)
from groupcheck.store.workdir import WorkDir


def begin(work: WorkDir, reads: Sequence[str]) -> WorkDir:
    """Make pending/ for a run that `reads` these paths, or take up the one that is there."""
    pending = WorkDir(work.path(PENDING), work.inputs)
    if storage.exists(pending.root) and not pending.is_pending and not _is_empty(pending.root):
        raise InputError(f"{pending.root} was not written by groupcheck. Move it, or choose another --workingPath.")
    for path in reads:
        if storage.lies_in(path, pending.root):
            raise InputError(f"{path} lies in {pending.root}, which this run deletes. Copy it elsewhere.")
    pending.create()
    storage.write(pending.path(PENDING_MARK), b"")
    if not storage.exists(pending.path(CHECKPOINTS)):  # of a training that was killed in the working path itself
        _move_folder(work.path(CHECKPOINTS), pending.path(CHECKPOINTS))
    return pending


def accept(work: WorkDir, steps: Sequence[str]) -> None:
    """Move up what these steps wrote. If that is cut short, the next command in the working path finishes it."""
    pending = work.path(PENDING)
    declared = [name for step in steps for name in STEPS[step].writes]
    written = lineage.needed(pending, declared)
    files = [name for name in written if name not in FOLDERS]
    logs = [SPARK_LOG]
    if set(steps) & set(TRAINERS):
        logs.append(TRAINING_LOG)
        storage.delete(work.path(TENSORBOARD))
        _move_folder(f"{pending}/{TENSORBOARD}", work.path(TENSORBOARD))
    outdated = [name for name in declared if name not in written]  # such as joins/, after a run without merge
    outdated += RETIRED
    publishing.move_into_place(work.root, pending, [*written, *map(manifests.of_file, files), *logs], outdated)


def clear(work: WorkDir) -> None:
    """Delete pending/. Its mark goes last, so that what a kill leaves is still known for ours."""
    if WorkDir(pending := work.path(PENDING)).is_pending:
        for name in set(storage.names_in(pending)) - {PENDING_MARK}:
            storage.delete(f"{pending}/{name}")
        storage.delete(pending)


def _is_empty(path: str) -> bool:
    return not storage.is_file(path) and not storage.names_in(path)


def _move_folder(source: str, target: str) -> None:
    if storage.exists(source):
        storage.move_folder(source, target)
