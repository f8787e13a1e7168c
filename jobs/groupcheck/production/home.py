"""The working path of the DAGs, which outlives their runs.

runs/train/, runs/audit/   a folder for each run
models/000001/, ...        every model that has been current; models/current points at the last
published/000001/, ...     which audits were published; latest points at the last one's folder
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal

import filelock

from groupcheck.errors import GroupcheckError, InputError
from groupcheck.production.ledger import Entry, Ledger
from groupcheck.store import storage
from groupcheck.store.lock import LOCK, Lease
from groupcheck.store.outputs import GROUPS, MODEL
from groupcheck.store.workdir import WorkDir

Kind = Literal["train", "audit"]
_WAIT_SECONDS = 3600


class Home:
    def __init__(self, path: str) -> None:
        self.root = storage.absolute(path)
        self.models = Ledger(f"{self.root}/models")
        self.published = Ledger(f"{self.root}/published")
        self._current, self._latest = f"{self.models.folder}/current", f"{self.root}/latest"

    def runs(self, kind: Kind) -> str:
        return f"{self.root}/runs/{kind}"

    def ledger(self, kind: Kind) -> Ledger:
        """Return the ledger in which runs of this kind record their result."""
        return self.models if kind == "train" else self.published

    @contextmanager
    def locked(self, kind: Kind) -> Iterator[None]:
        """Make promoting, publishing, resuming and pruning take turns, since pruning deletes what the others rely on.

        The lock is freed if its holder is killed. Readers do not take it.
        """
        folder = self.ledger(kind).folder
        storage.make_folder(folder)
        lock = _wait_for_lock(folder)
        try:
            self.ledger(kind).settle()
            yield
        finally:
            lock.release()

    def current_model(self) -> str | None:
        head = self.models.head()
        return f"{head.folder}/{MODEL}" if head else None

    def latest_output(self) -> str | None:
        head = self.published.head()
        return f"{self.runs('audit')}/{head.details['run']}" if head else None

    def run_behind_latest(self) -> str | None:
        """Name the run that `latest` points at. After a publish was killed, that can be older than the ledger's."""
        if storage.is_local(self._latest):
            target = os.readlink(self._latest) if os.path.islink(self._latest) else ""
        else:
            target = storage.read(self._latest).decode().strip() if storage.is_file(self._latest) else ""
        return target.rpartition("/")[2] or None

    def check_pointers_are_ours(self) -> None:
        for path in (self._current, self._latest):
            if storage.is_local(path) and os.path.exists(path) and not os.path.islink(path):
                raise InputError(
                    f"{path} is not a link that groupcheck made, and would be replaced by one. "
                    "Move it, or choose another workingPath."
                )

    def point_at_current_model(self) -> None:
        _follow(self.models, self._current, lambda entry: entry.folder.rpartition("/")[2])

    def point_at_latest_output(self) -> None:
        _follow(self.published, self._latest, lambda entry: f"runs/audit/{entry.details['run']}")


def run_in(working_path: str) -> WorkDir:
    """The run in this folder or, in the working path of the DAGs, the latest published audit."""
    home = Home(working_path)
    root = home.latest_output() or home.root
    if storage.is_file(root) and root.endswith("/latest"):  # on a remote store, it is a file that names the run
        root = Home(storage.parent(root)).latest_output() or root
    work = WorkDir(os.path.realpath(root) if storage.is_local(root) else root)  # `latest` may move on meanwhile
    if not storage.exists(work.path(GROUPS)) and storage.exists(f"{home.root}/runs"):
        raise InputError(f"No audit has been published in {home.root} yet. Run groupcheck_audit first.")
    return work


def _wait_for_lock(folder: str) -> filelock.BaseFileLock | Lease:
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        lock = filelock.FileLock(f"{folder}/{LOCK}", _WAIT_SECONDS) if storage.is_local(folder) else Lease(folder)
        with suppress(filelock.Timeout, InputError):  # what the two kinds of lock raise when they are taken
            lock.acquire()
            return lock
    raise GroupcheckError(f"Another run has held {folder}/{LOCK} for an hour. End that run, and clear this task.")


def _follow(ledger: Ledger, pointer: str, target: Callable[[Entry], str]) -> None:
    """Point `pointer` at the ledger's last entry. The pointer is only a convenience for readers.

    The ledger is read again afterwards, so that a slow writer cannot leave the pointer at an older entry.
    """
    pointed = None
    while (head := ledger.head()) and head != pointed:
        storage.point(pointer, target(head))
        pointed = head
