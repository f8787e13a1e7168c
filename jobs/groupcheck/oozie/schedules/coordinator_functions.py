"""The coord: functions of EL.

A coordinator checks its expressions against them when it is loaded, and each of its actions evaluates them.
"""

import calendar
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import cached_property

from groupcheck.oozie.el.basic_functions import BASIC
from groupcheck.oozie.el.scope import Functions, property_or_unset
from groupcheck.oozie.errors import ExpressionError
from groupcheck.oozie.schedules.coordinator import Coordinator
from groupcheck.oozie.schedules.instances import MAX_INSTANCES, search_functions
from groupcheck.oozie.schedules.schedule import period_functions
from groupcheck.oozie.schedules.times import (
    Recurrence,
    end_of,
    format_time,
    parse_time,
    parse_zone,
    shifted,
    time_in,
    time_text,
)
from groupcheck.oozie.xml.document import Element
from groupcheck.oozie.xml.properties import Properties


@dataclass(frozen=True)
class ActionContext:
    """What the functions read from the coordinator action that evaluates them."""

    coordinator: Coordinator
    properties: Properties
    nominal: datetime
    actual: datetime
    id: str
    in_utc: bool = False  # whether to read every time zone as UTC, which shows what daylight saving changes

    @property
    def root(self) -> Element:
        return self.coordinator.root

    @cached_property
    def processing_zone(self) -> timezone:
        return self.coordinator.server(self.properties).zone

    def zone_read_as(self, name: str) -> str:
        return "UTC" if self.in_utc else name


def instance_functions(action: ActionContext, times: Recurrence) -> Functions:
    """Return the functions for <instance>, <start-instance> and <end-instance>. `times` are the dataset's instances."""

    def instance(offset: int) -> datetime:
        return times.at(times.index_at(action.nominal) + offset)

    def current(offset: int) -> str:
        return time_in(instance(offset), action.processing_zone)

    def current_range(oldest: int, newest: int) -> str:
        if not 0 <= newest - oldest < MAX_INSTANCES:
            raise ExpressionError(f"A range goes from older to newer, over at most {MAX_INSTANCES:,} instances.")
        return ",".join(map(current, range(newest, oldest - 1, -1)))

    def offset(count: int, unit: str) -> str:
        return time_in(shifted(instance(0), count, unit, times.zone), action.processing_zone)

    def absolute(time: str) -> str:
        return time

    def moved(offset: int) -> datetime:
        return shifted(action.nominal, offset * times.count, times.unit, times.zone)

    def hours_in_day(offset: int) -> int:
        end = end_of("DAY", moved(offset), times.zone)
        return (end - shifted(end, -1, "DAY", times.zone)) // timedelta(hours=1)

    def days_in_month(offset: int) -> int:
        local = moved(offset).astimezone(times.zone)
        return calendar.monthrange(local.year, local.month)[1]

    def zone_gap() -> int:
        app_zone = parse_zone(action.zone_read_as(action.properties.expand(action.root["timezone"])))
        dataset, coordinator = (action.nominal.astimezone(zone).replace(tzinfo=None) for zone in (times.zone, app_zone))
        return (dataset - coordinator) // timedelta(minutes=1)

    def end_of_nth(unit: str) -> Callable[[int], str]:
        def function(offset: int) -> str:
            end = end_of(unit, action.nominal, times.zone)
            return time_in(shifted(end, offset, unit, times.zone), action.processing_zone)

        return function

    return {
        **common_functions(action),
        **{f"coord:endOf{unit.title()}s": end_of_nth(unit) for unit in ("DAY", "WEEK", "MONTH")},
        **search_functions(),
        "coord:current": current,
        "coord:currentRange": current_range,
        "coord:offset": offset,
        "coord:absolute": absolute,
        "coord:hoursInDay": hours_in_day,
        "coord:daysInMonth": days_in_month,
        "coord:tzOffset": zone_gap,
    }


def common_functions(action: ActionContext) -> Functions:
    def conf(name: str) -> str:
        return property_or_unset(action.properties, name)

    def formatted(time: str, pattern: str) -> str:
        return format_time(parse_time(time), pattern, action.processing_zone)

    def date_offset(time: str, count: int, unit: str) -> str:
        return time_in(shifted(parse_time(time), count, unit, action.processing_zone), action.processing_zone)

    def zone_offset(time: str, zone: str) -> str:
        """Write the local time in `zone` with the server's offset, so that formatTime shows that local time."""
        return time_text(parse_time(time).astimezone(parse_zone(action.zone_read_as(zone))), action.processing_zone)

    def epoch(time: str, milliseconds: str) -> str:
        return str(int(parse_time(time).timestamp()) * (1000 if milliseconds.lower() == "true" else 1))

    return {
        **BASIC,
        **period_functions([]),
        "coord:conf": conf,
        "coord:user": lambda: conf("user.name"),
        "coord:name": lambda: action.properties.expand(action.root["name"]),
        "coord:actionId": lambda: action.id,
        "coord:nominalTime": lambda: time_in(action.nominal, action.processing_zone),
        "coord:actualTime": lambda: time_in(action.actual, action.processing_zone),
        "coord:formatTime": formatted,
        "coord:dateOffset": date_offset,
        "coord:dateTzOffset": zone_offset,
        "coord:epochTime": epoch,
    }
