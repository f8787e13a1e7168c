"""Does the work of Oozie's launcher: starts an action's program in a fresh folder, and stops it if the job ends."""

import errno
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from groupcheck.compute.tether import Tether
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.oozie.actions.plan import OUTPUT_FILE, Command
from groupcheck.oozie.errors import ActionError, Stopped
from groupcheck.oozie.xml.properties import parse_properties
from groupcheck.store import storage

MAX_CAPTURED_BYTES = 64 * 2**10


class Stop(threading.Event):
    """An event that tells actions to stop. It also calls listeners, for code that is blocked and cannot wait on it."""

    def __init__(self) -> None:
        super().__init__()
        self._listeners: list[Callable[[], Any]] = []

    def set(self) -> None:
        super().set()
        for listener in reversed(self._listeners.copy()):
            listener()

    @contextmanager
    def calling(self, listener: Callable[[], Any]) -> Iterator[None]:
        """Call `listener` if the event is set during the block. Raise Stopped on entry or exit if it is set."""
        self._listeners.append(listener)
        try:
            self.check()
            yield
        finally:
            self._listeners.remove(listener)
            self.check()

    def check(self) -> None:
        if self.is_set():
            raise Stopped("Stopped, as the job has ended.")


@contextmanager
def container(command: Command, stop: Stop) -> Iterator[tuple[Path, dict[str, str]]]:
    """Yield a temporary folder that holds the command's files, and the environment to run it with.

    Processes that are started with that environment are ended when the block exits.
    """
    with tempfile.TemporaryDirectory(prefix="oozie-action-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        _localize(command, folder)
        # Airflow may run from an environment that was never activated.
        environment = os.environ | {"PATH": os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])}
        environment |= command.in_folder(name).environment
        with Tether(environment=environment) as tether, stop.calling(tether.cut):
            yield folder, environment


def run(
    command: Command, stop: Stop, hide: Callable[[str], str], watch: Callable[[str], Any] = lambda _: None
) -> dict[str, str]:
    """Run the command, and return its captured output.

    `hide` removes secrets from each line before it is logged, and `watch` is then called with it.
    """
    last_lines: deque[str] = deque(maxlen=3)
    errors: list[str] = []  # the first, which is mostly the cause, and the last

    def relay(stream: IO[bytes]) -> None:
        with stream:
            while line := stream.readline(2**16):
                last_lines.append(hide(line.decode(errors="replace").rstrip()))
                log.info(last_lines[-1])
                watch(last_lines[-1])
                if command.error_line and re.search(command.error_line, last_lines[-1]):
                    errors[1:] = [last_lines[-1][:240]]

    reading, writing = os.pipe()
    relaying = threading.Thread(target=relay, args=[os.fdopen(reading, "rb")], daemon=True)
    relaying.start()
    with os.fdopen(writing, "wb") as to_log, container(command, stop) as (folder, environment):
        with (folder / OUTPUT_FILE).open("wb") as output:
            to_output = output if command.capture == "stdout" else to_log
            streams = {"input": command.standard_input.encode(), "stdout": to_output, "stderr": to_log}
            code = _call(command.in_folder(str(folder)).words, folder, env=environment, **streams)
        is_limited = command.capture != "counters"  # Hadoop limits those
        with (folder / OUTPUT_FILE).open("rb") as written:
            captured = written.read(MAX_CAPTURED_BYTES + 1 if is_limited else -1) if command.capture else b""
        if not code:
            for name, path in command.uploads.items():
                storage.copy(str(folder / name), path)
    relaying.join(5)
    if code:
        program = "The MapReduce client" if command.capture == "counters" else command.words[0]
        raise ActionError(f"{program} ended with exit code {code}. {' '.join(errors or last_lines)[-500:]}".strip())
    if is_limited and len(captured) > MAX_CAPTURED_BYTES:
        raise ActionError(f"The captured output is over {MAX_CAPTURED_BYTES // 2**10} KiB, the limit.")
    try:
        return parse_properties(captured)
    except InputError as error:
        raise ActionError(f"Cannot read the captured output: {error}") from None


def _call(words: list[str], folder: Path, **options: Any) -> int:
    program = str(folder / words[0]) if (folder / words[0]).is_file() else words[0]
    try:
        return subprocess.run([program, *words[1:]], cwd=folder, **options).returncode
    except FileNotFoundError:
        raise ActionError(
            f"Cannot start {words[0]}: it, or the interpreter on its first line, was not found."
        ) from None
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        return _call(["/bin/sh", program, *words[1:]], folder, **options)  # as Java does when there is no #!


def _localize(command: Command, folder: Path) -> None:
    for path in [*command.files.values(), *command.archives.values()]:
        if not storage.exists(path):
            raise ActionError(f"The action needs {path}, which does not exist.")
    for name, path in command.files.items():
        storage.copy(path, str(folder / name))
        (folder / name).chmod(0o700)
    for name, path in command.archives.items():
        packed = folder / "oozie-archives" / Path(path).name
        storage.copy(path, str(packed))
        if tarfile.is_tarfile(packed):
            shutil.unpack_archive(packed, folder / name, "tar", filter="data")
        else:
            shutil.unpack_archive(packed, folder / name, "zip")
    for name in [*command.texts, *command.links]:
        (folder / name).parent.mkdir(exist_ok=True)
    for name, path in command.links.items():
        (folder / name).symlink_to(path)
    for name, text in command.texts.items():
        (folder / name).write_text(text, encoding="utf-8")
