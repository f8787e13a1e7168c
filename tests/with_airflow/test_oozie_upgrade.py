"""Runs that earlier releases made are not repeated, though they laid out tasks and read cron in other ways."""

from dataclasses import asdict
from types import SimpleNamespace

import pytest

from groupcheck.oozie.app import App
from groupcheck.oozie.schedules.schedule import Schedule
from groupcheck.oozie.schedules.times import parse_time, time_text
from groupcheck.oozie.task_layout import Level
from groupcheck.oozie.workflows.job import Outcome
from oozie_apps import note, notes, sub_workflow, write_app


@pytest.fixture(autouse=True)
def airflow_home(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))


@pytest.mark.parametrize("catchup", [True, False])
@pytest.mark.parametrize(("start", "hour"), [("07", "10"), ("07", "11"), ("01", "09")])
def test_a_day_is_run_once_whether_or_not_its_time_was_moved(start, hour, catchup):
    from airflow.timetables.base import DataInterval, TimeRestriction

    from groupcheck_airflow.oozie_timetable import CoordinatorTimetable

    day = "2024-12-0" if start == "07" else "2024-06-0"
    timetable = CoordinatorTimetable(Schedule("0 10 * * *", f"2024-{start}-01T00:00Z", f"{day}3T00:00Z", "Europe/Rome"))
    following = timetable.next_dagrun_info(
        last_automated_data_interval=DataInterval.exact(parse_time(f"{day}1T{hour}:00Z")),
        restriction=TimeRestriction(None, None, catchup),
    )
    assert time_text(following.logical_date) == f"{day}2T10:00Z"


@pytest.mark.parametrize(("try_number", "expected"), [(1, []), (2, ["a"])])
def test_a_child_that_succeeded_as_one_task_runs_again_only_if_its_group_is_cleared(tmp_path, try_number, expected):
    from airflow.sdk.exceptions import AirflowSkipException

    from groupcheck_airflow.oozie_groups import GroupEnd, GroupStart
    from groupcheck_airflow.oozie_tasks import NodeTask

    write_app(tmp_path, sub_workflow("a", "child"))
    write_app(tmp_path / "child", note("a"))
    app, states = App.load(str(tmp_path)), {"oozie.start": "success"}
    root, stored = Level.of(app.preview()), {("a", "outcome"): asdict(Outcome("end"))}
    child, action = root.children["a"], {"app": app, "node": root.workflow.nodes["a"], "level": root}
    for task in (
        GroupStart(task_id="a.oozie.start", **action),
        NodeTask(task_id="a.a", app=app, node=child.workflow.nodes["a"], level=child),
        GroupEnd(task_id="a.end", **action),
    ):
        instance = SimpleNamespace(dag_id="d", run_id="r", task_id=task.task_id, try_number=try_number, map_index=-1)
        instance.get_task_states = lambda *_, **__: {"r": states}
        instance.xcom_pull = lambda task_ids, key: stored.get((task_ids, key))
        instance.xcom_push = lambda key, value, task=task: stored.update({(task.task_id, key): value})
        time = parse_time("2024-01-01T00:00Z")
        run = SimpleNamespace(logical_date=time, run_after=time, start_date=time, conf={}, run_id="r")
        try:
            task.execute({"ti": instance, "dag_run": run})
            states[task.task_id] = "success"
        except AirflowSkipException:
            states[task.task_id] = "skipped"
    assert (notes(tmp_path), states["a.end"]) == (expected, "success")
