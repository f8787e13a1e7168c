import json
import runpy
import sys
import zipfile

import pytest

from groupcheck.compute.spark import java
from groupcheck.compute.spark.session import Session
from groupcheck.pipeline import CANDIDATE_STEPS, NETWORK_STEP, TRAINING_STEPS
from helpers import ROOT, assert_refused, captured, run_cli, run_program, run_step, write_json


@pytest.fixture
def no_spark(monkeypatch):
    monkeypatch.setattr(Session, "spark", property(lambda self: pytest.fail("Spark was started")))


@pytest.mark.usefixtures("no_spark")
def test_mistakes_are_named_before_spark_starts(sample, tmp_path):
    work = ["--workingPath", tmp_path / "work"]
    assert_refused(run_cli("run", *work), "Missing --config")
    assert_refused(run_cli("run", "--config", sample, *work, "--epochs", 3), "Unknown flag --epochs")
    assert_refused(run_cli("runn"), "Did you mean run")
    assert_refused(run_cli("run", "--config", tmp_path / "none.json", *work), "no config file")
    assert_refused(run_cli("run", "--config", sample, *work, "--model", tmp_path / "none"), "no model file")
    assert_refused(run_step("train", tmp_path), "Run build_dataset")

    config = json.loads(sample.read_text())
    assert_refused(run_cli("run", "--config", write_json(tmp_path / "c.json", config), *work), "records.path")


def test_a_job_script_exits_2_with_one_message():
    done = run_program(sys.executable, ROOT / "jobs/score.py", "--numPartitions", 2)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "Missing --workingPath" in done.stderr


@pytest.mark.parametrize(
    "step", ["build_groups", "build_dataset", "train", "train_network", "evaluate", "score", "repair", "report"]
)
def test_a_job_script_copied_from_the_release_starts(step, monkeypatch):
    """test_airflow.py runs one of these scripts through spark-submit."""
    script = str(ROOT / f"tests/release_files/jobs/{step}.py")
    monkeypatch.setattr(sys, "argv", [script, "--help"])
    result = captured(lambda: runpy.run_path(script, run_name="__main__"))
    assert (result.code, result.err) == (0, "")
    assert result.out.startswith(f"usage: spark-submit jobs/{step}.py") and "--workingPath" in result.out


def test_missing_java_gets_one_line(tmp_path):
    done = run_program(sys.executable, "-m", "groupcheck", "demo", cwd=tmp_path, env={"JAVA_HOME": str(tmp_path)})
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "apt install openjdk-17" in done.stderr


@pytest.mark.parametrize(
    ("version", "fine"), [("1.8.0_392", False), ("11.0.2", False), ("17.0.15", True), ("21", True)]
)
def test_java_versions(tmp_path, monkeypatch, version, fine):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/java").write_text(f"#!/bin/sh\necho 'openjdk version \"{version}\"' >&2\n")
    (tmp_path / "bin/java").chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    assert (java.problem() is None) == fine


@pytest.mark.parametrize("demo", ["xor", pytest.param("groups", marks=pytest.mark.slow)])
def test_the_wheel_runs_a_demo_from_any_folder(tmp_path, demo):
    built = run_program(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    assert built.returncode == 0, built.stderr
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"groupcheck", "groupcheck_airflow"}
    assert {path.stem for path in (site / "groupcheck/_assets/jobs").iterdir()} == {
        *TRAINING_STEPS,
        *CANDIDATE_STEPS,
        NETWORK_STEP,
    }

    def groupcheck(*words):
        return run_program(sys.executable, "-m", "groupcheck", *words, cwd=tmp_path, env={"PYTHONPATH": str(site)})

    assert groupcheck("where", "dags").stdout.strip() == str(site / "groupcheck/_assets/dags")
    done = groupcheck("demo", demo, "--master", "local[2]")
    assert (done.returncode, done.stderr) == (0, "")
    assert "WARN" not in done.stdout
    test = json.loads((tmp_path / "groupcheck-demo/metrics.json").read_text())["test"]
    assert (test["auc"] if demo == "groups" else test["networks"]["main"]["accuracy"]) > 0.9
