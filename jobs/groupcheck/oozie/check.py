"""`groupcheck oozie check` describes what an app would do, without running it."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC

from groupcheck.oozie.action_plan import Cluster, Command, Copy, Mail, SparkJob, SubWorkflow
from groupcheck.oozie.app import App
from groupcheck.oozie.errors import Missing
from groupcheck.oozie.preview import NodePreview, Preview, shown
from groupcheck.oozie.server import PROCESSING_TIMEZONE, RETRY_MAX, Server
from groupcheck.oozie.times import time_in, zone_name
from groupcheck.oozie.workflow import Node


def describe(app: App) -> str:
    """Describe the app's schedule, nodes, commands and missing properties. Raise Refused if it cannot run."""
    app = replace(app, properties=app.properties.without_secrets())
    preview = app.preview()
    required = preview.required() | app.coordinator_lacks()
    lines = [*_coordinator_lines(app), *_workflow_lines(preview), ""]
    lines.append(f"Properties still needed: {', '.join(sorted(required)) or 'none'}")
    if others := preview.missing() - required:
        lines.append(f"Needed only on some paths: {', '.join(sorted(others))}")
    return preview.job.properties.hide("\n".join([*lines, "Every construct is supported."]))


def _coordinator_lines(app: App) -> Iterator[str]:
    if not app.coordinator:
        return
    yield f"coordinator {app.coordinator.root['name']}"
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
    for name, event in app.coordinator.inputs.items():
        try:
            awaited = app.coordinator.dataset_of(event, app.properties).text_of("uri-template")
        except Missing:
            awaited = f"the dataset {event['dataset']}"
        yield f"  waits for {name}: {awaited}"


def _workflow_lines(preview: Preview, may_run: bool = True) -> Iterator[str]:
    workflow, reachable = preview.job.workflow, preview.reachable() if may_run else set()
    yield f"workflow {workflow.root.attributes.get('name', '')} ({preview.job.definition.path})"
    yield f"  start -> {workflow.start}"
    for name, node in workflow.nodes.items():
        yield f"  {name} ({node.action.tag if node.kind == 'action' else node.kind})"
        if may_run and name not in reachable and node.kind == "action":
            yield "      on a branch that is not taken with these properties"
        lines = _node_lines(node, preview.nodes[name], preview.job.server, name in reachable)
        yield from (f"      {line}" for line in lines)
    named = (each["name"] for each in workflow.root.children if "name" in each.attributes)
    if unreached := [name for name in named if name not in workflow.nodes]:
        yield f"  never reached: {', '.join(unreached)}"
    if workflow.root.within("credentials"):
        yield "  credentials: actions use the worker's own Kerberos login"
    if any(name.endswith("notification.url") for name in preview.job.properties):
        yield "  notification URLs are not called; the settings' notifier reports failures"


def _node_lines(node: Node, preview: NodePreview, server: Server, may_run: bool) -> Iterator[str]:
    if preview.plan:
        yield from (shlex.join(command.words()) for command in preview.plan.before)
        match work := preview.plan.work:
            case Command():
                yield shown(work.words)
            case SparkJob():
                yield shown(work.command(Cluster()).words)
            case Copy(command):
                yield shown(command.words)
            case Mail(headers):
                yield "mail " + "; ".join(f"{name}: {value}" for name, value in headers.items())
            case SubWorkflow() if preview.child:
                yield from _workflow_lines(preview.child, may_run)
            case SubWorkflow(path):
                yield f"runs {path}, which is read and checked when the action starts"
    if preview.capped_retries:
        yield f"retry-max is {preview.capped_retries}, which {RETRY_MAX} caps at {server.retry_max}"
    if preview.failure and may_run:
        yield f"would fail with these properties: {preview.failure}"
    if node.kind == "kill":
        yield " ".join(node.element.text_of("message").split())
    for label, target in node.transitions:
        yield f"{' '.join(label.split())} -> {target}".strip()
