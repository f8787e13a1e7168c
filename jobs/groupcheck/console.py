"""The terminal: progress on standard output, and one message on standard error when a command fails."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from groupcheck.errors import GroupcheckError, disk_full_as_message

log = logging.getLogger("groupcheck")


def show_progress(prefix: str = "") -> None:
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(logging.Formatter(prefix + "%(message)s"))
    log.handlers = [handler]
    log.setLevel(logging.INFO)
    log.propagate = False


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
