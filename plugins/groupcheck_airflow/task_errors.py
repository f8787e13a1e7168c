"""A failure as the reader of a task's log needs it: in short lines, and in terms of the trigger form."""

import logging
import re
import textwrap
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from airflow.sdk.exceptions import AirflowException, AirflowFailException

from groupcheck.config.masking import masked
from groupcheck.errors import GroupcheckError, InputError, disk_full_as_message

# What fits beside the grid and a line's time in Airflow's log view, which does not wrap.
_WIDTH = 80
# A flag that stands as a word of its own, or else a command to type, whose flags stay flags.
_FLAG = re.compile(r"\b(?:groupcheck|torchrun|spark-submit)(?: [a-z]+)*(?: --\S+(?: [^-\s]\S*)?)+|(?<!\S)--(\w+)\b")
_SENTENCE_END = re.compile(r"(?<=[.?]) (?=[A-Z])")

log = logging.getLogger("airflow.task.groupcheck")


@contextmanager
def errors_for_the_log(fields: Collection[str] = ()) -> Iterator[None]:
    """Bad input is not retried. `fields` are those of the run's form."""
    try:
        with disk_full_as_message():
            yield
    except GroupcheckError as error:
        message = in_terms_of_the_form(masked("", str(error)), fields)
        for line in short_lines(message):
            log.error("%s", line)
        # The notifier gets the message unbroken. Airflow logs it so too, with a traceback, and this folds that away.
        log.info("::group::Traceback")
        raise (AirflowFailException if isinstance(error, InputError) else AirflowException)(message) from None


def in_terms_of_the_form(message: str, fields: Collection[str]) -> str:
    def reword(found: re.Match[str]) -> str:
        name = found[1]
        if name == "model" and name not in fields and "promoteBy" in fields:
            return "the model field of groupcheck_audit"
        if name not in fields:
            return found[0]
        return name if message.endswith(("another ", "this "), 0, found.start()) else f"the {name} field"

    return _FLAG.sub(reword, message)


def short_lines(message: str) -> list[str]:
    """Each sentence starts a line. An indented line is a value to copy, and is never broken."""
    lines = []
    for line in message.splitlines():
        if line.startswith(" "):
            lines.append(line)
            continue
        is_item = line.startswith("* ")
        for sentence in [line] if is_item else _SENTENCE_END.split(line):
            indent = "  " if is_item else ""
            lines += textwrap.wrap(
                sentence, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
            )
    return lines
