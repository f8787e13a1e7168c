"""`groupcheck oozie check` describes what an app would do, without running it."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC

from groupcheck.oozie.actions.plan import Mail, SubWorkflow
from groupcheck.oozie.app import App
from groupcheck.oozie.deadlines import deadlines, still_needed
from groupcheck.oozie.errors import ExpressionError, Missing
from groupcheck.oozie.preview import NodePreview, Preview, shown
from groupcheck.oozie.schedules.coordinator_action import CoordinatorAction
from groupcheck.oozie.schedules.server import PROCESSING_TIMEZONE, RETRY_MAX
from groupcheck.oozie.schedules.times import time_in, zone_name
from groupcheck.oozie.task_layout import Level
from groupcheck.oozie.workflows.job import Job
from groupcheck.oozie.workflows.workflow import Node

_RUN_TIME_VALUE = re.compile(r"\$\{([^{}]*\b(?:timestamp|coord:actionId|(?:wf|fs|hadoop):(?!conf)\w+)\([^{}]*)\}")


def describe(app: App) -> str:
    """Describe the app's schedule, nodes, commands and missing properties. Raise Refused if it cannot run."""
    hide = app.properties.hide  # a bundle may have computed other values from a secret
    app = replace(app, properties=app.properties.without_secrets())
    preview = app.preview()
    layout = Level.of(preview)
    required = still_needed(app, preview, due := deadlines(app, layout))
    lines = [*_coordinator_lines(app), *_workflow_lines(preview, layout), ""]
    lines += [f"SLA: {deadline}" for deadline in due]
    lines.append(f"Properties still needed: {', '.join(sorted(required)) or 'none'}")
    if others := preview.missing() - required:
        lines.append(f"Needed only on some paths: {', '.join(sorted(others))}")
    return hide(preview.job.properties.hide("\n".join([*lines, "Every construct is supported."])))


def _marked(text: str) -> str:
    """Write a value that only a run has as <wf:id()>, which leaves ${...} to mean that a property is missing."""
    return _RUN_TIME_VALUE.sub(r"<\1>", text)


def _coordinator_lines(app: App) -> Iterator[str]:
    if not app.coordinator:
        return
    in_bundle = f", of the bundle {app.bundle}" if app.bundle else ""
    yield f"coordinator {app.properties.expand(app.coordinator.root['name'])}{in_bundle}"
    zone = app.server().zone
    yield f"  cron, dates in paths and formatted times are in {zone_name(zone)}"
    if zone != UTC and not app.properties.get(PROCESSING_TIMEZONE):
        yield f"  that is the offset of the coordinator's times; {PROCESSING_TIMEZONE} sets another"
    if timing := app.timing():
        schedule, controls = timing
        yield f"  frequency {schedule.frequency}, from {schedule.start} to {schedule.end}, {schedule.timezone}"
        yield f"  concurrency {controls.concurrency}, timeout {controls.timeout_minutes} minutes, {controls.execution}"
        if first := schedule.after(None):
            yield f"  the commands below are those of the first nominal time, {time_in(first, zone)}"
    else:
        yield "  not scheduled until a file gives the properties of its schedule"
    if app.kick_off:
        yield f"  its bundle kicks off at {time_in(app.kick_off, zone)}"
    if action := app.first_action():
        yield from _input_lines(action)


def _input_lines(action: CoordinatorAction) -> Iterator[str]:
    for name, event in action.coordinator.inputs.items():
        try:
            paths = action.awaited(name)
        except Missing:
            yield f"  waits for {name}: the dataset {action.properties.expand(event['dataset'])}"
            continue
        more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
        searched = ", if every instance exists" if action.is_searched(event) else ""
        yield f"  waits for {name}: {paths[0] if paths else 'nothing, as its dataset starts later'}{more}{searched}"
    with suppress(Missing):
        if logic := action.coordinator.logic(action.properties):
            yield f"  starts when it has {logic}"


def _workflow_lines(preview: Preview, level: Level | None) -> Iterator[str]:
    workflow, reachable = preview.job.workflow, preview.reachable()
    title = _marked(preview.job.properties.expand(workflow.root.attributes.get("name", "")))
    yield f"workflow {title} ({preview.job.definition.path})"
    yield f"  start -> {workflow.start}"
    for name, node in workflow.nodes.items():
        yield f"  {name} ({node.action.tag if node.kind == 'action' else node.kind})"
        if name not in reachable and node.kind == "action":
            yield "      on a branch that is not taken with these properties"
        lines = _node_lines(
            node, preview.nodes[name], level and level.children.get(name), preview.job, name in reachable
        )
        yield from (f"      {line}" for line in lines)
    named = (each["name"] for each in workflow.root.children if "name" in each.attributes)
    if unreached := [name for name in named if name not in workflow.nodes]:
        yield f"  never reached: {', '.join(unreached)}"
    if workflow.root.within("credentials"):
        yield "  credentials: actions use the worker's own Kerberos login"
    if any(name.endswith("notification.url") for name in preview.job.properties):
        yield "  notification URLs are not called; the settings' notifier reports failures"


def _node_lines(node: Node, preview: NodePreview, group: Level | None, job: Job, may_run: bool) -> Iterator[str]:
    if preview.plan:
        yield from (shlex.join(map(_marked, command.words())) for command in preview.plan.before)
        if command := preview.plan.command:
            yield shown(list(map(_marked, command.words)))
        yield from preview.plan.warnings
        match preview.plan.work:
            case Mail(headers):
                yield "mail " + _marked("; ".join(f"{name}: {value}" for name, value in headers.items()))
            case SubWorkflow(path) if preview.child and not may_run:
                yield f"runs {path}"
            case SubWorkflow() if preview.child:
                yield from ["runs as one task, since the DAG is at its limits"] * (group is None)
                yield from _workflow_lines(preview.child, group)
            case SubWorkflow(path):
                yield f"runs {_marked(path)} as one task, and reads it when the action starts"
    if preview.capped_retries:
        yield f"retry-max is {preview.capped_retries}, which {RETRY_MAX} caps at {job.server.retry_max}"
    if preview.failure and may_run:
        yield f"would fail with these properties: {preview.failure}"
    if node.kind == "kill":
        message = node.element.text_of("message")
        with suppress(ExpressionError):
            message = job.scope().text(message)
        yield _marked(" ".join(message.split()))
    for label, target in node.transitions:
        yield f"{' '.join(label.split())} -> {target}".strip()
