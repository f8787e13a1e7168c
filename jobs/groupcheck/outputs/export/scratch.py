"""Keeping an export's records where nobody else can open them, and where none stay behind if it is killed.

Its own files have no name, so the system frees them when the process ends.
"""

import os
import shutil
import signal
import subprocess
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import IO, Any

import duckdb

from groupcheck.errors import DiskFull, disk_full_as_message
from groupcheck.outputs.export.threads import THREADS
from groupcheck.store import storage
from groupcheck.store.access import Access


@contextmanager
def draft_of(target: str | None) -> Iterator[IO[bytes]]:
    """A file to write the export in. Neither a full disk nor SIGTERM leaves anything behind while it is open."""
    try:
        with _unwinding_on_sigterm(), disk_full_as_message(), tempfile.TemporaryFile() as draft:
            yield draft
    except DiskFull:
        beside = f"{storage.parent(target)} and in " if target else ""
        raise DiskFull(
            f"The disk is full, or its quota is used up. Free some space in {beside}"
            f"{tempfile.gettempdir()}, or name another scratch folder in TMPDIR. Nothing was replaced."
        ) from None


@contextmanager
def private_folder() -> Iterator[str]:
    """For a library's named scratch files. A shell removes it if this process is killed."""
    folder = tempfile.mkdtemp(prefix="groupcheck-export-")
    command = ["/bin/sh", "-c", 'read -r _; rm -rf -- "$0"', folder]  # the pipe closes when this process ends
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as sweeper:
        try:
            yield folder
        finally:
            sweeper.kill()  # a process forked meanwhile would hold the pipe open
            shutil.rmtree(folder)


@contextmanager
def database() -> Iterator[duckdb.DuckDBPyConnection]:
    settings: dict[str, Any] = {"memory_limit": "512MB", "threads": THREADS, "autoinstall_known_extensions": False}
    with (
        private_folder() as folder,
        closing(duckdb.connect(config=settings | {"temp_directory": f"{folder}/spilled"})) as connection,
    ):
        yield connection.execute("SET enable_progress_bar = false")


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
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
        storage.take_permissions(copy, target)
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
