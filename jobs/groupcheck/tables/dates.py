"""Dates as people, databases and spreadsheets write them."""

import re
from datetime import date, datetime, timedelta

from dateutil import parser as date_parser

_LEAP_YEAR = r"\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00"
_MONTH_AND_DAY = r"(0[1-9]|1[0-2])(-(0[1-9]|1\d|2[0-8]))?|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
# Matches YYYY, YYYY-MM or YYYY-MM-DD, if the calendar has that date.
STANDARD_DATE = rf"^-?(?!0000)(\d{{4}}(-({_MONTH_AND_DAY}))?|({_LEAP_YEAR})-02-29)$"
# A spreadsheet's date serial: five digits that count days (1927 to 2118), and an optional fraction for the time of day.
# Shorter numbers are read as years by default.
SERIAL = r"^[1-7]\d{4}([.,]\d+)?$"
# Beside serials, these are no years but serials from before 1927. 0 and 9999 stand for a missing date.
EARLY_SERIAL = r"^([1-9]\d{1,2}|2[1-9]\d\d|[3-8]\d{3}|9[0-8]\d\d)([.,]\d+)?$"
WEEKDAY = r"(?:[A-Za-z]{2,9}\.?,? )?"

_TIME = r"(?:[T ,]+\d\d?:\d\d.*)?"
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)" + _TIME)
_COMPACT = re.compile(r"(\d{4})([01]\d)([0-3]\d)")
_YEAR_LAST = re.compile(WEEKDAY + r"(\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d{4})" + _TIME)
_SERIAL, _ANY_SERIAL = re.compile(SERIAL), re.compile(r"(\d{1,7})([.,]\d+)?")
_LAST_SERIAL = 2_958_465  # 9999-12-31


def read_date(text: str, day_first: bool | None, serials: bool | None) -> str:
    """Return the date as YYYY-MM-DD, or as much of that as is given.

    Text that is not a date is returned unchanged, and is later compared as text.
    """
    if match := _YEAR_FIRST.fullmatch(text) or _COMPACT.fullmatch(text):
        year, month, day = match.groups()
    elif match := _YEAR_LAST.fullmatch(text):
        first, mark, second, year = match.groups()
        if day_first is None and mark != "." and int(first) != int(second) and max(int(first), int(second)) <= 12:
            raise ValueError(f'{text!r} may have the day or the month first. Set "dayFirst" to true or false.')
        if day_first is None:
            day_first = int(second) <= 12
        day, month = (first, second) if day_first else (second, first)
    elif (serials or (serials is None and _SERIAL.match(text))) and (match := _ANY_SERIAL.fullmatch(text)):
        return _from_serial(int(match[1])) if int(match[1]) <= _LAST_SERIAL else text
    else:
        return _date_in_words(text)
    return f"{year}-{month:0>2}-{day:0>2}"


def _from_serial(days: int) -> str:
    # Excel counts 29 February 1900, which did not exist, as day 60.
    return (date(1899, 12, 30) + timedelta(days + (days < 60))).isoformat()


def _date_in_words(text: str) -> str:
    if not (re.search(r"[a-zA-Z]{3}", text) and re.search(r"\d{4}", text)):
        return text
    try:
        # Parse with two different defaults. A part that differs between the results was not in the text.
        one, other = (date_parser.parse(text, default=datetime(n, n, n), ignoretz=True) for n in (1, 3))
    except (ValueError, OverflowError):
        return text
    given = (one.year == other.year, one.month == other.month, one.day == other.day)
    return one.date().isoformat()[: 10 if given[2] else 7] if given[0] and given[1] else text
