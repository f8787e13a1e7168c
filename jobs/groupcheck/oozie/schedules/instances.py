"""Which instances of a dataset an event asks for: those of given times, or the nth that exist."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from itertools import chain, islice, repeat
from typing import NamedTuple

from groupcheck.oozie.el.scope import Functions, Scope
from groupcheck.oozie.errors import ExpressionError
from groupcheck.oozie.schedules.times import Recurrence, parse_time
from groupcheck.oozie.xml.document import Element

MAX_INSTANCES = 10_000
_SEARCH = re.compile(r"(latest|future) (\d+) (\d+) (\d+)")


class Search(NamedTuple):
    """coord:latest or coord:future. They count only the instances that exist, backwards or forwards from a time."""

    direction: str
    first: int  # the ranks wanted, where 0 is the nearest instance that exists
    last: int
    reach: int  # how many instances past the nearest time are looked at

    def __str__(self) -> str:
        return " ".join(map(str, self))  # EL passes on only text

    def find(self, times: Recurrence, start: datetime, exists: Callable[[datetime], bool]) -> Iterator[datetime | None]:
        """Yield the time of each instance that is wanted, or None for one that is not there yet."""
        index, step = times.index_at(start), 1 if self.direction == "future" else -1
        indexes = range(index, max(index + step * (self.reach + 1), -1), step) if index >= 0 else ()
        existing = filter(exists, map(times.at, indexes))
        return islice(chain(existing, repeat(None)), self.first, self.last + 1)


def search_functions() -> Functions:
    def latest_range(oldest: int, newest: int) -> str:
        if max(oldest, newest) > 0:
            raise ExpressionError("coord:latest counts backwards, so it takes 0 or less.")
        return str(Search("latest", -newest, -oldest, MAX_INSTANCES))

    def future_range(first: int, last: int, reach: int) -> str:
        if min(first, last) < 0 or not 0 < reach <= MAX_INSTANCES:
            raise ExpressionError(f"coord:future takes 0 or more, and then a limit from 1 to {MAX_INSTANCES:,}.")
        return str(Search("future", first, last, reach))

    def latest(offset: int) -> str:
        return latest_range(offset, offset)

    def future(offset: int, reach: int) -> str:
        return future_range(offset, offset, reach)

    return {
        "coord:latest": latest,
        "coord:latestRange": latest_range,
        "coord:future": future,
        "coord:futureRange": future_range,
    }


def wanted_by(event: Element, times: Recurrence, scope: Scope) -> list[datetime | Search]:
    """Evaluate an event's instances.

    As in Oozie, a range lists the newest first, and times before the dataset's initial instance are left out.
    """
    if event.first("instance"):
        listed = [each for element in event.all("instance") for each in _evaluated(element, scope)]
        indexes = [each if isinstance(each, Search) else times.index_at(each) for each in listed]
    else:
        start, end = (_evaluated(event.child(tag), scope)[0] for tag in ("start-instance", "end-instance"))
        indexes = _between(event, times, start, end)
    if any(isinstance(each, Search) and each.last < each.first for each in indexes):
        raise _reversed(event)
    if sum(each.last + 1 if isinstance(each, Search) else 1 for each in indexes) > MAX_INSTANCES:
        raise ExpressionError(f"{event['name']} has over {MAX_INSTANCES:,} instances, the limit.")
    kept = (each for each in indexes if isinstance(each, Search) or each >= 0)
    return [each if isinstance(each, Search) else times.at(each) for each in kept]


def _evaluated(element: Element, scope: Scope) -> list[datetime | Search]:
    text = scope.text(scope.text(element.text)).strip()  # a property may hold ${coord:current(0)}
    if search := _SEARCH.fullmatch(text):
        return [Search(search[1], int(search[2]), int(search[3]), int(search[4]))]
    return [parse_time(each) for each in text.split(",")]


def _between(event: Element, times: Recurrence, start: datetime | Search, end: datetime | Search) -> list[int | Search]:
    if isinstance(start, datetime) and isinstance(end, datetime):
        before, last = times.index_at(start - timedelta(seconds=1)), times.index_at(end)
        if last < before:
            raise _reversed(event)
        return list(range(last, max(before, -1), -1)[: MAX_INSTANCES + 1])
    if isinstance(start, datetime) or isinstance(end, datetime) or start.direction != end.direction:
        raise ExpressionError(f"If one end of {event['name']} is coord:latest or coord:future, the other must be too.")
    return [end._replace(last=start.last) if end.direction == "latest" else end._replace(first=start.first)]


def _reversed(event: Element) -> ExpressionError:
    return ExpressionError(f"The start-instance of {event['name']} is after its end-instance.")
