"""Failures that are reported as a message, not as a traceback."""

import errno
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

# Spark, Arrow, torch and HDFS each pass it on as text inside an exception of their own.
_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded|DSQuotaExceededException")


class GroupcheckError(Exception):
    exit_code = 1


class InputError(GroupcheckError):
    """The user can mend it: the message names the cause and the fix."""

    exit_code = 2


class DiskFull(GroupcheckError):
    """It is not the input's fault, and a later try may succeed."""


@contextmanager
def disk_full_as_message() -> Iterator[None]:
    try:
        yield
    except DiskFull:
        raise
    except Exception as error:
        if not _comes_of_a_full_disk(error):
            raise
        raise DiskFull(
            "The disk is full, or its quota is used up. Free some space under the working path and in Spark's "
            "spark.local.dir, then run again. The outputs of earlier steps and runs are whole."
        ) from None


def _comes_of_a_full_disk(error: BaseException | None) -> bool:
    """Clearing up after it may fail too, and so hide it."""
    while error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or _DISK_FULL.search(str(error)):
            return True
        error = error.__context__
    return False


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no known word is close."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    close = get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[close[0]]}?" if close else ""
