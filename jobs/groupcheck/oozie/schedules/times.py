"""Parses and formats Oozie's times, and computes how they recur across daylight-saving changes."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from dateutil.relativedelta import SU, relativedelta

from groupcheck.oozie.errors import ExpressionError

# The longest that each unit can be, in minutes.
_UNITS = {"MINUTE": 1, "HOUR": 60, "DAY": 1440, "WEEK": 7 * 1440, "MONTH": 31 * 1440, "YEAR": 366 * 1440}
_TIME = re.compile(r"(\d{4}-\d\d?-\d\d?)T(\d\d?):(\d\d?)(Z|[+-]\d\d:?\d\d)")
# Java's ZoneId.SHORT_IDS. Note that BST is Bangladesh, and that PST has daylight saving while EST does not.
_SHORT_ZONES = {
    "ACT": "Australia/Darwin",
    "AET": "Australia/Sydney",
    "AGT": "America/Argentina/Buenos_Aires",
    "ART": "Africa/Cairo",
    "AST": "America/Anchorage",
    "BET": "America/Sao_Paulo",
    "BST": "Asia/Dhaka",
    "CAT": "Africa/Harare",
    "CNT": "America/St_Johns",
    "CST": "America/Chicago",
    "CTT": "Asia/Shanghai",
    "EAT": "Africa/Addis_Ababa",
    "ECT": "Europe/Paris",
    "EST": "GMT-05:00",
    "HST": "GMT-10:00",
    "IET": "America/Indiana/Indianapolis",
    "IST": "Asia/Kolkata",
    "JST": "Asia/Tokyo",
    "MIT": "Pacific/Apia",
    "MST": "GMT-07:00",
    "NET": "Asia/Yerevan",
    "NST": "Pacific/Auckland",
    "PLT": "Asia/Karachi",
    "PNT": "America/Phoenix",
    "PRT": "America/Puerto_Rico",
    "PST": "America/Los_Angeles",
    "SST": "Pacific/Guadalcanal",
    "VST": "Asia/Ho_Chi_Minh",
}


def parse_time(text: str) -> datetime:
    try:
        if (found := _TIME.fullmatch(text.strip())) and int(found[2]) <= 24 and int(found[3]) < 60:
            day = datetime.strptime(found[1] + found[4], "%Y-%m-%d%z")
            return (day + timedelta(hours=int(found[2]), minutes=int(found[3]))).astimezone(UTC)
    except (ValueError, OverflowError):
        pass
    raise ExpressionError(f"{text!r:.60} is not a time. Write one such as 2025-01-31T08:00Z.")


def offset_of(text: str) -> timezone | None:
    """Return the offset that a time is written with, or None if the text is not a time."""
    found = _TIME.fullmatch(text.strip())
    return parse_fixed_zone("GMT" + found[4].removeprefix("Z")) if found else None


def with_zone(text: str, zone: timezone) -> str:
    """Complete a time that was written without an offset. Oozie takes times only in its processing zone, `zone`."""
    completed = text.strip() + ("Z" if zone == UTC else _offset_text(zone))
    return completed if _TIME.fullmatch(completed) else text


def time_text(time: datetime, zone: timezone = UTC) -> str:
    """Format a time without converting it, and append the offset of `zone`. Use `time_in` to convert it too."""
    return time.strftime("%Y-%m-%dT%H:%M") + ("Z" if zone == UTC else _offset_text(zone))


def time_in(time: datetime, zone: timezone) -> str:
    """Convert a time to the processing time zone `zone`, and format it as Oozie does."""
    return time_text(time.astimezone(zone), zone)


def zone_name(zone: timezone) -> str:
    return "UTC" if zone == UTC else f"GMT{_offset_text(zone)}"


def _offset_text(zone: timezone) -> str:
    return datetime(2000, 1, 1, tzinfo=zone).strftime("%z")


def parse_fixed_zone(name: str) -> timezone | None:
    """Parse UTC or an offset such as GMT+0800. Return None for any other name."""
    if name in ("UTC", "GMT"):
        return UTC
    if not (found := re.fullmatch(r"GMT([+-])([01]?\d|2[0-3]):?([0-5]\d)?", name)):
        return None
    return timezone(int(f"{found[1]}1") * timedelta(hours=int(found[2]), minutes=int(found[3] or 0)))


def parse_zone(name: str) -> tzinfo:
    full_name = _SHORT_ZONES.get(name, name)
    try:
        return parse_fixed_zone(full_name) or ZoneInfo(full_name)
    except (KeyError, OSError, ValueError):
        raise ExpressionError(f'"{name}" is not a time zone. Write one such as Europe/Rome or GMT+05:30.') from None


def shifted(time: datetime, count: int, unit: str, zone: tzinfo = UTC) -> datetime:
    """Add `count` units to a time. Minutes and hours are elapsed time; longer units keep the time of day in `zone`."""
    if unit not in _UNITS:
        raise ExpressionError(f'"{unit}" is not a unit of time. The units are {", ".join(_UNITS)}.')
    try:
        start = time.astimezone(UTC if unit in ("MINUTE", "HOUR") else zone)
        return (start + relativedelta(**{f"{unit.lower()}s": count})).astimezone(UTC) if count else time  # type: ignore[arg-type]
    except (ValueError, OverflowError):
        raise ExpressionError(f"{time_text(time)} plus {count} {unit} is outside the calendar.") from None


def end_of(unit: str, time: datetime, zone: tzinfo) -> datetime:
    """Return the midnight that ends the day, week or month of `time`. Weeks start on Sunday."""
    steps = {
        "DAY": relativedelta(days=1),
        "WEEK": relativedelta(days=1, weekday=SU),
        "MONTH": relativedelta(months=1, day=1),
    }
    return (time.astimezone(zone) + steps[unit]).replace(hour=0, minute=0).astimezone(UTC)


@dataclass(frozen=True)
class Recurrence:
    """The times that repeat every `count` units from `first`."""

    first: datetime
    count: int
    unit: str
    zone: tzinfo

    @property
    def period(self) -> timedelta:
        """Return the time between two occurrences, if no clock changes and each month has 31 days."""
        return timedelta(minutes=self.count * _UNITS[self.unit])

    def at(self, index: int) -> datetime:
        """Return the occurrence at `index`.

        It is computed from the first, so a short month does not shift later ones.
        """
        return shifted(self.first, index * self.count, self.unit, self.zone)

    def index_at(self, time: datetime) -> int:
        """Return the index of the last occurrence that is not after `time`."""
        index = (time - self.first) // self.period
        while self.at(index) > time:
            index -= 1
        while self.at(index + 1) <= time:
            index += 1
        return index

    def after(self, time: datetime) -> datetime:
        return self.at(max(self.index_at(time) + 1, 0))


def format_time(time: datetime, pattern: str, zone: timezone = UTC) -> str:
    """Format a time with a pattern of Java's SimpleDateFormat, in the US locale."""
    time = time.astimezone(zone)

    def part(found: re.Match[str]) -> str:
        if not (letter := found[1]):
            return found[0][1:-1].replace("''", "'") or "'"
        width = len(found[0])
        if letter == "E" or (letter == "M" and width > 2):
            return time.strftime({"E": "%A", "M": "%B"}[letter])[: 3 if width < 4 else None]
        if letter in _NUMBERS:
            number = _NUMBERS[letter](time)
            return f"{number % 100 if letter in 'yY' and width == 2 else number:0{width}}"
        if letter in "zZX":
            return _formatted_zone(zone, letter, width)
        texts = {"a": "AM" if time.hour < 12 else "PM", "G": "AD"}
        if letter not in texts:
            raise ExpressionError(f"The letter {letter} in {pattern!r} is not part of a date. Put it in single quotes.")
        return texts[letter]

    return re.sub(r"''|'(?:[^']|'')*+'|([a-zA-Z])\1*", part, pattern)


def _formatted_zone(zone: timezone, letter: str, width: int) -> str:
    offset = _offset_text(zone)
    with_colon = f"{offset[:3]}:{offset[3:]}"
    if letter == "Z":
        return offset
    if letter == "X":
        return "Z" if zone == UTC else {1: offset[:3], 2: offset}.get(width, with_colon)
    if zone != UTC:
        return f"GMT{with_colon}"
    return "UTC" if width < 4 else "Coordinated Universal Time"


def _saturday(time: datetime) -> datetime:
    """Return the Saturday that ends the week of `time`. A week belongs to the year that it ends in."""
    return time + timedelta(days=6 - time.isoweekday() % 7)


_NUMBERS: dict[str, Callable[[datetime], int]] = {
    "y": lambda time: time.year,
    "Y": lambda time: _saturday(time).year,
    "M": lambda time: time.month,
    "w": lambda time: (_saturday(time).timetuple().tm_yday + 6) // 7,
    "W": lambda time: (time.day + time.replace(day=1).isoweekday() % 7 + 6) // 7,
    "D": lambda time: time.timetuple().tm_yday,
    "d": lambda time: time.day,
    "F": lambda time: (time.day + 6) // 7,
    "u": lambda time: time.isoweekday(),
    "H": lambda time: time.hour,
    "k": lambda time: time.hour or 24,
    "K": lambda time: time.hour % 12,
    "h": lambda time: time.hour % 12 or 12,
    "m": lambda time: time.minute,
    "s": lambda time: 0,
    "S": lambda time: 0,
}
