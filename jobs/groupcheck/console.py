"""The terminal: progress on standard output, and one message on standard error when a command fails."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from groupcheck.errors import GroupcheckError, disk_full_as_message

log = logging.getLogger("groupcheck")
# The terminal shows both levels, unless the command keeps a log for the detail.
PROGRESS, DETAIL = logging.INFO, logging.DEBUG
MILESTONES = 5


class _Prefixed(logging.Formatter):
    def __init__(self, prefix: str, detail_prefix: str) -> None:
        super().__init__()
        self._prefix, self._detail_prefix = prefix, detail_prefix

    def format(self, record: logging.LogRecord) -> str:
        return (self._detail_prefix if record.levelno == DETAIL else self._prefix) + super().format(record)


def show_progress(prefix: str = "", detail_prefix: str | None = None) -> None:
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(_Prefixed(prefix, detail_prefix or prefix))
    log.handlers = [handler]
    log.setLevel(DETAIL)
    log.propagate = False


def collect_garbage_seldom() -> None:
    """For a process that is ours. Each search for cycles walks all of torch's objects, and so does the one at exit."""
    gc.set_threshold(200_000, 20, 100)
    atexit.register(gc.freeze)


@contextmanager
def logging_to(handler: logging.Handler) -> Iterator[None]:
    """Send all of the log to this handler alone, in a process that is somebody else's."""
    handlers, level, propagate, disabled = log.handlers, log.level, log.propagate, log.disabled
    log.handlers, log.propagate, log.disabled = [handler], False, False
    log.setLevel(DETAIL)
    try:
        yield
    finally:
        log.handlers, log.propagate, log.disabled = handlers, propagate, disabled
        log.setLevel(level)


def passes_milestone(before: int, now: int, total: int) -> bool:
    """Whether going from `before` to `now` completes another of a few equal parts of `total`."""
    return now * MILESTONES // total > before * MILESTONES // total


@contextmanager
def command() -> Iterator[None]:
    """Run a command: show its progress, and turn its failure into a message and an exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an unprintable character must not end the run
    show_progress()
    try:
        with disk_full_as_message():
            yield
    except GroupcheckError as error:
        print(f"groupcheck: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit("groupcheck: interrupted")
