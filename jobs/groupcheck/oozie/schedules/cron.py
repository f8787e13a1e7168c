"""Oozie's cron syntax, which is Quartz's without the seconds: Sunday is 1, and days may use L, W and #."""

import calendar
import re
from bisect import bisect_right
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, tzinfo

from groupcheck.oozie.errors import ExpressionError

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_LONGEST_GAP_DAYS = 41 * 366  # between two fifth Mondays of February


class Cron:
    def __init__(self, text: str, zone: tzinfo = UTC) -> None:
        """Parse a cron frequency. `zone` is the server's processing time zone, not the coordinator's timezone."""
        try:
            minutes, hours, days, months, weekdays = text.upper().split()
            self._times = [(h, m) for h in sorted(_numbers(hours, 0, 23)) for m in sorted(_numbers(minutes, 0, 59))]
            self._months = _numbers(_numbered(months, _MONTHS), 1, 12)
            rules = ((days, _day_of_month), (_numbered(weekdays, _WEEKDAYS), _day_of_week))
            self._days = [rule(field) for field, rule in rules if field not in ("*", "?")]
        except ValueError:
            raise ExpressionError(
                f'The frequency "{text}" is neither minutes nor cron. Cron has five fields, and its weekdays run from '
                "1 (Sunday) to 7."
            ) from None
        self._text, self._zone = text, zone

    def after(self, time: datetime) -> datetime:
        """Return the first matching time after `time`.

        If both the day of the month and the weekday are set, a day needs to match only one of them.
        """
        local = time.astimezone(self._zone)
        for ahead in range(_LONGEST_GAP_DAYS):
            day = local.date() + timedelta(days=ahead)
            if day.month in self._months and (not self._days or any(fits(day) for fits in self._days)):
                first = 0 if ahead else bisect_right(self._times, (local.hour, local.minute))
                if first < len(self._times):
                    hour, minute = self._times[first]
                    return datetime(day.year, day.month, day.day, hour, minute, tzinfo=self._zone).astimezone(UTC)
        raise ExpressionError(f'The frequency "{self._text}" names a day that never comes.')


def _numbered(field: str, names: tuple[str, ...]) -> str:
    return re.sub("|".join(names), lambda found: str(names.index(found[0]) + 1), field)


def _numbers(field: str, low: int, high: int) -> set[int]:
    found: set[int] = set()
    for part in field.split(","):
        if not (parts := re.fullmatch(r"(?:\*|(\d+)(?:-(\d+))?|(?=/))(?:/(\d+))?", part)):
            raise ValueError(part)
        first = int(parts[1] or low)
        last = int(parts[2] or (first if parts[1] and not parts[3] else high))
        if not (low <= first <= high and low <= last <= high):
            raise ValueError(part)
        run = [*range(first, last + 1)] or [*range(first, high + 1), *range(low, last + 1)]  # 22-2 wraps around
        found.update(run[:: int(parts[3] or 1)])
    return found


def _length(day: date) -> int:
    return calendar.monthrange(day.year, day.month)[1]


def _day_of_month(field: str) -> Callable[[date], bool]:
    if not (special := re.fullmatch(r"L(?:-(\d+))?W?|(\d+)W", field)):
        days = _numbers(field, 1, 31)
        return lambda day: day.day in days

    def fits(day: date) -> bool:
        wanted = int(special[2]) if special[2] else _length(day) - int(special[1] or 0)
        if not 1 <= wanted <= _length(day):
            return False
        if field.endswith("W"):
            working = (each for each in range(1, _length(day) + 1) if day.replace(day=each).weekday() < 5)
            return day.day == min(working, key=lambda each: abs(each - wanted))
        return day.day == wanted

    return fits


def _day_of_week(field: str) -> Callable[[date], bool]:
    special = re.fullmatch(r"([1-7])(?:L|#([1-5]))", field)
    weekdays = _numbers(special[1] if special else "7" if field == "L" else field, 1, 7)

    def fits(day: date) -> bool:
        if day.isoweekday() % 7 + 1 not in weekdays:
            return False
        return not special or ((day.day + 6) // 7 == int(special[2]) if special[2] else day.day + 7 > _length(day))

    return fits
