"""One training run under a live Airflow. test_airflow_slow.py follows the audit that it starts, and has more."""

import json
import socket
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import psutil
import pytest
import requests

from helpers import ROOT, assert_refused, run_cli, write_json
from live_airflow import AUDIT, TRAIN, live_airflow, wait_for
from oozie_apps import action, coordinator, note, notes, sh, write_app

SECRETS = {"spark.hadoop.fs.s3a.access.key": "hunter2-key", "spark.some.url": "https://me:hunter2-pass@localhost/"}


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    folder = tmp_path_factory.mktemp("live").resolve()
    notifier = {"name": "live_airflow.note_failure", "arguments": {"path": str(folder / "failures.txt")}}
    failing = action("a", sh('echo "k=$1"; exit 1', "${dbPassword}"), ok="end", error="b")
    capturing = action("b", sh("echo k=${day}", more="<capture-output/>"), ok="c")
    daily = coordinator(start="2024-03-10T08:00Z", day="${coord:formatTime(coord:nominalTime(), 'dd')}")
    nodes = [failing, capturing, note("c", "${wf:lastErrorNode()} ${wf:actionData('b')['k']}")]
    write_app(folder / "apps/daily", *nodes, files={"coordinator.xml": daily}, dbPassword="hunter2-oozie")
    values = {"resources": {"default": {"conf": SECRETS}}, "notifier": notifier, "oozie": {"apps": "apps"}}
    settings = write_json(folder / "settings.json", values)
    with live_airflow(folder / "home", "--settings", settings, "--master", "local[2]") as api:
        yield SimpleNamespace(api=api, folder=folder, settings=settings, work=folder / "{{ 7 * 7 }} $HOME")


@pytest.fixture(scope="module")
def runs(live, sample):
    train = live.api.trigger(TRAIN, "by+hand:1", config=str(sample), workingPath=str(live.work), numPartitions=2)
    wait_for(lambda: live.api.runs(AUDIT, "asset_triggered") or train.details()["state"] == "failed")
    audits = live.api.runs(AUDIT, "asset_triggered")
    wait_for(lambda: all(audit.states()["check"] in ("success", "failed") for audit in audits))
    live.api.call(f"dags/{AUDIT}", "PATCH", is_paused=True)  # its Spark jobs would take minutes more
    return SimpleNamespace(train=train.end(), audits=audits)


def test_a_run_without_a_date_promotes_and_the_asset_starts_an_audit(live, runs, trained):
    assert runs.train.details()["logical_date"] is None
    assert set(runs.train.states().values()) == {"success"}
    model = "model.safetensors"
    assert (live.work / "models/current" / model).read_bytes() == (trained.work / model).read_bytes()
    assert runs.train.figure("train", "auc") == json.loads((trained.work / "metrics.json").read_text())["test"]["auc"]
    (audit,) = runs.audits
    assert Path(audit.figure("check", "folder")).is_relative_to(live.work)


def test_the_report_needs_a_login_and_comes_only_from_the_run(live, runs, tmp_path):
    link, report = runs.train.report_link("build_groups"), Path(runs.train.figure("check", "folder"), "report.html")
    assert requests.get(live.api.address + link).status_code == 401
    signed_out = urlsplit(requests.get(live.api.address + link, headers={"Accept": "text/html"}).url)
    assert (signed_out.path, parse_qs(signed_out.query)) == ("/auth/login", {"next": [link]})
    (tab,) = (view for plugin in live.api.call("plugins")["plugins"] for view in plugin["external_views"])
    assert (tab["destination"], tab["href"].format(DAG_ID=TRAIN, RUN_ID="by%2Bhand%3A1")) == ("dag_run", link)
    assert live.api.get(link).content == report.read_bytes()
    assert live.api.get(f"{link}x").status_code == 404
    assert live.api.get(f"/groupcheck/report/{AUDIT}/..%2F..%2Fsettings.json").status_code == 404
    report.rename(tmp_path / "report.html")
    report.symlink_to(tmp_path / "report.html")
    assert live.api.get(link).status_code == 404


def test_a_coordinator_runs_its_oozie_app_down_the_error_path(live):
    live.api.unpause("oozie_daily")
    (run,) = wait_for(lambda: live.api.runs("oozie_daily", "scheduled"))
    assert [run.end().states()[name] for name in ("a", "c", "fail")] == ["failed", "success", "skipped"]
    assert notes(live.folder / "apps/daily") == ["a 10"]


def test_logs_hold_no_secret(live, runs):
    assert "s3a.access.key=***" in runs.train.log("train")
    assert not [log for log in (live.folder / "home/logs").rglob("*.log") if b"hunter2" in log.read_bytes()]


@pytest.mark.slow
def test_the_network_dag_trains_from_its_form(live, runs):
    values = {"config": str(ROOT / "params/xor.json"), "workingPath": str(live.folder / "network")}
    assert live.api.trigger("groupcheck_network", "xor", **values).end().figure("train_network", "main.accuracy") == 1
    assert (live.folder / "network/model.safetensors").exists()


def test_mistakes_fail_the_check_at_once_and_are_notified(live, runs, sample):
    values = {"config": str(sample), "workingPath": str(live.work)}
    mistyped = live.api.trigger(TRAIN, "mistyped", **values, resumFrom="train").end("failed")
    write_json(live.settings, json.loads(live.settings.read_text()) | {"connection": "absent"})
    unconnected = live.api.trigger(TRAIN, "unconnected", **values).end("failed")
    for run in (mistyped, unconnected):
        assert [run.tasks()["check"][key] for key in ("state", "try_number")] == ["failed", 1]
    first, second = (live.folder / "failures.txt").read_text().splitlines()
    assert first.startswith('mistyped check Unknown key "resumFrom"')
    assert second.startswith("unconnected check The Spark connection absent is missing")


def test_only_loopback_is_open_and_only_the_owner_reads_the_login(live):
    sockets = [each for child in live.api.process.children(recursive=True) for each in _sockets(child)]
    listening = [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN]
    assert {ip.removeprefix("::ffff:") for ip in listening} == {"127.0.0.1"}  # a JVM maps IPv4 into IPv6
    assert (live.folder / "home/login.json").stat().st_mode & 0o077 == 0


def _sockets(process):
    try:
        return process.net_connections()
    except psutil.NoSuchProcess:
        return []


def test_mistakes_in_the_command_are_named_before_airflow_starts(tmp_path):
    start = ("airflow", "--home", tmp_path / "home")
    assert_refused(run_cli(*start, "--master", "spark://local[2]"), "not a Spark master")
    assert_refused(run_cli(*start, "--settings", write_json(tmp_path / "s.json", {"keep": 1})), '"keep"')
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_refused(run_cli(*start, "--port", taken.getsockname()[1]), "another --port")
    assert not (tmp_path / "home").exists()
