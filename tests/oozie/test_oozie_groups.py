"""Sub-workflows as groups of tasks. test_oozie_slow.py runs them under Airflow."""

import json

from groupcheck.oozie import task_layout
from groupcheck.oozie.actions.sub_workflow import child_job
from groupcheck.oozie.app import App
from groupcheck.oozie.task_layout import Level
from oozie_apps import note, notes, properties_xml, run_app, sub_workflow, write_app


def groups(folder):
    preview = App.load(str(folder)).preview()
    return [level.prefix for level, _ in Level.of(preview).with_previews(preview)]


def test_a_child_is_a_group_if_its_file_is_known_and_the_dag_has_room(tmp_path, monkeypatch):
    unknown = sub_workflow("b", "${wf:actionData('a').path}", ok="c"), sub_workflow("c", "hdfs://nn.invalid/far")
    write_app(tmp_path, sub_workflow("a", "child", ok="b"), *unknown)
    write_app(tmp_path / "child", sub_workflow("a", "leaf", ok="again"), sub_workflow("again", "${wf:appPath()}"))
    write_app(tmp_path / "child/leaf", note("a"))
    assert groups(tmp_path) == ["", "a.", "a.a."]
    monkeypatch.setattr(task_layout, "MAX_NODES", 12)
    assert groups(tmp_path) == ["", "a."]


def test_every_task_of_a_child_sees_the_properties_of_its_start(tmp_path):
    values = properties_xml(
        size="${fs:fileSize(concat(out, '/data'))}", failed="${empty wf:lastErrorNode()}", key="${pw}"
    )
    write_app(tmp_path, sub_workflow("a", "${which}", values), files={"data": "12"}, which="child", pw="hunter2")
    write_app(tmp_path / "child", note("a"))
    app, results = App.load(str(tmp_path)), {}
    node, expected = app.definition.workflow.nodes["a"], Level.of(app.preview()).children["a"].definition
    first = child_job(app.job({}), node, expected, results).properties
    (tmp_path / "data").write_text("12345")
    later = child_job(app.job({}), node, expected, json.loads(json.dumps(results))).properties
    assert (dict(later), later["size"], later["failed"]) == (dict(first), "2", "true")
    assert "hunter2" not in str(results)
    assert child_job(app.job({"which": "other"}), node, expected, {}) is None


def test_the_app_path_is_a_file_if_it_was_submitted_as_one(tmp_path):
    write_app(tmp_path, sub_workflow("a", "child", ok="b"), sub_workflow("b", "child/workflow.xml"))
    write_app(tmp_path / "child", note("a", "${wf:appPath()}"))
    assert (run_app(tmp_path), notes(tmp_path)) == (
        None,
        [f"file://{tmp_path}/child{end}" for end in ("", "/workflow.xml")],
    )
