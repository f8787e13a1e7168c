"""Failures that are reported as a message, not as a traceback."""

import errno
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

# Spark, Arrow, torch and HDFS each report a full disk only as text inside an exception of their own.
_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded|DSQuotaExceededException")
# The same holds for a store that does not answer, in the words of Arrow, Hadoop, delta-rs and an executor.
_OUTAGE = re.compile(
    r"(?:AWS Error (?:NETWORK_CONNECTION|SERVICE_UNAVAILABLE|SLOW_DOWN|INTERNAL_FAILURE|REQUEST_TIMEOUT|THROTTLING)"
    r"|AWS Error UNKNOWN \(HTTP status 5|Unable to execute HTTP request|[Ee]rror sending request"
    r"|BlockMissingException|SafeModeException|StandbyException|could only be written to|All datanodes \S+ are bad"
    r"|Call From \S+ to \S+ failed|communicating with HDFS|groupcheck\.errors\.StoreUnavailable: ).*"
)


class GroupcheckError(Exception):
    exit_code = 1


class InputError(GroupcheckError):
    """A problem that the user can fix. The message names the cause and the fix."""

    exit_code = 2


class HeldBack(GroupcheckError):
    """The run differs so much from the one before that it was not let through. The message says what releases it."""

    exit_code = 3


class DiskFull(GroupcheckError):
    """The disk or its quota is full. The input is not at fault, so a retry may succeed."""


class StoreUnavailable(GroupcheckError):
    """HDFS or an object store does not answer, so a retry may succeed.

    It is no OSError, so that code which handles a missing or unreadable file never takes it for one.
    """

    def __str__(self) -> str:
        store, reason = self.args
        return f"{store} is unavailable: {reason.rstrip('.')}. Nothing is lost. Run again when it is back."


def outage_behind(error: BaseException | None, path: str = "") -> StoreUnavailable | None:
    """The outage that led to this error, if one did, even where a reader has since blamed its input."""
    store = re.sub(r"(?<=://)(?:[^/]*@)?([^/]*).*", r"\1", path, flags=re.DOTALL) or "The store"
    while error:
        if isinstance(error, StoreUnavailable):
            return error
        if found := _OUTAGE.search(str(error)):
            relayed = re.search(r"StoreUnavailable: (.+?) is unavailable: (.*)\. Nothing is lost", found[0])
            return StoreUnavailable(*(relayed.groups() if relayed else (store, found[0][:400])))
        error = error.__context__
    return None


@contextmanager
def disk_full_as_message() -> Iterator[None]:
    """Report a full disk, or an outage, as what it is. Either may surface as any other error."""
    try:
        yield
    except (DiskFull, StoreUnavailable):
        raise
    except Exception as error:
        if outage := outage_behind(error):
            raise outage from None
        if not _comes_of_a_full_disk(error):
            raise
        raise DiskFull(
            "The disk is full, or its quota is used up. Free some space under the working path and in the folder for "
            "temporary files (TMPDIR, or on Spark spark.local.dir), then run again. "
            "The outputs of earlier steps and runs are intact."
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
