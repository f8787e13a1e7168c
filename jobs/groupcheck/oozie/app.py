"""Loads an Oozie app from a local folder, and makes the workflow job for each run of it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from groupcheck.oozie.app_files import entry_file, is_app_folder, job_properties, properties_file
from groupcheck.oozie.el.syntax import expressions
from groupcheck.oozie.errors import Missing, Refused
from groupcheck.oozie.preview import Preview
from groupcheck.oozie.schedules.coordinator import Controls, Coordinator
from groupcheck.oozie.schedules.coordinator_action import CoordinatorAction, known_functions
from groupcheck.oozie.schedules.daylight_saving import check_periods
from groupcheck.oozie.schedules.schedule import MINUTES, Schedule
from groupcheck.oozie.schedules.server import SERVER_SETTINGS, Server
from groupcheck.oozie.schedules.sla import SLA_CONSTANTS
from groupcheck.oozie.workflows.functions import CONSTANTS
from groupcheck.oozie.workflows.job import Definition, Job
from groupcheck.oozie.workflows.workflow import parameters
from groupcheck.oozie.xml.document import Element, read_xml
from groupcheck.oozie.xml.paths import BUNDLE_PATH, COORDINATOR_PATH, WORKFLOW_PATH, PathResolver
from groupcheck.oozie.xml.properties import Properties, configuration, read_properties

_CONSTANTS = {*MINUTES, *SLA_CONSTANTS, *CONSTANTS}


def find_apps(root: str) -> Iterator[str]:
    for folder, inner, _ in os.walk(root):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        if is_app_folder(folder):
            yield folder


@dataclass(frozen=True)
class App:
    """An app is a workflow and its properties, with the coordinator that schedules it if there is one."""

    folder: str
    properties: Properties  # without the workflow's defaults, which a coordinator does not see
    definition: Definition
    coordinator: Coordinator | None
    bundle: str = ""  # the name of the bundle that the coordinator is in
    kick_off: datetime | None = None  # when that bundle starts its coordinators
    kick_off_lacks: frozenset[str] = frozenset()  # the properties without which that time is not known

    @classmethod
    def load(cls, folder: str, config: str | None = None, overrides: Mapping[str, str] | None = None) -> "App":
        folder = os.path.abspath(folder)
        properties = job_properties(config or properties_file(folder), overrides or {}, folder)
        return cls.of(entry_file(folder, properties), properties)

    @classmethod
    def of(cls, path: str, properties: Properties) -> "App":
        """Load the coordinator or workflow in a local file."""
        folder = os.path.dirname(path)
        root = read_xml(path, "workflow-app", "coordinator-app")
        if root.tag == "workflow-app":
            return cls(folder, properties, Definition.load(_as_named(path, properties.get(WORKFLOW_PATH, ""))), None)
        if os.path.isfile(defaults := f"{folder}/coord-config-default.xml"):
            properties = properties.with_defaults(read_properties(defaults))
        properties = properties.with_defaults(parameters(root)[1])
        resolver, problems = PathResolver.of(folder, properties), []
        try:
            coordinator = Coordinator.load(path, properties, resolver, known_functions())
        except Refused as refusal:
            coordinator, problems = Coordinator(root, {}), refusal.problems
        try:
            definition = Definition.load(_workflow_of(coordinator, properties, resolver))
        except Refused as refusal:
            problems += refusal.problems
        if problems:
            raise Refused(problems)
        return cls(folder, properties, definition, coordinator)

    @property
    def roots(self) -> list[Element]:
        """Return the XML of the coordinator and its datasets, if there are any, and then that of the workflow."""
        coordinating = [self.coordinator.root, *self.coordinator.datasets.values()] if self.coordinator else []
        return [*coordinating, self.definition.workflow.root]

    def timing(self) -> tuple[Schedule, Controls] | None:
        """Return the coordinator's schedule and controls, or None without a coordinator or if a property is missing."""
        if not self.coordinator:
            return None
        with self.coordinator.root.refusing(), suppress(Missing):
            return self.coordinator.schedule(self.properties), self.coordinator.controls(self.properties)
        return None

    def server(self, given: Mapping[str, str] | None = None) -> Server:
        properties = self.properties.with_given(given or {})
        return self.coordinator.server(properties) if self.coordinator else Server.of(properties)

    def action(
        self, given: Mapping[str, str], nominal: datetime, actual: datetime, id: str
    ) -> CoordinatorAction | None:
        """Return the coordinator action for a nominal time, or None if there is no coordinator."""
        if not self.coordinator:
            return None
        return CoordinatorAction(self.coordinator, self.properties.with_given(given), nominal, actual, id)

    def job(self, given: Mapping[str, str], id: str = "", coordinated: Mapping[str, str] | None = None) -> Job:
        """Make a workflow job.

        `given` holds the properties given to the run, and `coordinated` those that the coordinator action sets, which
        take precedence.
        """
        properties = (
            self.properties.with_defaults(self.definition.defaults).with_given(given).with_given(coordinated or {})
        )
        resolver = PathResolver.of(self.folder, properties).inside(self.definition.folder)
        return Job(self.definition, properties, resolver, id, server=self.server(given))

    def first_action(self, nominal: datetime | None = None, actual: datetime | None = None) -> CoordinatorAction | None:
        """Return the coordinator action that a preview shows: by default, that of the first nominal time."""
        timing, actual = self.timing(), actual or datetime.now(UTC)
        return self.action({}, nominal or (timing and timing[0].after(None)) or actual, actual, "${coord:actionId()}")

    def preview(self, nominal: datetime | None = None, actual: datetime | None = None) -> Preview:
        """Preview the workflow job. If there is a coordinator, use `first_action`."""
        if not (action := self.first_action(nominal, actual)):
            return Preview.of(self.job({}))
        with action.root.refusing():
            coordinated = action.workflow_properties(preview=True)
            for wait in action.coordinator.waits:
                with suppress(Missing):
                    action.check(wait)
            if timing := self.timing():
                with suppress(Missing):
                    check_periods(action, timing[0], action.actual)
        return Preview.of(self.job({}, coordinated=coordinated))

    def coordinator_lacks(self, given: Mapping[str, str] | None = None) -> set[str]:
        """Return the properties that the coordinator needs and that have no value."""
        properties = self.properties.with_given(given or {})
        roots = [self.coordinator.root, *self.coordinator.used_datasets(properties)] if self.coordinator else []
        names = {name for root in roots for name in [*_read_by(root), *parameters(root)[0]]}
        return {lacking for name in names for lacking in properties.lacks(name)} - {*MINUTES, *SLA_CONSTANTS}

    def form(self) -> dict[str, tuple[str | None, str]]:
        """Return the fields of the trigger form.

        Each maps a property to its unexpanded value, or None, and to its description.
        """
        properties = self.job({}).properties
        descriptions = {name: text for root in self.roots for name, text in parameters(root)[0].items()}
        names = {name for root in self.roots for name in _read_by(root, by_name=True)} | properties.keys()
        names |= {lacking for name in properties for lacking in properties.lacks(name)}
        # Hide a property that the coordinator would overwrite, unless the coordinator also reads it.
        replaced = self._coordinated() - {name for root in self.roots[:-1] for name in _read_by(root, by_name=True)}
        hidden = replaced | (_CONSTANTS - properties.keys()) | SERVER_SETTINGS
        hidden |= {WORKFLOW_PATH, COORDINATOR_PATH, BUNDLE_PATH, "user.name"}
        ordered = dict.fromkeys([*descriptions, *sorted(names)])
        return {
            name: (properties.written.get(name), descriptions.get(name, "")) for name in ordered if name not in hidden
        }

    def _coordinated(self) -> set[str]:
        """Return the names of the properties that the coordinator passes to the workflow."""
        written = configuration(self.coordinator.workflow.within("configuration")) if self.coordinator else {}
        return set(map(self.properties.expand, written))


def _read_by(root: Element, by_name: bool = False) -> Iterator[str]:
    """Yield the properties that the expressions under `root` always read.

    `by_name` adds those that are read through wf:conf and coord:conf, or only on some branch.
    """
    for expression in (each for element in root.walk() for text in element.templates() for each in expressions(text)):
        yield from expression.properties() if by_name else expression.variables()


def _workflow_of(coordinator: Coordinator, properties: Properties, resolver: PathResolver) -> str:
    now = datetime.now(UTC)
    path = CoordinatorAction(coordinator, properties, now, now, "").app_path()
    if not (found := resolver.local_xml(path, "workflow.xml", may_be_here=not resolver.deployed or "${" in path)):
        raise coordinator.workflow.refusal(f"the workflow {path} is not in the apps' folder. Copy it beside this app.")
    return _as_named(found, path)


def _as_named(file: str, deployed: str) -> str:
    """Return the local workflow file, or its folder if the deployed path names a folder, as wf:appPath() does."""
    return file if deployed.endswith(".xml") else file.removesuffix("/workflow.xml")
