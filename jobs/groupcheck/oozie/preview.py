"""Works out from a job's properties what it would do and which properties it lacks. Nothing remote is contacted."""

import os
import shlex
from dataclasses import dataclass, field, replace

from groupcheck.config.masking import masked
from groupcheck.oozie.actions.plan import Plan, SubWorkflow
from groupcheck.oozie.actions.planning import Planner
from groupcheck.oozie.el.scope import Scope
from groupcheck.oozie.errors import ActionError, ExpressionError, Missing, Refused
from groupcheck.oozie.workflows.job import Definition, Job
from groupcheck.oozie.workflows.retries import retries_asked
from groupcheck.oozie.workflows.workflow import Node, parameters


@dataclass
class NodePreview:
    missing: set[str]
    plan: Plan | None = None
    failure: str = ""  # the error that the node would raise with these properties
    child: "Preview | None" = None
    ruled_out: set[str] = field(default_factory=set)  # the targets that a decision cannot take with these properties
    capped_retries: int | None = None  # the action's retry-max, if the server allows fewer


@dataclass
class Preview:
    job: Job
    nodes: dict[str, NodePreview] = field(default_factory=dict)

    @classmethod
    def of(cls, job: Job, within: frozenset[str] = frozenset()) -> "Preview":
        """Preview every node. `within` holds the paths of the parent workflows, which stops endless recursion."""
        preview, problems = cls(replace(job, preview=True)), []
        for name, node in job.workflow.nodes.items():
            try:
                preview.nodes[name] = _preview_node(preview.job, node, within | {job.definition.path})
            except Refused as refusal:
                problems += refusal.problems
        if problems:
            raise Refused(problems)
        return preview

    def required(self) -> set[str]:
        """Return the missing properties without which no run can succeed."""
        needs: dict[str, set[str] | None] = {}  # None marks a node from which the job cannot succeed
        for name, node in reversed(self.job.workflow.nodes.items()):
            preview = self.nodes[name]
            onward = [node.target("ok")] if node.kind == "action" else self._possible_targets(node)
            after = [found for target in onward if (found := needs[target]) is not None]
            if node.kind == "decision":
                needs[name] = preview.missing | set.intersection(*after) if after else None
            else:
                needs[name] = (
                    None
                    if node.kind == "kill" or (onward and not after and not preview.missing)
                    else preview.missing.union(*after)
                )
        return self._declared_missing() | (needs[self.job.workflow.start] or set())

    def missing(self) -> set[str]:
        """Return the properties that are missing on any path through the workflow."""
        return self._declared_missing().union(*(node.missing for node in self.nodes.values()))

    def reachable(self) -> set[str]:
        """Return the nodes that a run with these properties may reach, including through error transitions."""
        found = {self.job.workflow.start}
        for name, node in self.job.workflow.nodes.items():
            if name in found:
                found.update(self._possible_targets(node))
        return found

    def _possible_targets(self, node: Node) -> list[str]:
        return [target for target in node.targets if target not in self.nodes[node.name].ruled_out]

    def _declared_missing(self) -> set[str]:
        return {name for name in parameters(self.job.workflow.root)[0] if name not in self.job.properties}


def require_properties(job: Job) -> None:
    if required := Preview.of(job).required():
        raise Missing(required)


def choice(node: Node, scope: Scope) -> str | None:
    """Return the node that a decision goes to, or None if a preview cannot tell."""
    for predicate, target in node.transitions[:-1]:
        if scope.is_open(value := scope.text(predicate)):
            return None
        if value.strip().lower() == "true":
            return target
    return node.transitions[-1].to


def _ruled_out(node: Node, scope: Scope) -> set[str]:
    """Return the targets that a decision cannot take.

    Even if one case cannot be evaluated yet, others may be known to be false, or may follow a case that is true.
    """
    possible: set[str] = set()
    for predicate, target in node.transitions[:-1]:
        try:
            value = scope.text(predicate)
        except ExpressionError:  # a run may never get as far as this case
            return set()
        if value.strip().lower() == "true":
            return set(node.targets) - possible - {target}
        if scope.is_open(value):
            possible.add(target)
    return set(node.targets) - possible - {node.transitions[-1].to}


def shown(words: list[str]) -> str:
    """Format a command line for display, with its secrets masked."""

    def hidden(before: str, word: str) -> str:
        name, equals, value = word.partition("=")
        if before.startswith("-") and "=" not in before and not word.startswith("-") and masked(before, word) != word:
            return masked(before, word)
        return masked("", name) + equals + masked(name, value)

    return shlex.join(map(hidden, ["", *words], words))


def _preview_node(job: Job, node: Node, within: frozenset[str]) -> NodePreview:
    scope = job.scope()
    preview = NodePreview(scope.missing)
    try:
        if node.kind == "decision":
            choice(node, scope)  # for the properties that it lacks, and its errors
            # Use a new scope, so that properties that only later cases read are not counted as missing.
            preview.ruled_out = _ruled_out(node, job.scope())
        elif node.kind == "action":
            attributes = {name: scope.text(text) for name, text in node.element.attributes.items()}
            preview.plan = Planner(job, node.action, scope).plan()
            if not scope.is_open(attributes.get("retry-max", "")):
                asked = retries_asked(node, scope, job.server)
                preview.capped_retries = asked if asked > job.server.retry_max else None
    except (ActionError, ExpressionError) as error:
        preview.failure = str(error)
    if preview.plan and isinstance(work := preview.plan.work, SubWorkflow):
        path = work.path if work.path.endswith(".xml") else f"{work.path}/workflow.xml"
        if os.path.isfile(path) and path not in within:
            preview.child = Preview.of(job.child(Definition.load(work.path), work.properties, node.name), within)
            preview.missing |= preview.child.required()
    return preview
