"""Parses workflow.xml into a graph of nodes, and works out how far a job has come through it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from groupcheck.errors import suggest
from groupcheck.oozie.el.values import as_long
from groupcheck.oozie.errors import ExpressionError, Refused
from groupcheck.oozie.schedules.sla import SLA_ELEMENTS
from groupcheck.oozie.workflows.action_types import ACTIONS, FILE_COMMANDS, NEEDED, SHARED
from groupcheck.oozie.xml.document import Element
from groupcheck.oozie.xml.properties import configuration

MAX_NODES = 2000
MAX_FORK_DEPTH = 50
_NAME = re.compile(r"[\w-]{1,128}")
_CHILDREN = {"decision": ["switch"], "fork": ["path"], "join": [], "kill": ["message"], "end": []}


class Transition(NamedTuple):
    label: str  # ok, error, default or a case's predicate; empty for a fork or a join
    to: str


@dataclass(frozen=True)
class Node:
    name: str
    kind: str
    element: Element
    transitions: tuple[Transition, ...]

    @property
    def action(self) -> Element:
        return self.element.children[0]

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(each.to for each in self.transitions))

    def target(self, label: str) -> str:
        return dict(self.transitions)[label]


@dataclass
class Progress:
    reached: set[str] = field(default_factory=set)
    ending: Node | None = None  # a kill node, a node that failed the job, or else the end node


@dataclass(frozen=True)
class Workflow:
    root: Element
    start: str
    end: str
    nodes: dict[str, Node]  # the reachable nodes and the end node, in topological order

    @property
    def shared(self) -> Element:
        """Return the <global> section, or an empty one."""
        return self.root.first("global") or Element("global", {}, self.root.where)

    def progress(self, taken: Mapping[str, str | None]) -> Progress:
        """Work out which nodes the job has reached, and whether it has ended.

        `taken` maps each finished action and decision to the node that it went to, or to None if it failed the whole
        job.
        """
        progress, joins = Progress(), dict[str, str | None]()

        def follow(name: str | None, in_fork: bool) -> str | None:
            """Follow one path as far as it has come, and return the join that it waits at, if any."""
            while name:
                node = self.nodes[name]
                if node.kind == "join" and in_fork:
                    return name
                if node.kind == "fork":
                    progress.reached.add(name)
                    if name not in joins:
                        arrivals = {follow(path, True) for path in node.targets}
                        joins[name] = arrivals.pop() if len(arrivals) == 1 else None
                    if not (join := joins[name]):
                        break
                    node = self.nodes[join]
                progress.reached.add(node.name)
                name = node.targets[0] if node.kind == "join" else taken.get(node.name)
                ends = node.kind in ("kill", "end") or (node.name in taken and name is None)
                if ends and (progress.ending is None or progress.ending.kind == "end"):
                    progress.ending = node
            return None

        follow(self.start, False)
        return progress

    def forked(self) -> dict[str, int]:
        """Return for each node the greatest number of nested forks that it may run inside."""
        depths = dict.fromkeys(self.nodes, 0)
        for name, node in self.nodes.items():
            for target in node.targets:
                depths[target] = max(depths[target], depths[name] + (node.kind == "fork") - (node.kind == "join"))
        return depths


def parameters(root: Element) -> tuple[dict[str, str], dict[str, str]]:
    """Return the descriptions and the default values in a workflow's or coordinator's <parameters>."""
    declared = root.within("parameters")
    return {each.child("name").text: each.text_of("description") for each in declared}, configuration(declared)


def parse_workflow(root: Element) -> Workflow:
    elements = root.all("action", *_CHILDREN)
    if len(elements) > MAX_NODES:
        raise root.refusal(f"the workflow has over {MAX_NODES:,} nodes, the limit.")
    problems = root.others(["action", *_CHILDREN, "start", "parameters", "global", "credentials", "info"])
    problems += root.others_below({"info": SLA_ELEMENTS})
    problems += [problem for shared in root.all("global") for problem in shared.others(SHARED)]
    nodes: dict[str, Node] = {}
    for element in elements:
        problems += _unsupported(element)
        node = Node(element["name"], element.tag, element, _transitions(element))
        if not _NAME.fullmatch(node.name):
            problems.append(f'{element.where}: "{node.name}" is not a name of up to 128 letters, digits, - and _.')
        if nodes.setdefault(node.name, node) is not node:
            problems.append(f"{element.where}: two nodes are named {node.name}.")
    start, end = root.child("start"), root.child("end")["name"]
    problems += [
        f"{extra.where}: a workflow may have only one <{tag}>."
        for tag in ("start", "end")
        for extra in root.all(tag)[1:]
    ]
    try:
        workflow = Workflow(root, start["to"], end, _in_order(start, nodes) | {end: nodes[end]})
    except Refused as refusal:
        raise Refused(problems + refusal.problems) from None
    if max(workflow.forked().values()) > MAX_FORK_DEPTH:
        problems.append(f"{root.where}: forks are nested over {MAX_FORK_DEPTH} deep, the limit.")
    if problems:
        raise Refused(problems)
    return workflow


def _unsupported(element: Element) -> Iterator[str]:
    if element.tag != "action":
        yield from element.others(_CHILDREN[element.tag])
    elif not element.children or element.children[0].tag in ("ok", "error"):
        yield f"{element.where}: <action> must begin with its type, such as <spark> or <shell>."
    elif (action := element.children[0]).tag not in ACTIONS:
        yield f"{action.where}: the {action.tag} action is not supported."
    else:
        yield from element.others([action.tag, "ok", "error", "info"])
        yield from (
            f"{extra.where}: <action> may hold only one <{action.tag}>." for extra in element.all(action.tag)[1:]
        )
        yield from action.others(ACTIONS[action.tag])
        for tag in NEEDED.get(action.tag, ()):
            if not action.first(tag):
                yield f"{action.where}: <{action.tag}> needs a <{tag}>."
        for name in ("retry-max", "retry-interval"):
            try:
                if "${" not in (text := element.attributes.get(name, "")):
                    as_long(text)
            except ExpressionError:
                yield f"{element.where}: {name} must be a whole number."
        yield from (problem for prepare in action.all("prepare") for problem in prepare.others(FILE_COMMANDS))


def _transitions(element: Element) -> tuple[Transition, ...]:
    match element.tag:
        case "action":
            return tuple(Transition(label, element.child(label)["to"]) for label in ("ok", "error"))
        case "decision":
            switch = element.child("switch")
            cases = (Transition(case.text, case["to"]) for case in switch.all("case"))
            return (*cases, Transition("default", switch.child("default")["to"]))
        case "fork":
            element.child("path")
            return tuple(Transition("", path["start"]) for path in element.all("path"))
        case "join":
            return (Transition("", element["to"]),)
    return ()


def _in_order(start: Element, nodes: dict[str, Node]) -> dict[str, Node]:
    before: dict[str, list[str]] = {}
    pending, problems = [(start["to"], start, "")], []
    for name, element, source in pending:
        if name not in nodes:
            problems.append(f"{element.where}: there is no node {name}.{suggest(name, nodes)}")
            continue
        if name not in before:
            pending += [(target, nodes[name].element, name) for target in nodes[name].targets]
        before.setdefault(name, []).extend([source] if source else [])
    if problems:
        raise Refused(problems)
    try:
        return {name: nodes[name] for name in TopologicalSorter(before).static_order()}
    except CycleError as error:
        cycle = error.args[1]
        raise nodes[cycle[0]].element.refusal(f"the transitions form a loop: {' -> '.join(cycle)}.") from None
