"""Loads an Oozie app from a local folder, and makes the workflow job for each run of it."""

import getpass
import os
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from groupcheck.errors import InputError
from groupcheck.oozie.coordinator import Controls, Coordinator
from groupcheck.oozie.coordinator_action import CoordinatorAction
from groupcheck.oozie.document import Element, read_xml
from groupcheck.oozie.el_syntax import expressions
from groupcheck.oozie.errors import ExpressionError, Missing, Refused
from groupcheck.oozie.job import Definition, Job
from groupcheck.oozie.paths import COORDINATOR_PATH, WORKFLOW_PATH, PathResolver, folder_of, split
from groupcheck.oozie.preview import Preview
from groupcheck.oozie.properties import Properties, configuration, read_properties
from groupcheck.oozie.schedule import MINUTES, Schedule
from groupcheck.oozie.server import SERVER_SETTINGS, Server
from groupcheck.oozie.workflow import parameters

_ENTRIES = ("workflow.xml", "coordinator.xml", "bundle.xml")
_CONSTANTS = {*MINUTES, "KB", "MB", "GB", "TB", "PB"}


def find_apps(root: str) -> Iterator[str]:
    for folder, inner, names in os.walk(root):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        if set(_ENTRIES) & set(names):
            yield folder


@dataclass(frozen=True)
class App:
    """An app is a workflow and its properties, with the coordinator that schedules it if there is one."""

    folder: str
    properties: Properties  # without the workflow's defaults, which a coordinator does not see
    definition: Definition
    coordinator: Coordinator | None

    @classmethod
    def load(cls, folder: str, config: str | None = None, overrides: Mapping[str, str] | None = None) -> "App":
        folder = os.path.abspath(folder)
        config = config or _properties_file(folder)
        written = {"user.name": getpass.getuser()} | (read_properties(config) if config else {}) | dict(overrides or {})
        properties = Properties(written)
        path = _entry(folder, properties)
        root = read_xml(path, "workflow-app", "coordinator-app")
        if root.tag == "workflow-app":
            return cls(folder, properties, Definition.load(path), None)
        if os.path.isfile(defaults := f"{folder}/coord-config-default.xml"):
            properties = properties.with_defaults(read_properties(defaults))
        properties = properties.with_defaults(parameters(root)[1])
        resolver, problems = PathResolver.of(folder, properties), []
        try:
            coordinator = Coordinator.load(path, properties, resolver)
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
        try:
            return self.coordinator.schedule(self.properties), self.coordinator.controls(self.properties)
        except Missing:
            return None
        except ExpressionError as error:
            raise self.coordinator.root.refusal(str(error)) from None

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

    def preview(self) -> Preview:
        """Preview the workflow job. If there is a coordinator, use the action of its first nominal time."""
        timing, now, coordinated = self.timing(), datetime.now(UTC), {}
        if action := self.action({}, (timing and timing[0].after(None)) or now, now, "${coord:actionId()}"):
            try:
                coordinated = action.workflow_properties()
                for name in action.coordinator.inputs:
                    action.awaited(name)
            except Missing:
                coordinated = {name: f"${{coordinator:{name}}}" for name in self._coordinated()}
            except ExpressionError as error:
                raise action.coordinator.root.refusal(str(error)) from None
        return Preview.of(self.job({}, coordinated=coordinated))

    def coordinator_lacks(self, given: Mapping[str, str] | None = None) -> set[str]:
        """Return the properties that the coordinator needs and that have no value."""
        properties = self.properties.with_given(given or {})
        names = {name for root in self.roots[:-1] for name in [*_read_by(root), *parameters(root)[0]]}
        return {lacking for name in names for lacking in properties.lacks(name)} - _CONSTANTS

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
        hidden = replaced | _CONSTANTS | SERVER_SETTINGS | {WORKFLOW_PATH, COORDINATOR_PATH, "user.name"}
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


def _properties_file(folder: str) -> str | None:
    candidates = [f"{folder}/job.properties"]
    if os.path.isfile(f"{folder}/coordinator.xml"):
        candidates.insert(0, f"{folder}/coordinator.properties")
    above = os.path.dirname(folder)
    if not any(os.path.isfile(f"{above}/{name}") for name in _ENTRIES):  # otherwise the file belongs to that app
        candidates.append(f"{above}/job.properties")
    return next(filter(os.path.isfile, candidates), None)


def _entry(folder: str, properties: Properties) -> str:
    """Return the XML file that defines the app: the one that the properties name, or else one with a usual name."""
    named = properties.get(COORDINATOR_PATH) or properties.get(WORKFLOW_PATH, "")
    only_workflow = WORKFLOW_PATH in properties and COORDINATOR_PATH not in properties
    usual = ["workflow.xml", "coordinator.xml"] if only_workflow else ["coordinator.xml", "workflow.xml"]
    for name in [posixpath.basename(named)] * named.endswith(".xml") + usual + ["bundle.xml"]:
        if os.path.isfile(path := f"{folder}/{name}"):
            return path
    raise InputError(f"{folder} has no workflow.xml and no coordinator.xml. Give the folder that holds one.")


def _workflow_of(coordinator: Coordinator, properties: Properties, resolver: PathResolver) -> str:
    """Find the coordinator's workflow file. The DAG is built before any run, so only local folders are searched."""
    now = datetime.now(UTC)
    path = CoordinatorAction(coordinator, properties, now, now, "").app_path()
    file = posixpath.basename(path) if path.endswith(".xml") else "workflow.xml"
    name, (filesystem, inner) = posixpath.basename(folder_of(path)), split(folder_of(path))
    local = os.path.join(resolver.folder, inner) if filesystem in ("", "file://") else None
    for folder in (
        resolver.local_copy(folder_of(path)),
        local,
        f"{resolver.folder}/{name}",
        f"{resolver.folder}/../{name}",
        resolver.folder if not resolver.deployed or "${" in path else None,
    ):
        if folder and os.path.isfile(found := os.path.normpath(f"{folder}/{file}")):
            return found
    raise coordinator.workflow.refusal(f"the workflow {path} is not in the apps' folder. Copy it beside this app.")
