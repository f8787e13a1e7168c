"""Failures that are reported as a message, not as a traceback."""

import errno
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

# Spark, Arrow, torch and HDFS each report a full disk only as text inside an exception of their own.
_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded|DSQuotaExceededException")


class GroupcheckError(Exception):
    exit_code = 1


class InputError(GroupcheckError):
    """A problem that the user can fix. The message names the cause and the fix."""

    exit_code = 2


class DiskFull(GroupcheckError):
    """The disk or its quota is full. The input is not at fault, so a retry may succeed."""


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
            "spark.local.dir, then run again. The outputs of earlier steps and runs are intact."
        ) from None


def _comes_of_a_full_disk(error: BaseException | None) -> bool:
    """Search the whole chain of exceptions, since a failed clean-up may hide the original error."""
    while error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or _DISK_FULL.search(str(error)):
            return True
        error = error.__context__
    return False


def suggest(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean ...?" to append to a message, or "" if no known word is close."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    close = get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[close[0]]}?" if close else ""
