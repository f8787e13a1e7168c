"""An app's DAG, as Airflow stores it and its scheduler reads it back."""

import json
import sys

from helpers import ROOT, run_program, write_json
from oozie_apps import coordinator, note, write_app

DESCRIBE = """
import json, sys
from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import DagSerialization
from airflow.timetables.base import TimeRestriction
from types import SimpleNamespace

def describe(dag):
    stored = DagSerialization.from_dict(DagSerialization.to_dict(dag))
    first = stored.timetable.next_dagrun_info(
        last_automated_data_interval=None, restriction=TimeRestriction(None, None, True)
    ).logical_date
    run = SimpleNamespace(logical_date=first, start_date=None, conf={}, run_id="run")
    day = dag.get_task("a").job({"dag_run": run}).properties["day"]
    return [first.isoformat(), day, dag.get_task("a").retries, list(dag.params)]

print(json.dumps({name: describe(dag) for name, dag in DagBag(sys.argv[1]).dags.items()}))
"""


def test_the_timetable_and_the_tasks_follow_the_servers_settings(tmp_path):
    day, cap = "${coord:formatTime(coord:nominalTime(), 'yyyyMMdd')}", "LiteWorkflowStoreService.user.retry.max"
    apps = {
        "east": ("2024-03-08T00:00+0800", {}),
        "west": ("2024-03-08T00:00Z", {"oozie.processing.timezone": "GMT-0500", f"oozie.service.{cap}": 5}),
    }
    for name, (start, properties) in apps.items():
        files = {"coordinator.xml": coordinator(frequency="0 2 * * *", start=start, day=day)}
        write_app(tmp_path / "apps" / name, note("a", attributes="retry-max='9'"), files=files, **properties)
    settings = write_json(tmp_path / "settings.json", {"oozie": {"apps": "apps"}})
    env = {"AIRFLOW_HOME": str(tmp_path), "AIRFLOW__GROUPCHECK__SETTINGS": str(settings)}
    done = run_program(sys.executable, "-c", DESCRIBE, ROOT / "dags/oozie_apps.py", env=env)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == {
        "oozie_east": ["2024-03-07T18:00:00+00:00", "20240308", 3, ["out"]],
        "oozie_west": ["2024-03-08T07:00:00+00:00", "20240308", 5, ["out"]],
    }
