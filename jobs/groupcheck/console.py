"""The terminal: progress on standard output, and one message on standard error when a command fails."""

import io
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from groupcheck.errors import GroupcheckError, InputError, disk_full_as_message
from groupcheck.params import Arguments, ParameterFile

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
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal that lacks a letter must not end the run
    show_progress()
    try:
        with disk_full_as_message():
            yield
    except GroupcheckError as error:
        print(f"groupcheck: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit("groupcheck: interrupted")


def read_flags(name: str, program: str, argv: Sequence[str]) -> Arguments:
    """Parse `argv` by params/<name>_parameters.json, or print the help and exit."""
    parameters = ParameterFile.of(name)
    if parameters.asks_for_help(argv):
        print(parameters.help(program))
        sys.exit(0)
    return parameters.parse(argv)


def read_words(name: str, program: str, count: int, argv: Sequence[str]) -> tuple[list[str], Arguments]:
    """For a command that takes `count` plain words among its flags."""
    words, flags, given = [], list[str](), iter(argv)
    for word in given:
        if word.startswith("-"):
            flags += [word, *islice(given, 0 if "=" in word else 1)]
        else:
            words.append(word)
    arguments = read_flags(name, program, flags)
    if len(words) != count:
        raise InputError(f"usage: {program}. --help lists its flags.")
    return words, arguments
