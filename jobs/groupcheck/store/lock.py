"""Locks that allow one run at a time in a working path. A run that was killed never keeps the next one out."""

import os
import socket
import threading
import time
import uuid

import filelock

from groupcheck.errors import GroupcheckError, InputError
from groupcheck.store import storage

LOCK = "_lock"
# How long to wait for the lock, since a killed run's processes take a moment to end.
PATIENCE_SECONDS = 4.0
RENEW_SECONDS = 2.0
LAPSE_SECONDS = 20.0


def lock_for(folder: str) -> "KernelLock | Lease":
    return KernelLock(folder) if storage.is_local(folder) else Lease(folder)


class KernelLock:
    """A file lock for local disks. The operating system frees it when its process ends."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._lock = filelock.FileLock(f"{folder}/{LOCK}", PATIENCE_SECONDS)

    def acquire(self) -> None:
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise _in_use(self._folder) from None
        except OSError as error:
            raise InputError(f"Cannot write in {self._folder}: {error}. Choose another --workingPath.") from None

    def check(self) -> None:
        """Do nothing, because a file lock cannot be taken from a live process."""

    def release(self) -> None:
        self._lock.release()


class Lease:
    """A lock for HDFS and object stores. Its holder keeps rewriting a file, and others may take over once that stops.

    A waiting run watches the file for a change instead of reading a time from it, so clocks need not agree.
    """

    def __init__(self, folder: str) -> None:
        self._folder, self._path = folder, f"{folder}/{LOCK}"
        self._holder = f"process {os.getpid()} on {socket.gethostname()}, {uuid.uuid4().hex}"

    def acquire(self) -> None:
        seen, lapses = self._read(), time.monotonic() + LAPSE_SECONDS
        while seen and time.monotonic() < lapses:
            time.sleep(RENEW_SECONDS / 4)
            if (now := self._read()) and now != seen:
                raise _in_use(self._folder, f" ({now.partition(',')[0]})")
            seen = now
        if seen:
            self._renew()
        elif not storage.create(self._path, self._text()):
            if self._read():
                raise _in_use(self._folder)
            self._renew()  # an empty file came with a copy of a local working path
        time.sleep(RENEW_SECONDS / 2)  # if two runs take over together, the one that wrote last wins
        if not self._is_held():
            raise _in_use(self._folder)
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)
        self._renewer.start()

    def check(self) -> None:
        """Raise if another run has taken the lock over."""
        if not self._is_held():
            raise GroupcheckError(f"Another run took over {self._folder} while this one could not reach it.")

    def release(self) -> None:
        self._released.set()
        self._renewer.join(LAPSE_SECONDS)
        if self._is_held():
            storage.delete(self._path)

    def _keep_renewing(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            try:
                if not self._is_held():
                    return
                self._renew()
            except (OSError, GroupcheckError):
                continue  # the store may answer again before the lease lapses

    def _renew(self) -> None:
        storage.replace(self._path, self._text())

    def _text(self) -> bytes:
        return f"{self._holder}\n{time.time()}\n".encode()

    def _is_held(self) -> bool:
        return self._read().startswith(self._holder)

    def _read(self) -> str:
        try:
            return storage.read(self._path).decode()
        except FileNotFoundError:
            return ""


def _in_use(folder: str, holder: str = "") -> InputError:
    return InputError(f"Another run{holder} is using {folder}. Wait for it to end, or choose another --workingPath.")
