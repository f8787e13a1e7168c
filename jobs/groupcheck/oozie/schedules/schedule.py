"""When a coordinator's actions are due, and how often a dataset has an instance."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from functools import cached_property

from groupcheck.oozie.el.basic_functions import BASIC
from groupcheck.oozie.el.scope import Functions, Scope
from groupcheck.oozie.errors import ExpressionError
from groupcheck.oozie.schedules.cron import Cron
from groupcheck.oozie.schedules.times import Recurrence, end_of, parse_time, parse_zone
from groupcheck.oozie.xml.properties import Properties

MINUTES = {"MINUTE": 1, "HOUR": 60, "DAY": 1440, "WEEK": 7 * 1440, "MONTH": 30 * 1440, "YEAR": 365 * 1440}
_UNITS = {
    "minutes": "MINUTE",
    "hours": "HOUR",
    "days": "DAY",
    "months": "MONTH",
    "endOfDays": "DAY",
    "endOfWeeks": "WEEK",
    "endOfMonths": "MONTH",
}


def period_functions(used: list[str]) -> Functions:
    """Return coord:days and the other frequency functions, which all return minutes.

    A day is not always 1,440 minutes, so each call also records its unit, as in Oozie, by appending its name to `used`.
    """

    def period(name: str) -> Callable[[int], int]:
        def function(count: int) -> int:
            used.append(name)
            return count * MINUTES[_UNITS[name]]

        return function

    return {f"coord:{name}": period(name) for name in _UNITS}


def frequency(template: str, properties: Properties) -> str:
    """Evaluate a frequency attribute into a cron expression, or a count and a unit such as `2 days`."""
    used = ["minutes"]
    scope = Scope(properties, {**BASIC, **period_functions(used)}, MINUTES)
    text = scope.text(scope.text(template)).strip()  # a property may hold ${coord:days(1)}
    if not text.removeprefix("-").isdecimal():
        return text
    count, rest = divmod(int(text[:18]), MINUTES[_UNITS[used[-1]]])
    if not 0 < int(text[:18]) < 1000 * MINUTES["YEAR"]:
        raise ExpressionError(f"The frequency must be from a minute to 1,000 years. It is {text:.30} minutes.")
    return f"{text} minutes" if rest else f"{count} {used[-1]}"


def recurrence(frequency: str, first: str, timezone: str) -> Recurrence | None:
    """Return the times of a frequency such as `2 days`, or None for a cron expression."""
    count, _, name = frequency.partition(" ")
    if name not in _UNITS or not count.isdecimal():
        return None
    zone, unit = parse_zone(timezone), _UNITS[name]
    time = end_of(unit, parse_time(first), zone) if name.startswith("endOf") else parse_time(first)
    return Recurrence(time, int(count), unit, zone)


@dataclass(frozen=True)
class Schedule:
    frequency: str
    start: str
    end: str
    timezone: str
    processing_timezone: str = "UTC"  # the server's time zone, in which cron is evaluated

    @cached_property
    def _zone(self) -> tzinfo:
        return parse_zone(self.processing_timezone)

    @cached_property
    def _times(self) -> Recurrence | Cron:
        """Cron ignores daylight saving. Oozie moves a cron time only while it catches up, and so repeats some days."""
        return recurrence(self.frequency, self.start, self.timezone) or Cron(self.frequency, self._zone)

    def after(self, time: datetime | None) -> datetime | None:
        """Return the next nominal time after `time`, or the first if `time` is None.

        The start is inclusive and the end is exclusive. Past the end, the result is None.
        """
        before_start = parse_time(self.start) - timedelta(seconds=1)
        found = self._times.after(max(time or before_start, before_start))
        return found if found < parse_time(self.end) else None

    def after_run(self, last: datetime) -> datetime | None:
        """Return the nominal time that follows a run, which release 0.2 may have made at a time that it had moved.

        A moved run has named the day that it fell on, so the cron time of that day is not run as well.
        """
        due = self.after(last)
        if not due or not isinstance(self._times, Cron):
            return due
        is_same_day = due.astimezone(self._zone).date() == last.astimezone(self._zone).date()
        was_moved = last in (self._as_moved(due), self._as_moved(due - timedelta(days=1)))
        return self.after(due) if is_same_day and was_moved else due

    def _as_moved(self, due: datetime) -> datetime | None:
        """Release 0.2 kept the start's local hour, for a cron time with no other in the day before it."""
        start, zone = parse_time(self.start), parse_zone(self.timezone)
        at_start, at_due = (time.astimezone(zone).dst() or timedelta() for time in (start, due))
        is_alone = self._times.after(due - timedelta(days=1)) == due
        return due + at_start - at_due if is_alone and bool(at_start) != bool(at_due) else None

    def latest(self, time: datetime) -> datetime | None:
        """Return the last nominal time that is not after `time`, if there is one."""
        time, span = min(time, parse_time(self.end)), timedelta(minutes=1)
        while not ((found := self.after(time - span)) and found <= time):
            if time - span < parse_time(self.start):
                return None
            span *= 2
        while (later := self.after(found)) and later <= time:
            found = later
        return found
