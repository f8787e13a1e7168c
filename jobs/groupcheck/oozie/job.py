"""A workflow job is one run of a workflow. It has properties, its nodes' outcomes, and the wf: and fs: functions."""

import getpass
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import wraps
from typing import Any

from groupcheck.oozie import files
from groupcheck.oozie.basic_functions import BASIC
from groupcheck.oozie.document import Element, read_xml
from groupcheck.oozie.el import Functions, NotYetKnown, Scope, arities, property_or_unset
from groupcheck.oozie.el_syntax import faults
from groupcheck.oozie.el_values import UNSET
from groupcheck.oozie.errors import ActionError, ExpressionError, Refused
from groupcheck.oozie.paths import WORKFLOW_PATH, PathResolver, split, uri
from groupcheck.oozie.properties import Properties, read_properties
from groupcheck.oozie.server import Server
from groupcheck.oozie.times import time_in
from groupcheck.oozie.workflow import Node, Progress, Workflow, parameters, parse_workflow
from groupcheck.store import storage

_HADOOP_BLOCK_BYTES = 128 * 2**20
_FILESYSTEM_PROPERTIES = ("fs.defaultFS", "nameNode")  # in order of precedence


@dataclass(frozen=True)
class Outcome:
    """How an action or a decision ended."""

    to: str | None  # the node to go to next; None fails the whole job
    error: str = ""
    data: dict[str, str] = field(default_factory=dict)  # the captured output
    at: float = field(default_factory=time.time)
    format: int = 1  # the version of these fields, since Airflow stores outcomes in XCom


@dataclass(frozen=True)
class Definition:
    """A workflow.xml with the config-default.xml beside it."""

    path: str
    workflow: Workflow
    config_default: dict[str, str]

    @classmethod
    def load(cls, path: str) -> "Definition":
        path = path if path.endswith(".xml") else f"{path}/workflow.xml"
        root = read_xml(path, "workflow-app")
        problems = list(faults(root, arities(workflow_functions(None))))
        try:
            workflow = parse_workflow(root)
        except Refused as refusal:
            problems = refusal.problems + problems
        if problems:
            raise Refused(problems)
        beside = f"{storage.parent(path)}/config-default.xml"
        return cls(path, workflow, read_properties(beside) if storage.is_file(beside) else {})

    @property
    def folder(self) -> str:
        return storage.parent(self.path)

    @property
    def defaults(self) -> dict[str, str]:
        return {"user.name": getpass.getuser()} | parameters(self.workflow.root)[1] | self.config_default


@dataclass(frozen=True)
class Job:
    definition: Definition
    properties: Properties
    resolver: PathResolver
    id: str = ""
    preview: bool = False
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    depth: int = 0  # how deeply it is nested as a sub-workflow
    server: Server = field(default_factory=Server)
    inherited: tuple[Element, ...] = ()  # the <global> sections of its parent workflows, outermost first

    @property
    def workflow(self) -> Workflow:
        return self.definition.workflow

    @property
    def global_sections(self) -> tuple[Element, ...]:
        """Return the <global> sections that apply. Later ones override earlier ones."""
        return (*self.inherited, self.workflow.shared)

    @property
    def name_node(self) -> str:
        """Return the default name node, unevaluated. It applies wherever an action has no <name-node>."""
        written = (section.text_of("name-node") for section in reversed(self.global_sections))
        return next(filter(None, written), self.server.name_node)

    def data_path(self, path: str, scope: Scope | None = None, name_node: str = "") -> str:
        """Resolve a data path for `storage`. The name node needs a value only if the path names no host."""
        scope, (filesystem, inner) = scope or self.scope(), split(path.strip())
        needs_host = not filesystem or (filesystem.endswith("//") and filesystem != "file://")
        name_node = scope.text(name_node or self.name_node).strip() if needs_host and inner.startswith("/") else ""
        if scope.is_open(name_node + path):
            return path if filesystem else name_node + path
        if name_node and not split(name_node)[0]:
            raise ActionError(f"The name-node {name_node!r} must be a URI, such as hdfs://name:8020 or file://.")
        return self.resolver.on(name_node).data(path)

    def scope(self) -> Scope:
        return Scope(self.properties, workflow_functions(self), preview=self.preview)

    def progress(self) -> Progress:
        return self.workflow.progress({name: outcome.to for name, outcome in self.outcomes.items()})

    def child(self, definition: Definition, values: dict[str, str], name: str) -> "Job":
        """Make the job that the sub-workflow action `name` starts, with `values` as its properties."""
        properties = Properties(values, values).with_defaults(definition.defaults)
        if storage.is_local(definition.folder):
            resolver = self.resolver.inside(definition.folder)
        else:
            resolver = replace(self.resolver, folder=definition.folder, deployed="")
            resolver = resolver.on(definition.folder) if resolver.filesystem == "file://" else resolver
        changed = (
            properties.get(key) for key in _FILESYSTEM_PROPERTIES if properties.get(key) != self.properties.get(key)
        )
        child_filesystem = next(filter(None, changed), "")
        node = self.workflow.nodes.get(name)
        if node and node.action.first("propagate-configuration"):
            inherited = self.global_sections
        else:
            inherited = () if child_filesystem or self.server.name_node else self._name_node_section()
        return Job(
            definition,
            properties,
            resolver.on(child_filesystem),
            f"{self.id}@{name}",
            self.preview,
            depth=self.depth + 1,
            server=self.server,
            inherited=inherited,
        )

    def _name_node_section(self) -> tuple[Element, ...]:
        """Make a <global> section that holds only the name node, for a sub-workflow that inherits nothing.

        Oozie would fail on that sub-workflow's paths without a scheme, so they cannot be meant for the worker's disk.
        """
        name_node = Scope(self.properties, workflow_functions(self), preview=True).text(self.name_node)
        where = self.workflow.shared.where
        return (Element("global", {}, where, children=[Element("name-node", {}, where, name_node)]),)

    def failure(self, ending: Node | None) -> str | None:
        """Return why a job that stopped at `ending` failed, or None if it succeeded."""
        if ending is None:
            return "The job reached no end node: a path through a fork never came to its join."
        if ending.kind == "end":
            return None
        if ending.kind != "kill":
            return self.outcomes[ending.name].error
        try:
            return (
                self.properties.hide(self.scope().text(ending.element.text_of("message"))) or f"Reached {ending.name}."
            )
        except ExpressionError as error:
            return f"Reached {ending.name}. {error}"


def workflow_functions(job: Any) -> Functions:
    """Return the EL functions of a workflow job. `job` may be None if they are listed and never called."""

    def running(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def guarded(*arguments: Any) -> Any:
            if job.preview:
                raise NotYetKnown
            try:
                return function(*arguments)
            except (OSError, ActionError) as error:
                raise ExpressionError(str(error)) from None

        return guarded

    def conf(name: str) -> str:
        return uri(job.definition.folder) if name == WORKFLOW_PATH else property_or_unset(job.properties, name)

    def of_node(read: Callable[[str, Outcome], Any], otherwise: Any = UNSET) -> Callable[[str], Any]:
        def function(name: str) -> Any:
            return read(name, job.outcomes[name]) if name in job.outcomes else otherwise

        return function

    def of_path(read: Callable[[str], Any]) -> Callable[[str], Any]:
        def function(path: str) -> Any:
            return read(job.data_path(path))

        return function

    def last_error() -> str:
        failed = {name: outcome.at for name, outcome in job.outcomes.items() if outcome.error}
        return max(failed, key=failed.__getitem__, default=UNSET)

    def error_code(name: str, outcome: Outcome) -> str:
        return ("FS001" if job.workflow.nodes[name].action.tag == "fs" else "JA018") if outcome.error else UNSET

    def folder_size(path: str) -> int:
        if not files.is_folder(path):
            return -1
        inner = (f"{path}/{name}" for name in storage.names_in(path))
        return sum(files.size(each) for each in inner if storage.is_file(each))

    run_time_functions: Functions = {
        "timestamp": lambda: time_in(datetime.now(UTC), job.server.zone),
        "wf:id": lambda: job.id,
        "wf:lastErrorNode": last_error,
        "wf:transition": of_node(lambda _, outcome: outcome.to),
        "wf:errorCode": of_node(error_code),
        "wf:errorMessage": of_node(lambda _, outcome: outcome.error or UNSET),
        "wf:actionData": of_node(lambda _, outcome: outcome.data, None),
        "wf:actionExternalId": of_node(lambda name, _: f"{job.id}@{name}"),
        "wf:actionTrackerUri": of_node(lambda *_: "-"),
        "wf:actionExternalStatus": of_node(lambda _, outcome: "FAILED/KILLED" if outcome.error else "SUCCEEDED"),
        "fs:exists": of_path(lambda path: bool(files.matches(path))),
        "fs:isDir": of_path(files.is_folder),
        "fs:dirSize": of_path(folder_size),
        "fs:fileSize": of_path(lambda path: files.size(path) if storage.is_file(path) else -1),
        "fs:blockSize": of_path(lambda path: _HADOOP_BLOCK_BYTES if storage.is_file(path) else -1),
    }
    return {
        **BASIC,
        "wf:name": lambda: Scope(job.properties, BASIC, preview=job.preview).text(
            job.workflow.root.attributes.get("name", "")
        ),
        "wf:appPath": lambda: conf(WORKFLOW_PATH),
        "wf:conf": conf,
        "wf:user": lambda: conf("user.name"),
        "wf:group": lambda: conf("oozie.job.acl") or conf("group.name"),
        "wf:run": lambda: 0,
        **{name: running(function) for name, function in run_time_functions.items()},
    }
