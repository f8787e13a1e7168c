"""How new each record is, by a column of dates, times or numbers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser as date_parser

from groupcheck.config import Config, FieldConfig
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.outputs.export.real_values import REAL, exact_numbers, field_of, standing
from groupcheck.outputs.export.record_table import RecordTable
from groupcheck.outputs.export.texts import as_text, is_number
from groupcheck.tables import spelling, values
from groupcheck.tables.dates import SERIAL, STANDARD_DATE

_FLAG = "--newestBy"
_STANDARD_DATE, _SERIAL = re.compile(STANDARD_DATE), re.compile(SERIAL)
_TIME_OF_DAY = re.compile(r"(?<![\d:])\d\d?(:\d\d| ?[ap]\.?m\b)", re.IGNORECASE)
# dateutil would take GMT+2 for two hours behind, as POSIX does. JavaScript adds the zone's name in brackets.
_AROUND_AN_OFFSET = re.compile(r"(GMT|UTC)(?=[-+]\d)|(?<=\d) \(.*\)$")
_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", r"(?:0?[1-9]|1[0-2])", r"(?:0?[1-9]|[12]\d|3[01])"
_COMPACT_DATE = rf"{_YEAR}(?:0[1-9]|1[0-2])[0-3]\d"
# A column of only these would pass for numbers, in another order than its dates.
_DATES_LIKE_NUMBERS = (rf"{_MONTH}\.{_YEAR}", rf"(?:{_DAY}[01]\d|{_MONTH}[0-3]\d){_YEAR}")
_YEAR_AND_MONTH = rf"({_YEAR})\.({_MONTH})"
_FRACTION_OF_A_SECOND = re.compile(r"(?<=:\d\d:\d\d)[.,](\d+)")
# No record was written on 30 February, or at a time that is given without a digit.
_NO_TIME_AT_ALL = re.compile(r"\d{4}-(0[1-9]|1[0-2])-(29|3[01])|\D*")


class Recency:
    def __init__(self, records: RecordTable, place: int, config: Config, day_first: bool | None) -> None:
        self._place, self._config, self._spool = place, config, records.spool
        self._column = records.columns[place]
        for _, chunk in records.chunks(json_as_text=True):
            self._spool.add(_FLAG, pa.table({"value": self._real_values(chunk[place]).drop_null().unique()}))
        if not any(map(len, self._distinct_values())):
            raise InputError(f'"{self._column.name}" is empty in every record. Name another column in {_FLAG}.')
        configured = field_of(self._column, config)
        self._is_field = configured is not None and configured.type in ("number", "date")
        self._holds_months = not self._is_field and self._are_months()
        field = configured if configured and self._is_field else self._as_numbers() or FieldConfig(type="date")
        if day_first is not None and field.type == "date":
            field = field.model_copy(update={"day_first": day_first})
        self._field, self._has_warned = spelling.settled(field, self._occurs), False
        if field.type == "date":
            with _in_terms_of_flags():
                spelling.refuse_guess(self._field, self._occurs, f'"{self._column.name}"')

    def of(self, chunk: pa.Table) -> np.ndarray:
        """Rank the rows, with the newest highest. One that has no time gets 0."""
        encoded = self._real_values(chunk[self._place]).dictionary_encode()
        times = self._times(encoded.dictionary)
        ranks = {time: rank for rank, time in enumerate(sorted({time for time in times if time is not None}), 1)}
        return pa.array(map(ranks.get, times), pa.int64()).take(encoded.indices).fill_null(0).to_numpy()

    def _times(self, texts: pa.Array) -> list[Any]:
        name = f'"{self._column.name}"'
        if self._holds_months:
            return [tuple(map(int, text.split("."))) for text in texts.to_pylist()]
        if self._field.type == "number":
            return exact_numbers(texts, self._field, name)
        with _in_terms_of_flags():
            days = values.parse(texts, self._field, name)
        return list(map(self._time, texts.to_pylist(), days.to_pylist()))

    def _real_values(self, column: pa.ChunkedArray) -> pa.Array:
        encoded = pc.utf8_trim_whitespace(as_text(column)).dictionary_encode()
        texts = encoded.dictionary
        return pc.if_else(standing(texts, self._column, self._config) == REAL, texts, None).take(encoded.indices)

    def _distinct_values(self) -> Iterator[pa.Array]:
        return (table["value"].combine_chunks() for table in self._spool.tables(_FLAG))

    def _occurs(self, pattern: str) -> bool:
        return any(pc.match_substring_regex(texts, pattern).true_count for texts in self._distinct_values())

    def _all_are(self, *patterns: str) -> bool:
        whole = f"^(?:{'|'.join(patterns)})$"
        return not any(pc.match_substring_regex(texts, whole).false_count for texts in self._distinct_values())

    def _are_months(self) -> bool:
        """Whether 2024.10 comes after 2024.9. Raise if fractions may be months or parts of a version, or may not."""
        if is_number(self._column.type):
            return False
        if not (self._occurs(r"^\d+\.\d$") and self._all_are(r"\d{1,4}(\.\d\d?)?")):
            return False
        # No program writes one number as 2024.9 and another as 2024.10.
        has_zero, may_be_months = self._occurs(r"\.[1-9]0$"), self._all_are(_YEAR, _YEAR_AND_MONTH)
        if has_zero and may_be_months:
            return True
        if has_zero or (may_be_months and self._occurs(r"\.\d\d$")):
            raise InputError(
                f'"{self._column.name}" may hold fractions, or months or versions in which .11 comes after .9. '
                f"Write the same number of digits after every point, or name another column in {_FLAG}."
            )
        return False

    def _as_numbers(self) -> FieldConfig | None:
        """How to read the column as numbers, if that is what it holds."""
        if self._occurs(r"\d[-/:]\d") or self._all_are(_YEAR):
            return None
        if self._all_are(_YEAR, _COMPACT_DATE, SERIAL) and self._occurs(f"^{_COMPACT_DATE}$"):
            return None
        if any(map(self._all_are, _DATES_LIKE_NUMBERS)) or (
            self._all_are(_YEAR, SERIAL) and self._occurs(f"^{_YEAR}$")
        ):
            raise InputError(
                f'"{self._column.name}" may hold numbers or dates, and the two would have different orders. '
                f"Write its dates as 2024-01-31, or name another column in {_FLAG}."
            )
        field = FieldConfig(type="number", decimal="." if is_number(self._column.type) else None)
        field = spelling.settled(field, self._occurs)
        try:
            spelling.refuse_guess(field, self._occurs, _FLAG)
        except InputError:
            raise InputError(
                f'"{self._column.name}" has values like 1.234 beside others like 950, and the point may be a decimal '
                'point or a thousands mark. Make it a number field with "decimal" and run again, or name another '
                f"column in {_FLAG}."
            ) from None
        with suppress(InputError):
            for texts in self._distinct_values():
                values.parse(texts, field, _FLAG)
            return field
        return None

    def _time(self, text: str, day: str | None) -> Decimal | None:
        """The parser of values gives only the day, so the time is added here. A time without a zone counts as UTC."""
        with suppress(ValueError, OverflowError):
            if day and _STANDARD_DATE.match(day):
                return _seconds(text, datetime.fromisoformat(f"{day}-01-01"[:10]))
        problem = f'"{self._column.name}" holds {text!r:.100}, which is not a date with a four-digit year'
        if not self._is_field:
            raise InputError(f"{problem}. Fix it, or name a column of only dates or only numbers in {_FLAG}.")
        if not _NO_TIME_AT_ALL.fullmatch(day or ""):
            raise InputError(
                f"{problem}, so its record's age is not known. Fix it, or list it in the field's placeholders, and "
                f"run again. Or name another column in {_FLAG}."
            )
        if not self._has_warned:  # the run accepted it, and to fix it now would be to change the run's input
            log.warning(f"warning: {problem}. Records with such a value count as the oldest.")
            self._has_warned = True
        return None


@contextmanager
def _in_terms_of_flags() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(str(error).replace('"dayFirst"', "--dayFirst")) from None


def _offset(zone: str | None, seconds: int | None) -> int | None:
    if zone and seconds is None:
        raise InputError(f"{_FLAG}: the zone {zone} may stand for several. Write times in UTC, or with +01:00 or so.")
    return seconds


def _seconds(text: str, day: datetime) -> Decimal:
    """Since 1970. The fraction is read apart, as a datetime has no nanoseconds."""
    fraction = Decimal(0)
    if time := _TIME_OF_DAY.search(text):
        if digits := _FRACTION_OF_A_SECOND.search(text):
            fraction = Decimal(f"0.{digits[1]}")
        try:
            day = datetime.fromisoformat(f"{day.date()}T{text[time.start() :]}")
        except ValueError:
            day = date_parser.parse(_AROUND_AN_OFFSET.sub("", text[time.start() :]), default=day, tzinfos=_offset)
    elif (serial := _SERIAL.match(text)) and serial[1]:
        fraction = Decimal(f"0.{serial[1][1:]}") * 86_400
    return int(day.replace(microsecond=0, tzinfo=day.tzinfo or UTC).timestamp()) + fraction
