"""Failures that are reported as a message, not as a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class GroupcheckError(Exception):
    exit_code = 1


class InputError(GroupcheckError):
    """The user can mend it: the message names the cause and the fix."""

    exit_code = 2


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no known word is close."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    close = get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[close[0]]}?" if close else ""
