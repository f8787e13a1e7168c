import json
import sys

import pytest

from groupcheck.pipeline import TRAINING_STEPS
from helpers import ROOT, read_map, run_program

DESCRIBE_DAGS = """
import json, sys
from airflow.dag_processing.dagbag import DagBag

bag = DagBag(sys.argv[1])
dag = bag.dags["groupcheck_train"]
values = {"workingPath": "/{{ 1 + 1 }} x", "config": "/c", "numPartitions": None, "sparkLogLevel": ""}
print(json.dumps({
    "errors": bag.import_errors,
    "heavy": sorted({"torch", "pyspark"} & set(sys.modules)),
    "after": {task.task_id: sorted(task.upstream_task_ids) for task in dag.tasks},
    "form": {name: dag.params.get_param(name).schema for name in dag.params},
    "flags": dag.get_task("build_dataset").flags(values),
}))
"""


@pytest.fixture(scope="module")
def airflow_env(tmp_path_factory):
    env = {
        "AIRFLOW_HOME": str(tmp_path_factory.mktemp("airflow")),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "dags"),
        "AIRFLOW__CORE__PLUGINS_FOLDER": str(ROOT / "plugins"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
    }
    done = run_program("airflow", "db", "migrate", env=env)
    assert done.returncode == 0, done.stderr
    return env


def run_dag(env, **conf):
    return run_program("airflow", "dags", "test", "groupcheck_train", "--conf", json.dumps(conf), env=env)


def test_the_dag_follows_the_pipeline_and_the_parameter_files(airflow_env):
    done = run_program(sys.executable, "-c", DESCRIBE_DAGS, ROOT / "dags", env=airflow_env)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout.splitlines()[-1])
    assert (found["errors"], found["heavy"]) == ({}, [])
    assert found["after"] == {step: list(TRAINING_STEPS[:n][-1:]) for n, step in enumerate(TRAINING_STEPS)}
    assert found["form"]["config"] == found["form"]["workingPath"] == {"type": "string"}
    assert found["form"]["numPartitions"] == {"type": ["null", "integer"], "minimum": 1}
    assert found["flags"] == ["--workingPath=/{{ 1 + 1 }} x"]


def test_the_dag_gives_the_scores_of_groupcheck_run(airflow_env, trained, sample, tmp_path):
    env = airflow_env | {"AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": "local[2]"})}
    done = run_dag(env, config=str(sample), workingPath=str(tmp_path))
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
    expected = read_map(trained.work / "scores", "group_id", "p_correct")
    assert read_map(tmp_path / "scores", "group_id", "p_correct") == pytest.approx(expected, abs=1e-5)
    entities = (read_map(work / "entities", "record_id", "entity_id") for work in (tmp_path, trained.work))
    assert next(entities) == next(entities)
    assert (tmp_path / "report.html").exists()


def test_a_missing_connection_does_not_fall_back_to_yarn(airflow_env, sample, tmp_path):
    done = run_dag(airflow_env, config=str(sample), workingPath=str(tmp_path))
    assert done.returncode != 0
    assert "`spark_default` isn't defined" in done.stdout + done.stderr
    assert "--master" not in done.stdout + done.stderr
