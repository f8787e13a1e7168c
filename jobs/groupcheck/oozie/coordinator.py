"""coordinator.xml: its schedule and controls, and the data and properties of the action at one nominal time."""

import calendar
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from groupcheck.errors import suggest
from groupcheck.oozie.basic_functions import BASIC
from groupcheck.oozie.document import Element, read_xml
from groupcheck.oozie.el import Functions, Scope, arities, property_or_unset
from groupcheck.oozie.el_syntax import faults
from groupcheck.oozie.el_values import as_long
from groupcheck.oozie.errors import ExpressionError, Refused
from groupcheck.oozie.places import Places
from groupcheck.oozie.properties import Properties, configuration
from groupcheck.oozie.schedule import MINUTES, Schedule, frequency, period_functions, recurrence
from groupcheck.oozie.times import Recurrence, end_of, format_time, parse_time, parse_zone, shifted, time_text

MAX_INSTANCES = 10_000
_CHILDREN = {
    "coordinator-app": ("parameters", "controls", "datasets", "input-events", "output-events", "action"),
    "controls": ("timeout", "concurrency", "execution", "throttle"),
    "datasets": ("include", "dataset"),
    "dataset": ("uri-template", "done-flag"),
    "input-events": ("data-in",),
    "output-events": ("data-out",),
    "data-in": ("instance", "start-instance", "end-instance"),
    "data-out": ("instance",),
    "action": ("workflow",),
    "workflow": ("app-path", "configuration"),
}
_URI_PARTS = {"YEAR": "%Y", "MONTH": "%m", "DAY": "%d", "HOUR": "%H", "MINUTE": "%M"}


class Controls(NamedTuple):
    timeout_minutes: int  # below 0 is without end
    concurrency: int
    execution: str


@dataclass(frozen=True)
class Coordinator:
    root: Element
    datasets: dict[str, Element]

    @classmethod
    def load(cls, path: str, properties: Properties, places: Places) -> "Coordinator":
        root = read_xml(path, "coordinator-app")
        problems, roots = _problems(root), []
        for include in (each for each in root.within("datasets") if each.tag == "include"):
            written = properties.expand(include.text.replace("${coord:user()}", "${user.name}"))
            if not (found := places.resource(written)).startswith("/") or "${" in found:
                raise include.refusal(
                    f"{written} is not in the apps' folder. Copy it there, and include it from there."
                )
            roots.append(read_xml(found, "datasets"))
            problems += _problems(roots[-1])
        datasets = {each["name"]: each for own in roots + root.all("datasets") for each in own.all("dataset")}
        for event in root.within("input-events") + root.within("output-events"):
            if event.tag in _CHILDREN and (name := event["dataset"]) not in datasets:
                problems.append(f"{event.where}: there is no dataset {name}.{suggest(name, datasets)}")
        for template in (each.child("uri-template") for each in datasets.values()):
            if properties.expand(template.text).startswith("hcat:"):
                problems.append(f"{template.where}: HCatalog datasets are not supported.")
        if problems:
            raise Refused(problems)
        return cls(root, datasets)

    @property
    def workflow(self) -> Element:
        return self.root.child("action").child("workflow")

    @property
    def inputs(self) -> dict[str, Element]:
        return {event["name"]: event for event in self.root.within("input-events")}

    def schedule(self, properties: Properties) -> Schedule:
        scope = Scope(properties, BASIC)
        start, end, timezone = (scope.text(self.root[name]) for name in ("start", "end", "timezone"))
        schedule = Schedule(frequency(self.root["frequency"], properties), start, end, timezone)
        parse_zone(timezone)
        if not schedule.after(None):
            raise ExpressionError(f"No action is due from the start, {start}, to the end, {end}.")
        return schedule

    def controls(self, properties: Properties) -> Controls:
        scope, given = Scope(properties, {**BASIC, **period_functions([])}, MINUTES), self.root.within("controls")
        texts = {"timeout": "120", "concurrency": "1", "execution": "FIFO"}
        texts |= {each.tag: scope.text(each.text) for each in given if each.tag in texts}
        if (execution := texts["execution"].upper()) not in ("FIFO", "LAST_ONLY", "NONE"):
            raise self.root.child("controls").refusal(f"the execution order {execution} is not supported.")
        return Controls(as_long(texts["timeout"]), as_long(texts["concurrency"]), execution)


@dataclass(frozen=True)
class CoordinatorAction:
    coordinator: Coordinator
    properties: Properties
    nominal: datetime
    actual: datetime
    id: str

    def workflow_properties(self) -> dict[str, str]:
        scope = Scope(self.properties, _functions(self), MINUTES)
        return {
            name: scope.text(text)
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
            parts = {name: time.strftime(form) for name, form in _URI_PARTS.items()}
            uris.append(Scope(self.properties.with_given(parts), functions).text(template))
        return uris

    def _dataset(self, event: Element) -> Element:
        return self.coordinator.datasets[event["dataset"]]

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


def _problems(root: Element) -> list[str]:
    unsupported = [
        problem for each in root.walk() if each.tag in _CHILDREN for problem in each.others(_CHILDREN[each.tag])
    ]
    return unsupported + list(faults(root, arities(_functions(None, True) | _functions(None))))


def _functions(action: Any, times: Any = None) -> dict[str, Any]:
    """Those of a dataset's instances if it has `times`, or else those of the workflow's configuration."""

    def conf(name: str) -> str:
        return property_or_unset(action.properties, name)

    def events(tag: str) -> Any:
        def function(name: str) -> str:
            found = [each for each in action.coordinator.root.within(tag) if each["name"] == name]
            if not found:
                raise ExpressionError(f"<{tag}> has no event {name}.")
            return ",".join(action.uris(found[0]))

        return function

    def formatted(time: str, pattern: str) -> str:
        return format_time(parse_time(time), pattern)

    def date_offset(time: str, count: int, unit: str) -> str:
        return time_text(shifted(parse_time(time), count, unit))

    def zone_offset(time: str, zone: str) -> str:
        return time_text(parse_time(time).astimezone(parse_zone(zone)))

    def epoch(time: str, milliseconds: str) -> str:
        return str(int(parse_time(time).timestamp()) * (1000 if milliseconds.lower() == "true" else 1))

    functions = {
        **BASIC,
        **period_functions([]),
        "coord:conf": conf,
        "coord:user": lambda: conf("user.name"),
        "coord:name": lambda: action.properties.expand(action.coordinator.root["name"]),
        "coord:actionId": lambda: action.id,
        "coord:nominalTime": lambda: time_text(action.nominal),
        "coord:actualTime": lambda: time_text(action.actual),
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
        return time_text(instance(offset))

    def offset(count: int, unit: str) -> str:
        return time_text(shifted(instance(0), count, unit, times.zone))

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

    return {
        "coord:current": current,
        "coord:offset": offset,
        "coord:absolute": absolute,
        "coord:hoursInDay": hours_in_day,
        "coord:daysInMonth": days_in_month,
        "coord:tzOffset": zone_gap,
    }
