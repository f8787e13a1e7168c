"""Which tags an action's program is given, and when their jobs are killed. tests/cluster does so on YARN."""

import re
from contextlib import contextmanager

import pytest

from groupcheck.compute.spark import yarn
from groupcheck.oozie.actions.launcher import Stop
from groupcheck.oozie.app import App
from groupcheck.oozie.runner import Runner
from oozie_apps import action, properties_xml, sh, sub_workflow, write_app

PREPARE = "<prepare><delete path='${out}/data'/></prepare>"
PROGRAM = """#!/bin/sh
echo "$@" "$SPARK_SUBMIT_OPTS" | cat - "$HADOOP_CONF_DIR"/*.xml > {0}/seen
touch {0}/data
exit 1"""


@pytest.fixture
def killed(tmp_path, monkeypatch):
    """The tag of each request to kill, and whether the failed try's data was still there."""
    for name in ("java", "beeline", "spark-submit", "script"):
        (tmp_path / name).write_text(PROGRAM.format(tmp_path))
        (tmp_path / name).chmod(0o700)
    (tmp_path / "etc/hadoop").mkdir(parents=True)
    for name in ("yarn", "core"):
        (tmp_path / f"etc/hadoop/{name}-site.xml").write_text(properties_xml(**{f"site.{name}": 1}))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("HADOOP_HOME", str(tmp_path))
    monkeypatch.setenv("HADOOP_CONF_DIR", "")
    monkeypatch.delenv("HADOOP_CONF_DIR")
    requests = []

    @contextmanager
    def killed_afterwards(tag):
        yield lambda: None

    monkeypatch.setattr(yarn, "kill_tagged", lambda tag: requests.append((tag, (tmp_path / "data").exists())) or [])
    monkeypatch.setattr(yarn, "killed_afterwards", killed_afterwards)
    return requests


@pytest.mark.parametrize(
    ("body", "settings"),
    [
        (f"<java>{PREPARE}<main-class>C</main-class></java>", ["mapreduce.job", "tez.application", "spark.yarn"]),
        (sh("script", more=PREPARE), ["mapreduce.job", "tez.application", "spark.yarn"]),
        (f"<hive2>{PREPARE}<jdbc-url>u</jdbc-url><query>q</query></hive2>", ["mapreduce.job"]),
        (f"<spark>{PREPARE}<jar>j</jar><spark-opts>--conf spark.yarn.tags=mine</spark-opts></spark>", ["spark.yarn"]),
    ],
)
@pytest.mark.parametrize("retried", ["action", "parent"])
def test_a_retry_kills_by_the_tag_that_the_program_got_before_it_prepares(tmp_path, killed, body, settings, retried):
    retry = "retry-max='1' retry-interval='0'"
    write_app(tmp_path / "app/child", action("a", body))
    node = action("a", body, attributes=retry) if retried == "action" else sub_workflow("a", "child", attributes=retry)
    job = App.load(str(write_app(tmp_path / "app", node, out=tmp_path))).job({}, "run-1")
    assert "exit code 1" in Runner().run_job(job, Stop())
    ((tag, had_data),), seen = killed, (tmp_path / "seen").read_text()
    assert had_data and "site.yarn" in seen and "site.core" in seen
    for name in settings:
        assert re.search(f"{name}.tags(=|=mine,|</name><value>){tag}", seen)
