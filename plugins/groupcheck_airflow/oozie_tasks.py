"""The tasks of an Oozie app's DAG.

Airflow's trigger rules cannot express "run if A fails or if B succeeds". So a node's task starts once all of its
upstream tasks are done, works out from their states whether the workflow reached the node, and skips itself if not.
"""

import json
import logging
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from airflow.sdk import BaseOperator, BaseSensorOperator, Context
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException

from groupcheck import console
from groupcheck.errors import StoreUnavailable
from groupcheck.oozie.app import App
from groupcheck.oozie.coordinator_action import CoordinatorAction
from groupcheck.oozie.errors import ActionError, Missing, Stopped
from groupcheck.oozie.job import Job, Outcome
from groupcheck.oozie.launcher import Stop
from groupcheck.oozie.preview import require_properties
from groupcheck.oozie.workflow import Node
from groupcheck.store import storage
from groupcheck_airflow.oozie_runner import AirflowRunner
from groupcheck_airflow.oozie_timetable import plain_time
from groupcheck_airflow.spark_hook import task_and_retry
from groupcheck_airflow.step_operator import hide_secrets, no_retry_on_bad_input

OWN_TASK = "oozie."  # the prefix of tasks that are not nodes; a node's name cannot contain a dot
_WATCH_SECONDS = 5


class _AppTask(BaseOperator):
    shallow_copy_attrs = ("app",)

    def __init__(self, *, app: App, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.app = app

    def given(self, context: Context) -> dict[str, str]:
        values = {name: value for name, value in (context["dag_run"].conf or {}).items() if value is not None}
        return {name: value if isinstance(value, str) else json.dumps(value) for name, value in values.items()}

    def action(self, context: Context) -> CoordinatorAction | None:
        run = context["dag_run"]
        nominal = plain_time(run.logical_date or run.run_after).replace(second=0, microsecond=0)
        return self.app.action(self.given(context), nominal, plain_time(run.start_date or nominal), run.run_id)

    def job(self, context: Context) -> Job:
        """Build this run's Job. Each task resolves the properties again, so that their secrets are never stored."""
        console.log.setLevel(logging.INFO)
        action = self.action(context)
        job = self.app.job(
            self.given(context), context["dag_run"].run_id, action.workflow_properties() if action else {}
        )
        hide_secrets(job.properties)
        return job


class Start(_AppTask):
    """Fails before any action starts if required properties are missing, and names them all."""

    def execute(self, context: Context) -> None:
        with no_retry_on_bad_input():
            if lacking := self.app.coordinator_lacks(self.given(context)):
                raise Missing(lacking)
            require_properties(self.job(context))
            _skip_if_overtaken(self.action(context), context)


class WaitForData(_AppTask, BaseSensorOperator):
    """Waits for the paths of one of a coordinator's input events, without holding a worker."""

    def __init__(self, *, event: str, **kwargs: Any) -> None:
        super().__init__(mode="reschedule", poke_interval=60, **kwargs)
        self.event = event

    def poke(self, context: Context) -> bool:
        with no_retry_on_bad_input():
            job, action = self.job(context), self.action(context)
            assert action
            _skip_if_overtaken(action, context)
            try:
                paths = list(map(job.data_path, action.awaited(self.event)))
            except ActionError as error:
                raise AirflowFailException(str(error)) from None
        try:
            absent = next((path for path in paths if not storage.exists(path)), None)
        except (OSError, StoreUnavailable) as error:  # a store that is down for a moment is worth waiting for too
            absent = str(error)
        if absent:
            self.log.info("Waiting for %s", absent)
        return not absent


def _skip_if_overtaken(action: CoordinatorAction | None, context: Context) -> None:
    if action and context["dag_run"].run_type == "scheduled" and action.is_overtaken(datetime.now(UTC)):
        raise AirflowSkipException("The coordinator's execution order skips an action that is this late.")


class NodeTask(_AppTask):
    """Runs one node of the workflow, or skips itself if the workflow took another path."""

    def __init__(self, *, node: Node, retries_itself: bool = False, **kwargs: Any) -> None:
        super().__init__(task_id=node.name, **kwargs)
        self.custom_operator_name = node.action.tag if node.kind == "action" else node.kind
        self.retries_itself = retries_itself
        self._stop: Stop | None = None

    @property
    def node(self) -> Node:
        return self.app.definition.workflow.nodes[self.task_id]

    def execute(self, context: Context) -> None:
        states = _states(context)
        before = {name: state for name, state in states.items() if name.startswith(OWN_TASK) and state != "success"}
        if failed := [name for name, state in before.items() if state == "failed" and self.node.kind == "end"]:
            raise AirflowFailException(f"The workflow did not start, as {' and '.join(failed)} failed.")
        if before:
            raise AirflowSkipException("The workflow did not start.")
        with no_retry_on_bad_input():
            job = self.job(context)
        _read_outcomes(job, states, context)
        progress = job.progress()
        if self.node.kind == "end" or progress.ending is self.node:
            if failure := job.failure(progress.ending):
                raise AirflowFailException(failure)
        elif self.task_id not in progress.reached:
            raise AirflowSkipException("The job did not come this way.")
        elif self.node.kind in ("action", "decision", "kill"):
            if progress.ending:
                raise AirflowSkipException(f"The job has ended at {progress.ending.name}.")
            self._record(self._run(job, context), context)

    def on_kill(self) -> None:
        if self._stop:
            self._stop.set()

    def _run(self, job: Job, context: Context) -> Outcome:
        self._stop = stop = Stop()
        watches = job.workflow.forked()[self.task_id] > 0  # inside a fork, another branch may end the job
        runner = AirflowRunner(*task_and_retry(context))
        with no_retry_on_bad_input(), ThreadPoolExecutor(1) as pool:
            try:
                running = pool.submit(runner.run_node, job, self.node, stop, self.retries_itself)
                while wait([running], _WATCH_SECONDS).not_done:
                    if watches:
                        _read_outcomes(job, _states(context), context)
                        if ending := job.progress().ending:
                            raise AirflowSkipException(f"Stopped, as the job has ended at {ending.name}.")
                return running.result()
            except Stopped:
                raise AirflowException("The task was told to stop.") from None
            finally:
                stop.set()

    def _record(self, outcome: Outcome, context: Context) -> None:
        context["ti"].xcom_push("outcome", asdict(outcome))
        if outcome.error:
            raise (AirflowException if outcome.to else AirflowFailException)(outcome.error)


def _states(context: Context) -> dict[str, str | None]:
    task = context["ti"]
    return task.get_task_states(task.dag_id, run_ids=[task.run_id])[task.run_id]


def _read_outcomes(job: Job, states: dict[str, str | None], context: Context) -> None:
    """Fill in job.outcomes from the tasks that have finished.

    A task's state overrides the outcome that it recorded, since the task may have been killed or marked by hand.
    """
    for name, node in job.workflow.nodes.items():
        if (
            name in job.outcomes
            or states.get(name) not in ("success", "failed")
            or node.kind not in ("action", "decision")
        ):
            continue
        succeeded = states[name] == "success"
        tells_more = not succeeded or node.kind == "decision" or node.action.first("capture-output")
        stored = context["ti"].xcom_pull(task_ids=name, key="outcome") if tells_more else None
        if stored and succeeded != bool(stored["error"]):
            job.outcomes[name] = Outcome(**stored)
        elif succeeded and node.kind == "action":
            job.outcomes[name] = Outcome(node.target("ok"))
        else:
            error = f"{name} ended without a result. See its log."
            job.outcomes[name] = Outcome(node.target("error") if node.kind == "action" else None, error)


class Refusal(BaseOperator):
    """The one task of an app that cannot run."""

    def __init__(self, *, message: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.message = message

    def execute(self, context: Context) -> None:
        raise AirflowFailException(self.message)
