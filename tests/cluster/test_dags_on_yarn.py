"""The DAGs and the example Oozie app under a live Airflow, with Spark on YARN."""

import json
import os
import shutil
import signal
from types import SimpleNamespace

import pytest

from groupcheck.config import load_config
from groupcheck.curation.verdict_sources import read_verdicts
from groupcheck.production.home import Home
from groupcheck.store import storage
from groupcheck.store.workdir import WorkDir
from helpers import ROOT, entities_in, write_json
from live_airflow import AUDIT, TRAIN, live_airflow, wait_for
from review_site import Client, review_command
from yarn_jobs import training_of

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def live(yarn, tmp_path_factory):
    folder = tmp_path_factory.mktemp("live").resolve()
    shutil.copytree(ROOT / "examples/oozie/groupcheck", folder / "apps/groupcheck")
    site = {"nameNode": yarn.hdfs, "end": "2026-01-02T00:00Z"}
    site |= {name: f"${{nameNode}}/user/engineer/oozie/{name}" for name in ("inbox", "outputs")}

    def use(mode):
        values = {"connection": mode, "environment": yarn.archive, "retries": 1, "retryDelayMinutes": 0}
        values |= {kind: {"params": {"numPartitions": 2}} for kind in ("train", "audit")}
        return write_json(folder / "settings.json", values | {"oozie": {"apps": "apps", "properties": site}})

    env = {
        f"AIRFLOW_CONN_{mode.upper()}": json.dumps(
            {"conn_type": "spark", "host": "yarn", "extra": {"deploy-mode": mode}}
        )
        for mode in ("client", "cluster")
    }
    env["XDG_CACHE_HOME"] = str(folder / "cache")
    with live_airflow(folder / "home", "--settings", use("client"), env=env) as api:
        yield SimpleNamespace(api=api, use=use)


# test_jobs.py has S3 in client mode, and the tests below have HDFS in cluster mode.
@pytest.mark.parametrize(("store", "mode"), [("home", "client"), ("s3", "cluster")], ids=["hdfs", "s3"])
def test_both_dags_the_report_and_the_review_app(yarn, live, local, store, mode, tmp_path, monkeypatch):
    root, database = f"{getattr(yarn, store)}/dags-{mode}", tmp_path / "verdicts.db"
    database.touch()
    config = local.upload(f"{root}/in", verdicts={"database": f"sqlite:///{database}"})
    live.use(mode)
    before = len(live.api.runs(AUDIT, "asset_triggered"))
    training = live.api.trigger(TRAIN, config=config, workingPath=f"{root}/home").end()
    audit = wait_for(lambda: live.api.runs(AUDIT, "asset_triggered")[before:])[0].end()

    home = Home(f"{root}/home")
    assert entities_in(home.latest_output()) == local.entities
    assert training_of(storage.parent(home.current_model()))["workers"] == 2
    assert {task["try_number"] for run in (training, audit) for task in run.tasks().values()} == {1}
    assert f"--deploy-mode {mode}" in training.log("train") + audit.log("repair")
    assert yarn.environment["AWS_SECRET_ACCESS_KEY"] not in training.log("train")
    for run, task in ((training, "evaluate"), (audit, "report")):
        assert "groupcheck" in (page := live.api.get(run.report_link(task))).text and page.ok

    in_airflow = Client(f"{live.api.address}/groupcheck/review/", "")
    in_airflow.headers = live.api.headers
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with review_command(home.root) as alone:
        wait_for(lambda: in_airflow.send("status").json().get("run") == alone.get("status")["run"], 120)
        in_airflow.say(*(first := in_airflow.question()), "same")
        alone.say(*(second := alone.question()), "different")
    assert [own[:2] for own in read_verdicts(load_config(config).verdicts)] == [first, second]


def test_an_input_error_in_cluster_mode_keeps_its_message_and_is_not_retried(yarn, live, local, folder):
    config = local.upload(f"{folder}/in")
    storage.write(f"{folder}/in/links.csv", b"source,target,score\nnobody,else,1\n")
    live.use("cluster")
    run = live.api.trigger(TRAIN, config=config, workingPath=f"{folder}/home").end("failed")
    assert run.tasks()["build_groups"]["try_number"] == 1
    assert "nobody" in run.log("build_groups").rpartition("finished with failed status")[2]


@pytest.mark.parametrize("how", ["marked as failed", "SIGKILL"])
def test_a_killed_task_ends_its_application_and_frees_the_lock(yarn, live, local, folder, how):
    live.use("cluster")
    run = live.api.trigger(TRAIN, config=local.upload(f"{folder}/in"), workingPath=f"{folder}/home")
    wait_for(lambda: run.states()["check"] == "success")
    work = run.figure("check", "folder")
    wait_for(lambda: any(name.startswith("_scratch") for name in storage.names_in(work)), pause=0.2)
    place = max(at for at, own in enumerate(yarn.applications()) if own["name"] == "groupcheck build_groups")
    if how == "SIGKILL":
        children = (own.as_dict(["cmdline", "ppid"]) for own in live.api.process.children(recursive=True))
        (task,) = (own["ppid"] for own in children if "org.apache.spark.deploy.SparkSubmit" in (own["cmdline"] or ()))
        os.kill(task, signal.SIGKILL)
    else:
        live.api.call(run.path, "PATCH", state="failed")
    wait_for(lambda: yarn.applications()[place]["finalStatus"] != "UNDEFINED", 120)
    assert yarn.applications()[place]["finalStatus"] == "KILLED"
    if how == "SIGKILL":
        wait_for(lambda: run.states()["build_groups"] in ("success", "failed"))
        assert (run.states()["build_groups"], run.tasks()["build_groups"]["try_number"]) == ("success", 2)
        live.api.call(run.path, "PATCH", state="failed")
    else:
        run.end("failed")
        with WorkDir(work).claimed():
            assert storage.names_in(work) == ["_lock", "_run"]


def test_the_example_oozie_app(yarn, live, local):
    live.use("cluster")
    live.api.unpause("oozie_groupcheck")
    (run,) = wait_for(lambda: live.api.runs("oozie_groupcheck", "scheduled"))
    wait_for(lambda: run.states()["oozie.wait.input-logic"] == "up_for_reschedule")
    root = f"{yarn.home}/oozie"
    storage.write(f"{root}/outputs/2026-01-01.failed-20260101", b"")
    local.upload(f"{root}/inbox/2026-01-01")
    storage.write(f"{root}/inbox/2026-01-01/_SUCCESS", b"")
    run.end()
    assert entities_in(f"{root}/outputs/2026-01-01") == local.entities
    assert storage.names_in(f"{root}/outputs") == ["2026-01-01", "2026-01-01.done-20260101"]
