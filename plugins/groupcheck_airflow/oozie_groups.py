"""The first and the last task of a sub-workflow's group. Both stand for the parent's action."""

from typing import Any

from airflow.sdk import Context

from groupcheck.errors import InputError
from groupcheck.oozie.actions.sub_workflow import child_job
from groupcheck.oozie.errors import ActionError, ExpressionError
from groupcheck.oozie.preview import require_properties
from groupcheck.oozie.task_layout import Level
from groupcheck.oozie.workflows.job import Job, Outcome
from groupcheck_airflow.oozie_run import ALREADY_RUN, RunRecord, keep_results, kept_results, ran_ungrouped
from groupcheck_airflow.oozie_tasks import NodeTask


class _GroupTask(NodeTask):
    @property
    def group(self) -> Level:
        return self.level.children[self.node.name]

    def _failed(self, job: Job, error: str) -> Outcome:
        return Outcome(self.node.target("error"), job.properties.hide(error))


class GroupStart(_GroupTask):
    """Evaluates the child's properties, and fails before any of its actions if a required one is missing."""

    def act(self, jobs: list[Job], record: RunRecord, context: Context) -> Outcome:
        job, results = jobs[-1], dict[str, Any]()
        if context["ti"].try_number == 1 and ran_ungrouped(context, self.level.prefix + self.node.name):
            keep_results(context, {ALREADY_RUN: True})
            return Outcome(self.node.target("ok"))
        try:
            child = child_job(job, self.node, self.group.definition, results)
        except ExpressionError as error:
            return Outcome(None, job.properties.hide(f"{self.node.name} ({self.node.element.where}): {error}"))
        except (ActionError, InputError, OSError) as error:
            return self._failed(job, str(error))
        keep_results(context, results)
        try:
            if child:
                require_properties(child)
        except InputError as error:
            return self._failed(job, str(error))
        return Outcome(self.node.target("ok"))


class GroupEnd(_GroupTask):
    """Takes the place of the child's end node, and gives the result of the action.

    It also runs the whole child by itself: for a retry, or if this run's properties name another workflow.
    """

    def act(self, jobs: list[Job], record: RunRecord, context: Context) -> Outcome:
        job, start_task = jobs[-1], self.level.first_task(self.node.name)
        outcome = record.outcome(start_task, self.node) or self._failed(job, f"{start_task} did not run.")
        if not outcome.error and ALREADY_RUN not in (results := kept_results(context, start_task)):
            if not (child := child_job(job, self.node, self.group.definition, results)):
                return self.run_here(jobs, record, context)
            record.read_outcomes(child, self.group, but="")
            failure = child.failure(child.progress().ending)
            outcome = self._failed(job, failure) if failure else Outcome(self.node.target("ok"))
        return self.run_here(jobs, record, context, outcome) if outcome.error and outcome.to else outcome
