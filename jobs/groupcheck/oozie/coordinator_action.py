"""A coordinator action is the run for one nominal time. This resolves its dataset instances and properties."""

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import cached_property
from typing import Any

from groupcheck.oozie.basic_functions import BASIC
from groupcheck.oozie.coordinator import Coordinator
from groupcheck.oozie.coordinator_functions import action_functions, instance_functions
from groupcheck.oozie.document import Element
from groupcheck.oozie.el import Scope
from groupcheck.oozie.empty_segments import PathWithEmptySegment
from groupcheck.oozie.errors import ExpressionError
from groupcheck.oozie.properties import Properties, configuration
from groupcheck.oozie.schedule import MINUTES, frequency, recurrence
from groupcheck.oozie.times import parse_time

MAX_INSTANCES = 10_000
_URI_PARTS = {"YEAR": "%Y", "MONTH": "%m", "DAY": "%d", "HOUR": "%H", "MINUTE": "%M"}


@dataclass(frozen=True)
class CoordinatorAction:
    coordinator: Coordinator
    properties: Properties
    nominal: datetime
    actual: datetime
    id: str

    @property
    def root(self) -> Element:
        return self.coordinator.root

    @cached_property
    def processing_zone(self) -> timezone:
        return self.coordinator.server(self.properties).zone

    def workflow_properties(self) -> dict[str, str]:
        scope = Scope(self.properties, action_functions(self), MINUTES)
        return {
            scope.text(name): scope.text(text)
            for name, text in configuration(self.coordinator.workflow.within("configuration")).items()
        }

    def app_path(self) -> str:
        return Scope(self.properties, action_functions(self), preview=True).text(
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
        flag = Scope(self.properties, action_functions(self)).text(
            self._dataset(event).text_of("done-flag", "_SUCCESS")
        )
        return [f"{uri}/{flag}" if flag else uri for uri in self.uris(event)]

    def uris(self, event: Element) -> list[str]:
        template, functions = self._dataset(event).child("uri-template").text, action_functions(self)
        uris = []
        for time in self._instances(event):
            parts = {name: time.astimezone(self.processing_zone).strftime(form) for name, form in _URI_PARTS.items()}
            uris.append(_evaluated_twice(template, Scope(self.properties.with_given(parts), functions)))
        return uris

    def _dataset(self, event: Element) -> Element:
        return self.coordinator.dataset_of(event, self.properties)

    def _instances(self, event: Element) -> list[datetime]:
        """Return the times of an event's instances.

        As in Oozie, a range lists the newest first, and times before the dataset's initial instance are left out.
        """
        dataset, plain = self._dataset(event), Scope(self.properties, BASIC)
        period = frequency(dataset["frequency"], self.properties)
        if not (times := recurrence(period, plain.text(dataset["initial-instance"]), plain.text(dataset["timezone"]))):
            raise dataset.refusal(f'the frequency "{period}" is not supported for a dataset.')
        scope = Scope(self.properties, instance_functions(self, times), MINUTES)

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
    """Evaluate a uri-template twice, as Oozie does: at submission, and again for each instance.

    Apps rely on that to compute with the instance's time: ${"$"}{MONTH + 0} is the month without its leading zero.
    """
    once = scope.text(template)
    twice = scope.text(once) if "${" in once else once
    return PathWithEmptySegment(twice) if isinstance(once, PathWithEmptySegment) else twice
