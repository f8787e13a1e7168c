"""Reads how far a DAG run has come: its tasks' states, and what they recorded in XCom."""

from datetime import datetime
from typing import Any

from airflow.sdk import Context

from groupcheck.oozie.schedules.coordinator_action import Chosen
from groupcheck.oozie.schedules.input_logic import Instance
from groupcheck.oozie.task_layout import Level
from groupcheck.oozie.workflows.action_types import WITH_COUNTERS
from groupcheck.oozie.workflows.job import Job, Outcome
from groupcheck.oozie.workflows.workflow import Node
from groupcheck_airflow.run_request import task_states

_FORMAT = 1  # the version of the instances and the results that are stored
ALREADY_RUN = "already run"  # a key of the results: the child is not to run


class RunRecord:
    def __init__(self, context: Context) -> None:
        self._context, self._task = context, context["ti"]
        self.states: dict[str, str | None] = {}
        self.refresh()

    def refresh(self) -> None:
        self.states = task_states(self._context)

    def read_outcomes(self, job: Job, level: Level, but: str) -> None:
        """Fill in job.outcomes from the tasks that have finished.

        `but` is the node that the reading task belongs to. If it is a group, its last task may show an earlier try.
        """
        for name, node in job.workflow.nodes.items():
            is_wanted = name != but and name not in job.outcomes and node.kind in ("action", "decision")
            if is_wanted and (outcome := self.outcome(level.last_task(name), node)):
                job.outcomes[name] = outcome

    def outcome(self, task_id: str, node: Node) -> Outcome | None:
        """Return how a node's task ended, or None if it has not.

        Its state overrides the outcome that it recorded, since the task may have been killed or marked by hand.
        """
        if self.states.get(task_id) not in ("success", "failed"):
            return None
        succeeded = self.states[task_id] == "success"
        is_plain = (
            node.kind == "action" and not node.action.first("capture-output") and node.action.tag not in WITH_COUNTERS
        )
        stored = None if succeeded and is_plain else self._task.xcom_pull(task_ids=task_id, key="outcome")
        if stored and succeeded != bool(stored["error"]):
            return Outcome(**stored)
        if succeeded and node.kind == "action":
            return Outcome(node.target("ok"))
        error = f"{task_id} ended without a result. See its log."
        return Outcome(node.target("error") if node.kind == "action" else None, error)


def ran_ungrouped(context: Context, task_id: str) -> bool:
    """Return whether a sub-workflow succeeded in this run as the task `task_id`, before it became a group."""
    stored = context["ti"].xcom_pull(task_ids=task_id, key="outcome")
    return bool(stored) and not stored["error"]


def keep_results(context: Context, results: dict[str, Any]) -> None:
    context["ti"].xcom_push("results", {"format": _FORMAT, "results": results})


def kept_results(context: Context, task_id: str) -> dict[str, Any]:
    """Return what the functions gave when a sub-workflow's properties were evaluated."""
    stored = context["ti"].xcom_pull(task_ids=task_id, key="results")
    return dict(stored["results"]) if stored else {}


def keep_instances(context: Context, chosen: Chosen) -> None:
    written = {
        name: None if found is None else [[each.event, each.time.isoformat()] for each in found]
        for name, found in chosen.items()
    }
    context["ti"].xcom_push("instances", {"format": _FORMAT, "chosen": written})


def kept_instances(context: Context, task_id: str) -> Chosen | None:
    """Return the instances that a wait for data chose, or None if it recorded none."""
    if not (stored := context["ti"].xcom_pull(task_ids=task_id, key="instances")):
        return None
    return {
        name: found and [Instance(event, datetime.fromisoformat(time)) for event, time in found]
        for name, found in stored["chosen"].items()
    }
