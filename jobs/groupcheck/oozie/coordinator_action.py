"""A coordinator's action at one nominal time: its data, its properties and the coord: functions."""

import calendar
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import cached_property
from typing import TYPE_CHECKING, Any

from groupcheck.oozie.basic_functions import BASIC
from groupcheck.oozie.document import Element
from groupcheck.oozie.el import Functions, Scope, arities, property_or_unset
from groupcheck.oozie.errors import ExpressionError
from groupcheck.oozie.hollow import Hollow
from groupcheck.oozie.properties import Properties, configuration
from groupcheck.oozie.schedule import MINUTES, frequency, period_functions, recurrence
from groupcheck.oozie.times import Recurrence, end_of, format_time, parse_time, parse_zone, shifted, time_in, time_text

if TYPE_CHECKING:
    from groupcheck.oozie.coordinator import Coordinator

MAX_INSTANCES = 10_000
_URI_PARTS = {"YEAR": "%Y", "MONTH": "%m", "DAY": "%d", "HOUR": "%H", "MINUTE": "%M"}


@dataclass(frozen=True)
class CoordinatorAction:
    coordinator: "Coordinator"
    properties: Properties
    nominal: datetime
    actual: datetime
    id: str

    @cached_property
    def processing_zone(self) -> timezone:
        return self.coordinator.server(self.properties).zone

    def workflow_properties(self) -> dict[str, str]:
        scope = Scope(self.properties, _functions(self), MINUTES)
        return {
            scope.text(name): scope.text(text)
            for name, text in configuration(self.coordinator.workflow.within("configuration")).items()
        }

    def app_path(self) -> str:
        return Scope(self.properties, _functions(self), preview=True).text(
            self.coordinator.workflow.child("app-path").text
        )

    def is_overtaken(self, now: datetime) -> bool:
        """Whether the execution order skips it."""
        execution = self.coordinator.controls(self.properties).execution
        if execution == "LAST_ONLY":
            following = self.coordinator.schedule(self.properties).after(self.nominal)
            return following is not None and following < now
        return execution == "NONE" and now > self.nominal + timedelta(minutes=1)

    def awaited(self, name: str) -> list[str]:
        """The paths that must exist before the workflow starts."""
        event = self.coordinator.inputs[name]
        flag = Scope(self.properties, _functions(self)).text(self._dataset(event).text_of("done-flag", "_SUCCESS"))
        return [f"{uri}/{flag}" if flag else uri for uri in self.uris(event)]

    def uris(self, event: Element) -> list[str]:
        template, functions = self._dataset(event).child("uri-template").text, _functions(self)
        uris = []
        for time in self._instances(event):
            parts = {name: time.astimezone(self.processing_zone).strftime(form) for name, form in _URI_PARTS.items()}
            uris.append(_evaluated_twice(template, Scope(self.properties.with_given(parts), functions)))
        return uris

    def _dataset(self, event: Element) -> Element:
        return self.coordinator.dataset_of(event, self.properties)

    def _instances(self, event: Element) -> list[datetime]:
        """A range comes newest first, and instances before the dataset's first are left out, as in Oozie."""
        dataset, plain = self._dataset(event), Scope(self.properties, BASIC)
        period = frequency(dataset["frequency"], self.properties)
        if not (times := recurrence(period, plain.text(dataset["initial-instance"]), plain.text(dataset["timezone"]))):
            raise dataset.refusal(f'the frequency "{period}" is not supported for a dataset.')
        scope = Scope(self.properties, _functions(self, times), MINUTES)

        def time_of(element: Element) -> datetime:
            return parse_time(scope.text(element.text))

        if event.first("instance"):
            indexes: Any = [times.index_at(time_of(each)) for each in event.all("instance")]
        else:
            before = times.index_at(time_of(event.child("start-instance")) - timedelta(seconds=1))
            last = times.index_at(time_of(event.child("end-instance")))
            if last < before:
                raise ExpressionError(f"The start-instance of {event['name']} is after its end-instance.")
            indexes = range(last, max(before, -1), -1)
        if len(indexes) > MAX_INSTANCES:
            raise ExpressionError(f"{event['name']} has over {MAX_INSTANCES:,} instances, the limit.")
        return [times.at(index) for index in indexes if index >= 0 and self.nominal >= times.first]


def _evaluated_twice(template: str, scope: Scope) -> str:
    """Oozie evaluates a uri-template at submission, and the result again for each instance.

    Apps rely on that to compute with the instance's time: ${"$"}{MONTH + 0} is the month without its leading zero.
    """
    once = scope.text(template)
    twice = scope.text(once) if "${" in once else once
    return Hollow(twice) if isinstance(once, Hollow) else twice


def known_functions() -> dict[str, int]:
    """Each with its number of arguments."""
    return arities(_functions(None, True) | _functions(None))


def _functions(action: Any, times: Any = None) -> dict[str, Any]:
    """Those of a dataset's instances if it has `times`, or else those of the workflow's configuration."""

    def conf(name: str) -> str:
        return property_or_unset(action.properties, name)

    def events(tag: str) -> Any:
        def function(name: str) -> str:
            found = [each for each in action.coordinator.root.within(tag) if each["name"] == name]
            if not found:
                raise ExpressionError(f"<{tag}> has no event {name}.")
            uris = action.uris(found[0])
            return uris[0] if len(uris) == 1 else ",".join(uris)  # a join would lose the mark of a hollow path

        return function

    def formatted(time: str, pattern: str) -> str:
        return format_time(parse_time(time), pattern, action.processing_zone)

    def date_offset(time: str, count: int, unit: str) -> str:
        return time_in(shifted(parse_time(time), count, unit, action.processing_zone), action.processing_zone)

    def zone_offset(time: str, zone: str) -> str:
        """The clock time of `zone` with the server's offset, so that formatTime shows that clock time."""
        return time_text(parse_time(time).astimezone(parse_zone(zone)), action.processing_zone)

    def epoch(time: str, milliseconds: str) -> str:
        return str(int(parse_time(time).timestamp()) * (1000 if milliseconds.lower() == "true" else 1))

    functions = {
        **BASIC,
        **period_functions([]),
        "coord:conf": conf,
        "coord:user": lambda: conf("user.name"),
        "coord:name": lambda: action.properties.expand(action.coordinator.root["name"]),
        "coord:actionId": lambda: action.id,
        "coord:nominalTime": lambda: time_in(action.nominal, action.processing_zone),
        "coord:actualTime": lambda: time_in(action.actual, action.processing_zone),
        "coord:formatTime": formatted,
        "coord:dateOffset": date_offset,
        "coord:dateTzOffset": zone_offset,
        "coord:epochTime": epoch,
    }
    if times:
        return functions | dict(_instance_functions(action, times))
    return functions | {"coord:dataIn": events("input-events"), "coord:dataOut": events("output-events")}


def _instance_functions(action: CoordinatorAction, times: Recurrence) -> Functions:
    def instance(offset: int) -> datetime:
        return times.at(times.index_at(action.nominal) + offset)

    def current(offset: int) -> str:
        return time_in(instance(offset), action.processing_zone)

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
        own = parse_zone(action.properties.expand(action.coordinator.root["timezone"]))
        dataset, coordinator = (action.nominal.astimezone(zone).replace(tzinfo=None) for zone in (times.zone, own))
        return (dataset - coordinator) // timedelta(minutes=1)

    def end_of_nth(unit: str) -> Callable[[int], str]:
        def function(offset: int) -> str:
            end = end_of(unit, action.nominal, times.zone)
            return time_in(shifted(end, offset, unit, times.zone), action.processing_zone)

        return function

    return {
        **{f"coord:endOf{unit.title()}s": end_of_nth(unit) for unit in ("DAY", "WEEK", "MONTH")},
        "coord:current": current,
        "coord:offset": offset,
        "coord:absolute": absolute,
        "coord:hoursInDay": hours_in_day,
        "coord:daysInMonth": days_in_month,
        "coord:tzOffset": zone_gap,
    }
