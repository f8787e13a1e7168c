"""What a sub-workflow takes from its parent. These apps are only planned, or run on the local disk."""

import pytest

from groupcheck.oozie import files
from groupcheck.oozie.app import App
from oozie_apps import action, decision, note, notes, properties_xml, run_app, sh, write_app

PROPAGATE = "<propagate-configuration/>"
DELETE = action("a", "<fs><delete path='/data/out'/></fs>")


def call(more="", path="child"):
    return action("a", f"<sub-workflow><app-path>{path}</app-path>{more}</sub-workflow>")


def on(name_node):
    return f"<global><name-node>{name_node}</name-node></global>"


def innermost(folder):
    node = App.load(str(folder)).preview().nodes["a"]
    while node.child:
        node = node.child.nodes["a"]
    return node


@pytest.mark.parametrize(
    ("passed", "child_global", "properties", "expected"),
    [
        (PROPAGATE, "", {}, "parent"),
        (PROPAGATE, f"<global>{properties_xml(k='v')}</global>", {}, "parent"),
        (PROPAGATE, on("hdfs://child.invalid"), {}, "child"),
        (PROPAGATE + properties_xml(host="passed"), "", {}, "passed"),  # the child evaluates what it inherits
        (PROPAGATE, "", {"oozie.actions.default.name-node": "hdfs://server.invalid"}, "parent"),
        ("", "", {"oozie.actions.default.name-node": "hdfs://server.invalid"}, "server"),
        ("", "", {}, "parent"),
        (properties_xml(nameNode="hdfs://passed.invalid"), "", {}, "passed"),
    ],
)
def test_a_child_never_deletes_a_bare_path_on_the_local_disk(tmp_path, passed, child_global, properties, expected):
    write_app(tmp_path / "child", child_global, DELETE)
    write_app(tmp_path, on("hdfs://${host}.invalid"), call(passed), host="parent", **properties)
    assert [each.path for each in innermost(tmp_path).plan.before] == [f"hdfs://{expected}.invalid/data/out"]


@pytest.mark.parametrize("passed", [PROPAGATE, ""])
def test_the_name_node_reaches_a_grandchild_and_must_have_a_value(tmp_path, passed):
    write_app(tmp_path / "child/inner", DELETE)
    write_app(tmp_path / "child", call(passed, "inner"))
    write_app(tmp_path, on("${cluster}"), call(passed))
    assert App.load(str(tmp_path)).preview().required() == {"cluster"}
    write_app(tmp_path, on("${cluster}"), call(passed), cluster="hdfs://nn.invalid")
    assert innermost(tmp_path).plan.before[0].path == "hdfs://nn.invalid/data/out"


def test_a_childs_actions_get_the_global_configuration(tmp_path):
    keep = action("a", sh('cp $OOZIE_ACTION_CONF_XML "$1"; echo "$V" > "$1/notes"', "${out}"))
    own_files = {"site.xml": properties_xml(file="job-xml")}
    write_app(tmp_path / "child", f"<global>{properties_xml(both='child')}</global>", keep, files=own_files)
    shared = "<launcher><env>V=parent</env></launcher><job-xml>site.xml</job-xml>"
    write_app(tmp_path, f"<global>{shared}{properties_xml(both='parent', only='parent')}</global>", call(PROPAGATE))
    assert (run_app(tmp_path), notes(tmp_path)) == (None, ["parent"])
    for name, value in {"both": "child", "only": "parent", "file": "job-xml"}.items():
        assert f"<name>{name}</name><value>{value}</value>" in (tmp_path / "action.xml").read_text()


def test_the_global_configuration_becomes_a_childs_properties(tmp_path):
    write_app(tmp_path / "child", note("a", "${first} ${second}"))
    shared = properties_xml(first="global", second="global", out="${out}", **{"oozie.action.sharelib": "${unset}"})
    write_app(tmp_path, f"<global>{shared}</global>", call(properties_xml(second="own")))
    assert (run_app(tmp_path), notes(tmp_path)) == (None, ["global own"])


def test_fs_functions_look_on_the_global_name_node(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(files, "matches", asked.append)
    write_app(tmp_path, on("hdfs://nn.invalid"), decision("a", "end", fail="${fs:exists('/data/in')}"))
    assert (run_app(tmp_path), asked) == (None, ["hdfs://nn.invalid/data/in"])
