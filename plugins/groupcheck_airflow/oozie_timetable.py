"""A coordinator's schedule and order, as Airflow's scheduler reads them. A run's logical date is its nominal time."""

from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Any

import pendulum
from airflow.task.priority_strategy import PriorityWeightStrategy
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable

from groupcheck.oozie.schedules.schedule import Schedule

_FORMAT = 1  # the version of the serialized timetable, which Airflow stores with the DAG


class CoordinatorTimetable(Timetable):
    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.description = f"{schedule.frequency}, from {schedule.start} to {schedule.end}, {schedule.timezone}"
        if schedule.processing_timezone != "UTC":
            self.description += f", processed in {schedule.processing_timezone}"

    @property
    def summary(self) -> str:
        return f"Oozie: {self.schedule.frequency}"

    def serialize(self) -> dict[str, Any]:
        return {"format": _FORMAT, "schedule": asdict(self.schedule)}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Timetable:
        return cls(Schedule(**data["schedule"]))

    def infer_manual_data_interval(self, *, run_after: pendulum.DateTime) -> DataInterval:
        return DataInterval.exact(run_after)

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        floors = [restriction.earliest, None if restriction.catchup else self.schedule.latest(datetime.now(UTC))]
        floor = max((plain_time(floor) - timedelta(microseconds=1) for floor in floors if floor), default=None)
        time = self.schedule.after(floor)
        if time and last_automated_data_interval:
            following = self.schedule.after_run(plain_time(last_automated_data_interval.end))
            time = following and max(time, following)
        if time is None or (restriction.latest and time > restriction.latest):
            return None
        return DagRunInfo.exact(pendulum.instance(time))


class NewestFirst(PriorityWeightStrategy):
    """Ranks a task by its run's nominal time, and below the tasks of other DAGs."""

    def get_weight(self, ti: Any) -> int:
        try:  # Airflow asks before the task has a logical date, but a scheduled run's id holds it
            minutes = int(datetime.fromisoformat(ti.run_id.partition("__")[2]).timestamp()) // 60
        except (ValueError, AttributeError):
            return 0
        return minutes - 2**30


def plain_time(time: datetime) -> datetime:
    """Convert to a standard datetime in UTC. Pendulum's arithmetic differs across a daylight saving change."""
    return datetime.fromisoformat(time.isoformat()).astimezone(UTC)
