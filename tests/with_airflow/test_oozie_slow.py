"""Oozie apps under a live Airflow, and the actions that need a server."""

import contextlib
import email
import email.policy
import getpass
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pyspark
import pytest
from aiosmtpd.controller import Controller
from safetensors.numpy import load_file

from groupcheck.compute.tether import Tether
from helpers import ROOT, compile_java, read_map, run_program, write_json
from live_airflow import free_port, live_airflow, wait_for
from oozie_apps import action, coordinator, decision, fork, note, notes, properties_xml, run_app, sh, write_app

pytestmark = pytest.mark.slow
ODD = "a b; $(id) {{ 7 * 7 }} \"'"
WAITING = """<controls><timeout>0</timeout></controls><datasets>
    <dataset name='d' frequency='${coord:days(1)}' initial-instance='2024-03-01T08:00Z' timezone='America/Los_Angeles'>
    <uri-template>${out}/${DAY}</uri-template></dataset></datasets>
    <input-events><data-in name='in' dataset='d'><instance>${coord:current(0)}</instance></data-in></input-events>"""
COUNT = """public class Count { public static void main(String[] given) throws Exception {
    var spark = org.apache.spark.sql.SparkSession.builder().getOrCreate();
    var lines = spark.read().text("file://" + new java.io.File("renamed").getAbsolutePath()).count();
    java.nio.file.Files.writeString(java.nio.file.Path.of(given[0]), lines + spark.conf().get("spark.own"));
    spark.stop(); } }"""


def write_apps(apps):
    shutil.copytree(ROOT / "examples/oozie/groupcheck", apps / "groupcheck")
    slow = action("slow", sh('echo $$ > "$1/pid"; exec sleep 600', "${out}"), ok="j", error="last")
    failing = action("b", sh('until [ -s "$1/pid" ]; do sleep 0.1; done; exit 1', "${out}"), ok="j")
    write_app(apps / "killed", fork("a", "slow", "b", join="j", to="last"), slow, failing, note("last"))
    flaky = sh('echo try >> "$1/notes"; [ -e "$1/mended" ]', "${out}")
    retried = action("c", flaky, ok="d", attributes="retry-max='1' retry-interval='0'")
    write_app(apps / "resumed", decision("a", "b", c="${resumeFrom eq 'c'}"), note("b", ok="c"), retried, note("d"))
    daily = coordinator(WAITING, start="2024-03-09T08:00Z", end="2024-03-12T07:00Z", at="${coord:nominalTime()}")
    write_app(
        apps / "waiting", note("a", "${at}"), files={"coordinator.xml": daily, "09/_SUCCESS": "", "11/_SUCCESS": ""}
    )
    spark = """<spark><master>yarn-cluster</master><class>Count</class><jar>Count.jar</jar><file>data#renamed</file>
        <spark-opts>--conf spark.own=${odd}</spark-opts><arg>${out}/notes</arg></spark>"""
    mail = """<email><to>a@example.org, b@example.org</to><bcc>c@example.org</bcc><subject>${odd}</subject>
        <body>&lt;${odd}</body><attachment>${out}/data</attachment></email>"""
    write_app(apps / "jar", action("a", spark, ok="b"), action("b", mail), files={"data": "1\n2\n", "lib/README": ""})
    compile_java(
        apps / "jar/lib",
        "Count",
        COUNT,
        "-cp",
        os.pathsep.join(map(str, Path(pyspark.__path__[0]).glob("jars/*"))),
        "-proc:none",
    )
    write_app(
        apps / "parent",
        action("a", "<sub-workflow><app-path>../jar</app-path><propagate-configuration/></sub-workflow>"),
        files={"data": ""},
    )


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    folder, mails = tmp_path_factory.mktemp("oozie").resolve(), []

    class Inbox:
        async def handle_DATA(self, server, session, envelope):
            mails.append(envelope)
            return "250 OK"

    server = Controller(Inbox(), hostname="127.0.0.1", port=free_port())
    extra = {"disable_tls": True, "disable_ssl": True, "from_email": "airflow@example.org"}
    smtp = {"conn_type": "smtp", "host": "127.0.0.1", "port": server.port, "extra": extra}
    write_apps(folder / "apps")
    site = {"inbox": f"{folder}/inbox", "outputs": f"{folder}/outputs", "end": "2026-01-02T00:00Z"}
    settings = write_json(folder / "settings.json", {"oozie": {"apps": "apps", "properties": site}})
    env = {"AIRFLOW_CONN_SMTP_DEFAULT": json.dumps(smtp), "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    server.start()
    try:
        with live_airflow(folder / "home", "--settings", settings, "--master", "local[2]", env=env) as api:
            yield SimpleNamespace(api=api, folder=folder, apps=folder / "apps", mails=mails)
    finally:
        server.stop()


def test_a_kill_in_a_fork_ends_the_other_path(live):
    live.api.unpause("oozie_killed")
    run = live.api.trigger("oozie_killed").end("failed")
    assert "b: sh ended with exit code 1." in run.log("end")
    assert [run.states()[name] for name in ("slow", "j", "last", "fail")] == ["skipped"] * 3 + ["failed"]
    assert not psutil.pid_exists(int((live.apps / "killed/pid").read_text()))


def test_missing_properties_resuming_retries_and_clearing(live):
    app = live.apps / "resumed"
    live.api.unpause("oozie_resumed")
    assert "no value: resumeFrom" in live.api.trigger("oozie_resumed").end("failed").log("oozie.start")
    run = live.api.trigger("oozie_resumed", resumeFrom="c").end("failed")
    assert notes(app) == ["try", "try"]
    (app / "mended").touch()
    only_failed = {"dag_run_id": run.id, "task_ids": ["c"], "include_downstream": True, "only_failed": False}
    live.api.call("dags/oozie_resumed/clearTaskInstances", "POST", dry_run=False, **only_failed)
    assert run.end() and notes(app) == ["try", "try", "try", "d"]


def test_a_coordinator_catches_up_across_a_change_of_clocks_and_times_out(live):
    live.api.unpause("oozie_waiting")
    wait_for(lambda: len(live.api.runs("oozie_waiting", "scheduled")) == 3)
    first, late, last = live.api.runs("oozie_waiting", "scheduled")
    assert first.end() and last.end() and "oozie.wait.in failed" in late.end("failed").log("end")
    assert notes(live.apps / "waiting") == ["2024-03-09T08:00Z", "2024-03-11T07:00Z"]


def test_a_jar_and_a_mail_in_a_sub_workflow(live):
    live.api.unpause("oozie_parent")
    live.api.trigger("oozie_parent", odd=ODD).end()
    assert notes(live.apps / "parent") == [f"2{ODD}"]
    (mail,) = live.mails
    message = email.message_from_bytes(mail.content, policy=email.policy.default)
    assert (sorted(mail.rcpt_tos), message["Bcc"]) == ([f"{own}@example.org" for own in "abc"], None)
    assert (message["Subject"], message.get_body(["plain"]).get_content().strip()) == (ODD, f"<{ODD}")
    assert [part.get_filename() for part in message.iter_attachments()] == ["data"]


def test_the_example_gives_what_groupcheck_run_gives(live, sample, trained):
    live.api.unpause("oozie_groupcheck")
    (run,) = wait_for(lambda: live.api.runs("oozie_groupcheck", "scheduled"))
    wait_for(lambda: run.states()["oozie.wait.input-logic"] == "up_for_reschedule")
    (shutil.copytree(sample.parent, live.folder / "inbox/2026-01-01") / "_SUCCESS").touch()
    run.end()
    work = live.folder / "outputs/2026-01-01"
    np.testing.assert_equal(*(load_file(each / "model.safetensors") for each in (work, trained.work)))
    for table in (
        ("groups", "record_id", "group_id"),
        ("scores", "group_id", "p_correct"),
        ("entities", "record_id", "entity_id"),
    ):
        assert read_map(work / table[0], *table[1:]) == pytest.approx(
            read_map(trained.work / table[0], *table[1:]), abs=1e-5
        )
    done, failed = (work.with_name(f"2026-01-01.{mark}-20260101") for mark in ("done", "failed"))
    assert done.exists() and (work / "report.html").exists()

    (live.folder / "inbox/2026-01-01/config.json").write_text("{")
    assert "build_groups failed: The Spark job failed, with exit code 2" in run.clear().end("failed").log("end")
    assert failed.exists() and not done.exists()


def test_hive2_against_sparks_thrift_server(tmp_path):
    port = free_port()
    options = [f"--hiveconf=hive.server2.thrift.{each}" for each in (f"port={port}", "bind.host=127.0.0.1")]
    main = "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2"
    words = [Path(sys.executable).with_name("spark-submit"), "--master", "local[1]", "--conf", "spark.ui.enabled=false"]
    words += ["--class", main, "spark-internal", *(part for each in options for part in each.split("=", 1))]
    url = f"<jdbc-url>jdbc:hive2://127.0.0.1:{port}</jdbc-url>"
    script = "INSERT OVERWRITE DIRECTORY '${to}' USING csv SELECT ${hiveconf:own.n} + ${n} + length('${pwd}');"
    first = f"<hive2>{properties_xml(**{'own.n': 40})}{url}<script>q.sql</script>"
    first += "<param>to=${out}/sum</param><param>n=-5</param><param>pwd=a=b; c#</param></hive2>"
    second = f"<hive2>{url}<query>SELECT * FROM absent</query></hive2>"
    app = write_app(tmp_path / "app", action("a", first, ok="b"), action("b", second), files={"q.sql": script})

    def is_up():
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with Tether(), (tmp_path / "server.log").open("w") as log:
        subprocess.Popen(words, cwd=tmp_path, stdout=log, stderr=log)
        wait_for(is_up, 180)
        assert run_app(app).startswith("b: beeline ended with exit code 2")
    assert [path.read_text() for path in (app / "sum").glob("*.csv")] == ["42\n"]


@pytest.mark.skipif(not shutil.which("sshd"), reason="needs OpenSSH's server on the PATH")
def test_ssh_against_a_server_on_a_pipe(tmp_path, monkeypatch):
    for key in ("host", "user"):
        run_program("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key)
    server = f"-i -f /dev/null -h {tmp_path}/host -o AuthorizedKeysFile={tmp_path}/user.pub -o StrictModes=no"
    (tmp_path / "config").write_text(
        f"ProxyCommand {shutil.which('sshd')} {server}\nIdentityFile {tmp_path}/user\n"
        "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n"
    )
    (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {tmp_path}/config "$@"\n')
    (tmp_path / "ssh").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    body = f"<ssh><host>{getpass.getuser()}@127.0.0.1</host><command>echo</command>"
    body += "<arg>k=${odd}</arg><capture-output/></ssh>"
    write_app(tmp_path, action("a", body, ok="b"), note("b", "${wf:actionData('a')['k']}"))
    assert (run_app(tmp_path, odd=ODD), notes(tmp_path)) == (None, [ODD])
