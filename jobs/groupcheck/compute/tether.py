"""Ending every process that a block of code started, even when the process that ran the block is killed.

A process group will not do: PySpark's workers and the training ranks each leave theirs, and outlive their parents.
But they all inherit the environment. So the block sets a unique environment variable, and starts a watcher process
with a pipe to it. When the block ends or its process dies, the pipe closes, and the watcher ends every process that has
the variable.
"""

import contextlib
import os
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import MutableMapping

import psutil

_MARK_PREFIX = "GROUPCHECK_TETHER_"
_POLL_SECONDS = 0.1


class Tether:
    """A context manager whose processes get SIGTERM when it ends, and SIGKILL `grace_seconds` later."""

    def __init__(self, grace_seconds: float = 3, environment: MutableMapping[str, str] = os.environ) -> None:
        """Pass an `environment` to tether only the processes that are started with it."""
        self._environment = environment
        self._mark = f"{_MARK_PREFIX}{uuid.uuid4().hex}"
        self._grace_seconds = grace_seconds

    def __enter__(self) -> "Tether":
        # The watcher gets its own session, so that a signal to our process group spares it.
        # -P keeps this file's folder off its sys.path.
        command = [sys.executable, "-P", __file__, self._mark, str(self._grace_seconds)]
        self._watcher = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        self._environment[self._mark] = "1"
        return self

    def __exit__(self, *_: object) -> None:
        del self._environment[self._mark]
        self.cut()
        self._watcher.wait()

    def cut(self) -> None:
        """Tell the watcher to end the processes now. This does not wait, so a signal handler may call it."""
        assert self._watcher.stdin
        self._watcher.stdin.close()


def untethered() -> dict[str, str]:
    """The environment for a process that must outlive the blocks that this one runs in."""
    return {name: value for name, value in os.environ.items() if not name.startswith(_MARK_PREFIX)}


def end_with_parent() -> None:
    """Exit as soon as the parent process has, even if it was killed."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()


def _marked(mark: str, after_seconds: float = 0) -> list[psutil.Process]:
    time.sleep(after_seconds)
    return [each for each in psutil.process_iter(["environ"]) if mark in (each.info["environ"] or ())]


def _end_marked(mark: str, grace_seconds: float) -> None:
    deadline, asked = time.monotonic() + grace_seconds, set()
    while marked := _marked(mark) or _marked(mark, after_seconds=_POLL_SECONDS):  # exec hides a mark for a moment
        for process in marked:
            with contextlib.suppress(psutil.NoSuchProcess):
                if time.monotonic() > deadline:
                    process.kill()
                elif process not in asked:
                    process.terminate()
            asked.add(process)
        time.sleep(_POLL_SECONDS)


if __name__ == "__main__":
    sys.stdin.read()
    _end_marked(sys.argv[1], float(sys.argv[2]))
