"""Keeping an export's records where nobody else can open them, and where none stay behind if it is killed.

Its own files have no name, so the system frees them when the process ends.
"""

import os
import shutil
import signal
import stat
import subprocess
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from groupcheck.store import storage
from groupcheck.store.access import Access


@contextmanager
def spill_folder() -> Iterator[str]:
    """A private folder for DuckDB, whose files have names. A shell removes it if this process is killed."""
    folder = tempfile.mkdtemp(prefix="groupcheck-export-")
    command = ["/bin/sh", "-c", 'read -r _; rm -rf -- "$0"', folder]  # the pipe closes when this process ends
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as sweeper:
        try:
            yield folder
        finally:
            sweeper.kill()  # a process forked meanwhile would hold the pipe open
            shutil.rmtree(folder)


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Let the block clean up before SIGTERM ends the process. A program that handles the signal keeps its handler."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def unwind(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise SystemExit

    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        if signal.signal(signal.SIGTERM, signal.SIG_DFL) == signal.SIG_IGN:
            signal.raise_signal(signal.SIGTERM)


def deliver(draft: IO[bytes], target: str, access: Access) -> None:
    """Copy the draft to `target` atomically. Where the disk allows it, the copy has no name until it is whole."""
    draft.seek(0)
    source = f"/dev/fd/{draft.fileno()}"
    if (descriptor := _nameless_file_beside(target)) is None:
        storage.copy_whole(source, target, access)
        return
    copy, unfinished = f"/proc/self/fd/{descriptor}", f"{storage.parent(target)}/{storage.UNFINISHED}{uuid.uuid4().hex}"
    try:
        storage.copy(source, copy)
        with suppress(FileNotFoundError):  # the earlier file may have been closed to other users on purpose
            _take_permissions(descriptor, os.stat(target))
        access.restrict(copy)
        os.fsync(descriptor)
        os.link(copy, unfinished, src_dir_fd=descriptor)  # with a descriptor, Python follows the link in /proc
        os.replace(unfinished, target)
    finally:
        os.close(descriptor)
        storage.delete(unfinished)


def _nameless_file_beside(target: str) -> int | None:
    if storage.is_local(target) and hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        storage.make_folder(storage.parent(target))
        with suppress(OSError):  # NFS, for one, has no such files
            return os.open(storage.parent(target), os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None


def _take_permissions(descriptor: int, earlier: os.stat_result) -> None:
    mode = stat.S_IMODE(earlier.st_mode)
    try:
        os.fchown(descriptor, -1, earlier.st_gid)
    except OSError:  # another group must not get what that one had
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    os.fchmod(descriptor, mode)
