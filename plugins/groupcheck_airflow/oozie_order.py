"""A coordinator's LIFO order. Airflow starts runs oldest first, so each run waits at a task until it is its turn."""

from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk import BaseSensorOperator, Context, TaskInstanceState

from groupcheck.oozie.schedules.schedule import Schedule
from groupcheck.oozie.task_layout import OWN_TASK
from groupcheck_airflow.oozie_timetable import NewestFirst, plain_time

BACKLOG = 100  # how many runs may wait, and so be put in order
_READY = (TaskInstanceState.SCHEDULED, TaskInstanceState.QUEUED, TaskInstanceState.UP_FOR_RESCHEDULE)
_UNFINISHED = ["null", "running", "up_for_retry", *(state.value for state in _READY)]
_GATHERING = timedelta(minutes=1)  # in which the scheduler creates the later runs of a backlog


class WaitForTurn(BaseSensorOperator):
    """Lets the newest run that has its data go on, whenever fewer than `concurrency` have gone on and not ended."""

    def __init__(self, *, schedule: Schedule, concurrency: int, end_task: str, **kwargs: Any) -> None:
        # One looks at a time, so that no two take one place. The newest looks first, so that none holds it up.
        kwargs |= {"max_active_tis_per_dag": 1, "weight_rule": NewestFirst()}
        super().__init__(task_id=f"{OWN_TASK}turn", mode="reschedule", poke_interval=30, **kwargs)
        self.nominal_times, self.concurrency, self.end_task = schedule, concurrency, end_task

    def poke(self, context: Context) -> bool:
        task, run, now = context["ti"], context["dag_run"], datetime.now(UTC)
        if run.logical_date and self._has_newer(context, plain_time(run.logical_date), now):
            self.log.info("Waiting, as a newer run goes first.")
            return False
        waiting, unfinished = (
            task.get_ti_count(task.dag_id, task_ids=[each], states=_UNFINISHED)
            for each in (self.task_id, self.end_task)
        )
        self.log.info("%d of %d places are taken.", unfinished - waiting, self.concurrency)
        return unfinished - waiting < self.concurrency

    def _has_newer(self, context: Context, nominal: datetime, now: datetime) -> bool:
        run, following = context["dag_run"], self.nominal_times.after(nominal)
        is_new = run.run_type == "scheduled" and now - plain_time(run.start_date or now) < _GATHERING
        if is_new and following and following <= now:
            return True
        newest = (context["ti"].get_previous_ti(state=state, logical_date=now) for state in _READY)
        return any(each and each.logical_date and each.logical_date > nominal for each in newest)
