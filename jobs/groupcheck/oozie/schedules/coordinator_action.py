"""A coordinator action is the run for one nominal time. This resolves its dataset instances and properties."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property, partial
from typing import Any

from groupcheck.oozie.el.basic_functions import BASIC
from groupcheck.oozie.el.scope import Functions, Scope, arities
from groupcheck.oozie.errors import ExpressionError
from groupcheck.oozie.schedules.coordinator_functions import ActionContext, common_functions, instance_functions
from groupcheck.oozie.schedules.input_logic import Condition, Instance, Unmet
from groupcheck.oozie.schedules.instances import Search, wanted_by
from groupcheck.oozie.schedules.schedule import MINUTES, frequency, recurrence
from groupcheck.oozie.schedules.times import Recurrence, with_zone
from groupcheck.oozie.xml.document import Element
from groupcheck.oozie.xml.empty_segments import PathWithEmptySegment
from groupcheck.oozie.xml.properties import configuration

_URI_PARTS = {"YEAR": "%Y", "MONTH": "%m", "DAY": "%d", "HOUR": "%H", "MINUTE": "%M"}
# The instances of each name whose coord:dataIn depends on what data there was. None marks an unmet condition.
Chosen = Mapping[str, list[Instance] | None]


@dataclass(frozen=True)
class CoordinatorAction(ActionContext):
    chosen: Chosen | None = None  # until the data has come, every instance is taken to exist

    def functions(self) -> Functions:
        """Return the functions for the coordinator's <action>, and for URI templates and done flags."""
        return {**common_functions(self), "coord:dataIn": self.data_in, "coord:dataOut": self.data_out}

    def zones(self) -> set[str]:
        """Return the time zones of the coordinator and of the datasets that it uses."""
        roots = [self.root, *self.coordinator.used_datasets(self.properties)]
        return {Scope(self.properties, BASIC).text(root["timezone"]) for root in roots}

    def workflow_properties(self, preview: bool = False) -> dict[str, str]:
        scope = Scope(self.properties, self.functions(), MINUTES, preview)
        return {
            scope.text(name): scope.text(text)
            for name, text in configuration(self.coordinator.workflow.within("configuration")).items()
        }

    def app_path(self) -> str:
        return Scope(self.properties, self.functions(), preview=True).text(
            self.coordinator.workflow.child("app-path").text
        )

    def is_overtaken(self, now: datetime) -> bool:
        """Return whether the execution order, LAST_ONLY or NONE, skips this action for being late."""
        execution = self.coordinator.controls(self.properties).execution
        if execution == "LAST_ONLY":
            following = self.coordinator.schedule(self.properties).after(self.nominal)
            return following is not None and following < now
        return execution == "NONE" and now > self.nominal + timedelta(minutes=1)

    def awaited(self, name: str) -> list[str]:
        """Return the paths that must exist for the data-in `name` before the workflow starts."""
        event = self.coordinator.inputs[name]
        return [self._flagged(event, uri) for uri in self.uris(event)]

    def uris(self, event: Element) -> list[str]:
        if not self.is_searched(event):
            return [self._uri(event, time) for time in self._wanted(event) if isinstance(time, datetime)]
        if event.tag == "data-out":
            raise ExpressionError(f"The data-out {event['name']} cannot use coord:latest or coord:future.")
        return self._chosen_uris(Condition("data-in", event["name"], event["name"]))

    def current_uri(self, event: Element) -> str:
        times = self.dataset_times(event)
        return self._uri(event, times.at(times.index_at(self.nominal)))

    def data_in(self, name: str) -> str:
        if name in self.coordinator.inputs:
            return _listed(self.uris(self.coordinator.inputs[name]))
        if not (named := [each for each in self._conditions() if each.name == name]):
            raise ExpressionError(f"<input-events> has no event {name}.")
        return _listed(self._chosen_uris(named[0]))

    def data_out(self, name: str) -> str:
        if not (named := [each for each in self.root.within("output-events") if each["name"] == name]):
            raise ExpressionError(f"<output-events> has no event {name}.")
        return _listed(self.uris(named[0]))

    def choices(self, wait: str) -> list[Condition]:
        """Return the named conditions whose instances are chosen when the wait, one of `coordinator.waits`, ends."""
        events = self.coordinator.inputs if self._logic else {wait: self.coordinator.inputs[wait]}
        searched = [Condition("data-in", name, name) for name, event in events.items() if self.is_searched(event)]
        return searched + [each for each in self._conditions() if each.name and each.name not in events]

    def check(self, wait: str) -> None:
        """Evaluate the first instance of all that a wait may look for, so that a mistake shows before any run."""
        for condition in self._conditions() or [Condition("data-in", event=wait)]:
            if condition.operator in ("data-in", "combine"):
                next(self._look(lambda _: True, self.actual, condition.events), None)

    def choose(self, wait: str, exists: Callable[[str], bool], now: datetime) -> Chosen | None:
        """Look for the data of a wait. Return the instances of its `choices`, or None if it must go on waiting."""
        seen: dict[str, bool] = {}

        def remembered(path: str) -> bool:
            return seen[path] if path in seen else seen.setdefault(path, exists(path))

        condition = self._logic or Condition("data-in", event=wait)
        waited = max(now - max(self.nominal, self.actual), timedelta())
        if isinstance(condition.met(partial(self._look, remembered, now), waited), Unmet):
            return None
        # As in Oozie, data that the condition did not need to look at counts as absent.
        look = partial(self._look, lambda path: seen.get(path, False), now)
        results = {each.name: each.met(look, timedelta.max) for each in self.choices(wait)}
        return {name: None if isinstance(result, Unmet) else result for name, result in results.items()}

    @cached_property
    def _logic(self) -> Condition | None:
        return self.coordinator.logic(self.properties)

    def _conditions(self) -> list[Condition]:
        return list(self._logic.walk()) if self._logic else []

    def _chosen_uris(self, condition: Condition) -> list[str]:
        if self.chosen is None:
            assumed = condition.met(partial(self._look, lambda _: True, self.actual), timedelta.max)
            instances = [] if isinstance(assumed, Unmet) else assumed
        elif (found := self.chosen[condition.name]) is None:
            return [f"${{coord:dataIn('{condition.name}')}}"]  # as in Oozie, where workflows test for this text
        else:
            instances = found
        return [self._uri(self.coordinator.inputs[each.event], each.time) for each in instances]

    def _look(self, exists: Callable[[str], bool], now: datetime, names: list[str]) -> Iterator[Instance | None]:
        events = [self.coordinator.inputs[name] for name in names]
        wanted = [self._wanted(event) for event in events]
        if len(events) > 1 and (any(map(self.is_searched, events)) or len(set(map(len, wanted))) > 1):
            raise ExpressionError(
                f"To be combined, {' and '.join(names)} need equally many instances, and no coord:latest or future."
            )

        def has(event: Element, time: datetime) -> bool:
            return exists(self._flagged(event, self._uri(event, time)))

        for alternatives in zip(*wanted, strict=True):
            if isinstance(search := alternatives[0], Search):
                latest_from = now if self.coordinator.server(self.properties).latest_from_now else self.actual
                start = self.nominal if search.direction == "future" else latest_from
                found = search.find(self.dataset_times(events[0]), start, partial(has, events[0]))
                yield from (Instance(names[0], time) if time else None for time in found)
                continue
            timed = (
                (event, time) for event, time in zip(events, alternatives, strict=True) if isinstance(time, datetime)
            )
            yield next((Instance(event["name"], time) for event, time in timed if has(event, time)), None)

    def _uri(self, event: Element, time: datetime) -> str:
        parts = {name: time.astimezone(self.processing_zone).strftime(form) for name, form in _URI_PARTS.items()}
        scope = Scope(self.properties.with_given(parts), self.functions())
        return _evaluated_twice(self._dataset(event).child("uri-template").text, scope)

    def _flagged(self, event: Element, uri: str) -> str:
        written = self._dataset(event).text_of("done-flag", "_SUCCESS")
        return f"{uri}/{flag}" if (flag := Scope(self.properties, self.functions()).text(written)) else uri

    def _dataset(self, event: Element) -> Element:
        return self.coordinator.dataset_of(event, self.properties)

    def dataset_times(self, event: Element) -> Recurrence:
        dataset, plain = self._dataset(event), Scope(self.properties, BASIC)
        period = frequency(dataset["frequency"], self.properties)
        first = with_zone(plain.text(dataset["initial-instance"]), self.processing_zone)
        if not (times := recurrence(period, first, self.zone_read_as(plain.text(dataset["timezone"])))):
            raise dataset.refusal(f'the frequency "{period}" is not supported for a dataset.')
        return times

    def _wanted(self, event: Element) -> list[datetime | Search]:
        times = self.dataset_times(event)
        wanted = wanted_by(event, times, Scope(self.properties, instance_functions(self, times), MINUTES))
        return [each for each in wanted if isinstance(each, Search) or self.nominal >= times.first]

    def is_searched(self, event: Element) -> bool:
        return any(isinstance(each, Search) for each in self._wanted(event))


def known_functions() -> dict[str, int]:
    """Return the name and the number of arguments of every function that a coordinator may call."""
    unused: Any = None  # a function reads its action and dataset only when it is called
    action = CoordinatorAction(unused, unused, unused, unused, "")
    return arities({**instance_functions(action, unused), **action.functions()})


def _listed(uris: list[str]) -> str:
    return uris[0] if len(uris) == 1 else ",".join(uris)  # join would drop the type PathWithEmptySegment


def _evaluated_twice(template: str, scope: Scope) -> str:
    """Evaluate a uri-template twice, as Oozie does: at submission, and again for each instance.

    Apps rely on that to compute with the instance's time: ${"$"}{MONTH + 0} is the month without its leading zero.
    """
    once = scope.text(template)
    twice = scope.text(once) if "${" in once else once
    return PathWithEmptySegment(twice) if isinstance(once, PathWithEmptySegment) else twice
