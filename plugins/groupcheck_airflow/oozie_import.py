"""A DAG for each Oozie app in the folder that the settings name."""

import hashlib
import os
import re
import textwrap
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Param, TriggerRule, get_parsing_context

from groupcheck.config.masking import secrets_in
from groupcheck.errors import InputError
from groupcheck.oozie.app import App, find_apps
from groupcheck.oozie.el import Scope
from groupcheck.oozie.retries import Retries
from groupcheck.oozie.workflow import Node, parameters
from groupcheck_airflow.dag_options import notification
from groupcheck_airflow.oozie_tasks import OWN_TASK, NodeTask, Refusal, Start, WaitForData
from groupcheck_airflow.oozie_timetable import CoordinatorTimetable
from groupcheck_airflow.run_request import current_settings

_LONGEST_ID = 200
_FOREVER = timedelta(days=36_500)


def oozie_dags() -> Iterator[DAG]:
    settings = current_settings()
    if not settings.oozie:
        return
    if not os.path.isdir(settings.oozie.apps):
        raise InputError(f"There is no folder of Oozie apps at {settings.oozie.apps}.")
    wanted = get_parsing_context().dag_id  # a task needs only its own DAG
    for dag_id, folder in _ids(settings.oozie.apps).items():
        if wanted in (None, dag_id):
            try:
                dag = _dag(dag_id, App.load(folder, overrides=settings.oozie.properties), notification(settings))
                dag.validate()
            except Exception as error:  # whatever is wrong with one app, the others must load
                dag = _refused(dag_id, str(error) if isinstance(error, InputError) else f"{folder}: {error!r}")
            yield dag


def _ids(root: str) -> dict[str, str]:
    """Map DAG ids to app folders. An id depends only on its folder's path, so adding an app changes no other id."""
    ids: dict[str, str] = {}
    for folder in find_apps(root):
        path = Path(folder).relative_to(root).parts or (Path(root).name,)
        name = ".".join(re.sub(r"[^a-zA-Z0-9_-]", "_", part) for part in path)
        if name.split(".") != list(path) or len(name) > _LONGEST_ID:
            name = f"{name[-_LONGEST_ID:]}-{hashlib.sha256(os.fsencode('/'.join(path))).hexdigest()[:6]}"
        ids[f"oozie_{name}"] = folder
    return ids


def _options(*tags: str) -> dict[str, Any]:
    return {
        "tags": ["oozie", *tags],
        "is_paused_upon_creation": True,
        "auto_register": False,
        "default_args": {"owner": "oozie", "retries": 0},
    }


def _refused(dag_id: str, message: str) -> DAG:
    """Return a stand-in DAG that shows why an app cannot run."""
    description = " ".join(message.split())[:1000]
    with DAG(dag_id, description=description, doc_md=_as_text(message), **_options("refused")) as dag:
        Refusal(task_id=f"{OWN_TASK}refused", message=message)
    return dag


def _as_text(message: str) -> str:
    return textwrap.indent(message, "    ") + "\n"


def _dag(dag_id: str, app: App, notify: Any) -> DAG:
    app.preview()  # this also refuses what cannot run in a sub-workflow
    workflow, timing, options = app.definition.workflow, app.timing(), _options()
    about = f"The Oozie app in {app.folder}"
    if timing:
        schedule, controls = timing
        options |= {"schedule": CoordinatorTimetable(schedule), "catchup": controls.execution == "FIFO"}
        options |= {"start_date": datetime.fromtimestamp(0, UTC)}  # so that it can be triggered before its start
        options |= {"max_active_runs": controls.concurrency} if controls.concurrency > 0 else {}
    elif app.coordinator:
        about += f"\nIt is not scheduled until a file gives: {', '.join(sorted(app.coordinator_lacks()))}"
    description = workflow.root.attributes.get("name")
    with DAG(dag_id, description=description, doc_md=_as_text(about), params=_form(app), **options) as dag:
        start = Start(task_id=f"{OWN_TASK}start", app=app)
        minutes = timing[1].timeout_minutes if timing else 120
        timeout = timedelta(minutes=minutes) if minutes >= 0 else _FOREVER
        waits = [
            start >> WaitForData(task_id=f"{OWN_TASK}wait.{name}", app=app, event=name, timeout=timeout)
            for name in (app.coordinator.inputs if app.coordinator else ())
        ]
        tasks = {
            name: NodeTask(app=app, node=node, **_task_options(app, node)) for name, node in workflow.nodes.items()
        }
        tasks[workflow.start].set_upstream(waits or [start])
        # Airflow takes a run's state from its leaf tasks. So the end node is the only leaf.
        # It fails if the job reached a kill node.
        end = tasks[workflow.end]
        end.on_failure_callback = [notify] if notify else []
        for name, node in workflow.nodes.items():
            tasks[name].set_downstream([end] if node.kind == "kill" else [tasks[each] for each in node.targets])
    return dag


def _task_options(app: App, node: Node) -> dict[str, Any]:
    nodes = app.definition.workflow.nodes.values()
    arrivals = [label for each in nodes for label, target in each.transitions if target == node.name]
    # If only one transition leads here, and not on error, the scheduler can skip the node without starting its task.
    follows_one = node.kind != "end" and len(arrivals) <= 1 and arrivals != ["error"]
    options: dict[str, Any] = {"trigger_rule": TriggerRule.ALL_SUCCESS if follows_one else TriggerRule.ALL_DONE}
    if node.kind == "decision":  # only an outage is retried: a wrong expression fails the task for good
        return options | {"retries": 3, "retry_delay": timedelta(minutes=1)}
    if node.kind != "action":
        return options
    if any("${" in text for text in node.element.attributes.values()):  # the retry settings may vary by run
        return options | {"retries_itself": True}
    retries = Retries.of(node, Scope(app.properties, {}), app.server())
    return options | {
        "retries": retries.most,
        "retry_delay": timedelta(minutes=retries.minutes),
        "retry_exponential_backoff": 2 if retries.exponential else 0,
    }


def _form(app: App) -> dict[str, Param]:
    declared = {name for root in app.roots for name in parameters(root)[0]}
    form = {}
    for name, (value, description) in app.form().items():
        if value is None and name in declared and not app.coordinator:
            form[name] = Param(description=description or None, type="string")
        elif value and secrets_in(name, value):
            form[name] = Param(
                None, f"{description} Leave it empty to use the app's own.".strip(), type=["string", "null"]
            )
        else:
            form[name] = Param(value, description or None, type=["string", "null"])
    return form
