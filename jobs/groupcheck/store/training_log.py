"""training.log: the detail of a training run, kept out of the terminal."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from groupcheck.console import DETAIL, PROGRESS, log
from groupcheck.errors import GroupcheckError
from groupcheck.store import storage
from groupcheck.store.outputs import TRAINING_LOG
from groupcheck.store.workdir import WorkDir

UPLOAD_SECONDS = 60  # a remote store cannot append, so the whole log is written again this often


@contextmanager
def detail_in_log(work: WorkDir) -> Iterator[None]:
    """Leave the terminal only progress and warnings, and keep every line in the working path."""
    terminal = list(log.handlers)
    file = _LogFile(work, terminal)
    for handler in terminal:
        handler.setLevel(PROGRESS)
    log.addHandler(file)
    try:
        yield
    finally:
        log.removeHandler(file)
        file.save()
        for handler in terminal:
            handler.setLevel(logging.NOTSET)


class _LogFile(logging.Handler):
    """Starts the file at the first line of detail, so a run that does not train leaves the last log alone."""

    def __init__(self, work: WorkDir, terminal: list[logging.Handler]) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        self._work, self._path, self._terminal = work, work.path(TRAINING_LOG), terminal
        self._saved = b""  # kept only for a remote store
        self._unsaved: list[logging.LogRecord] = []
        self._has_detail = self._has_file = False
        self._due = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        self._unsaved.append(record)
        if record.levelno == DETAIL and not self._has_detail:
            self._has_detail = True
            self._show(f"the details are in {self._path}")
        if time.monotonic() >= self._due:
            self.save()

    def save(self) -> None:
        if not (self._has_detail and self._unsaved):
            return
        records, self._unsaved = self._unsaved, []
        try:
            self._append("".join(f"{self.format(record)}\n" for record in records).encode(errors="backslashreplace"))
        except (OSError, GroupcheckError):  # a log is not worth a run, and must not hide the run's own error
            if details := [record.getMessage() for record in records if record.levelno == DETAIL]:
                self._show("\n".join([f"warning: cannot write this to {self._path}:", *details]))
            self._due = time.monotonic() + UPLOAD_SECONDS

    def _append(self, lines: bytes) -> None:
        if storage.is_local(self._path):
            self._work.access.create(self._path)  # a warning may quote a record
            with open(self._path, "ab" if self._has_file else "wb") as file:
                file.write(lines)
            self._has_file = True
        else:
            self._saved += lines
            storage.replace(self._path, self._saved, self._work.access)
            self._due = time.monotonic() + UPLOAD_SECONDS

    def _show(self, message: str) -> None:
        for handler in self._terminal:
            handler.handle(logging.makeLogRecord({"msg": message, "levelno": PROGRESS}))
