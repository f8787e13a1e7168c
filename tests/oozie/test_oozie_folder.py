"""What an action finds in its folder, and what Spark ships from there."""

import sys

import pytest

from groupcheck.oozie.actions.launcher import Stop, container
from groupcheck.oozie.actions.plan import Cluster
from groupcheck.oozie.actions.planning import Planner
from groupcheck.oozie.app import App
from helpers import compile_java
from oozie_apps import action, note, notes, properties_xml, run_app, sh, write_app

LIBRARIES = ("job.py", "helper.py", "dep.jar", "app.conf", "hive-site.xml", "package/inner.py", ".gitkeep")


def spark_command(folder, mode, options="", more="", libraries=LIBRARIES):
    body = f"<master>yarn</master><mode>{mode}</mode><jar>job.py</jar><spark-opts>{options}</spark-opts>{more}"
    (folder / "lib").mkdir()
    write_app(folder, action("a", f"<spark>{body}</spark>"), files={f"lib/{name}": name for name in libraries})
    job = App.load(str(folder)).job({})
    return Planner(job, job.workflow.nodes["a"].action, job.scope()).plan().work.command(Cluster())


def shipped(command, folder):
    flags = zip(command.words, command.words[1:], strict=False)
    wanted = ("--jars", "--py-files", "--files", "--archives")
    return {flag: paths.replace(f"file://{folder}/", "") for flag, paths in flags if flag in wanted}


@pytest.mark.parametrize(
    ("mode", "files"), [("cluster", "lib/app.conf,lib/hive-site.xml"), ("client", "app.conf,hive-site.xml")]
)
def test_lib_is_in_a_spark_actions_folder_and_each_file_is_shipped_once(tmp_path, mode, files):
    command = spark_command(tmp_path, mode, "--py-files helper.py --jars ./dep.jar --properties-file app.conf")
    assert shipped(command, tmp_path) == {"--jars": "lib/dep.jar", "--py-files": "lib/helper.py", "--files": files}
    with container(command, Stop()) as (folder, _):
        assert [(folder / name).read_text() for name in LIBRARIES[:-1]] == list(LIBRARIES[:-1])


@pytest.mark.parametrize(
    ("options", "more", "expected"),
    [
        ("", "", {"--files": "lib/a%20b,lib/x"}),
        ("--files /other/x", "", {"--files": "lib/a%20b,/other/x"}),
        ("--archives x#env", "", {"--files": "lib/a%20b", "--archives": "x#env"}),
        ("", "<archive>lib/x#env</archive>", {"--files": "lib/a%20b", "--archives": "lib/x#env"}),
        ("--keytab x", "", {"--files": "lib/a%20b"}),
        ("", "<file>job.properties#x</file>", {"--files": "job.properties#x,lib/a%20b"}),
    ],
)
def test_a_library_yields_to_what_the_action_ships_under_its_name(tmp_path, options, more, expected):
    command = spark_command(tmp_path, "cluster", options, more, ["job.py", "x", "a b"])
    assert shipped(command, tmp_path) == expected


def test_in_cluster_mode_only_the_files_that_an_option_names_are_fetched(tmp_path):
    files = "<file>job.properties#own.conf</file><file>hdfs://nn.invalid/large</file>"
    command = spark_command(tmp_path, "cluster", "--properties-file own.conf", files, ["job.py"])
    assert list(command.files) == ["job.py", "own.conf"]


def test_a_script_finds_its_configuration_from_any_folder(tmp_path):
    script = 'cd /; cat "$OOZIE_ACTION_CONF_XML" "$COPY" "$OWN" > "$1/notes"; echo "$PLAIN" >> "$1/notes"'
    more = "<name-node>hdfs://nn.invalid:8020</name-node>" + properties_xml(**{"${key}": "v"})
    more += (
        "<env-var>COPY=$OOZIE_ACTION_CONF_XML</env-var><env-var>OWN=$PWD/own</env-var><env-var>PLAIN=${odd}</env-var>"
    )
    write_app(tmp_path, action("a", sh(script, "${out}", more=more)), files={"lib/own": "\n"}, key="k", odd="$PWD")
    settings = properties_xml(**{"fs.defaultFS": "hdfs://nn.invalid:8020", "k": "v"})
    assert (run_app(tmp_path), notes(tmp_path)) == (None, [settings * 2, "$PWD"])


def test_a_java_action_finds_its_configuration_and_its_resources(tmp_path):
    source = """public class Main { public static void main(String[] given) throws Exception {
        var found = new java.util.Properties();
        var fromRoot = new java.io.File("/", System.getProperty("oozie.action.conf.xml"));
        found.put("settings", java.nio.file.Files.readString(fromRoot.toPath()));
        found.put("resource", new String(Main.class.getResourceAsStream("/own.txt").readAllBytes()));
        var output = new java.io.File("/", System.getProperty("oozie.action.output.properties"));
        found.store(new java.io.FileOutputStream(output), ""); } }"""
    body = f"<java>{properties_xml(k='v')}<main-class>Main</main-class><capture-output/></java>"
    shown = note("b", "${wf:actionData('a').settings} ${wf:actionData('a').resource}")
    write_app(tmp_path, action("a", body, ok="b"), shown, files={"lib/own.txt": "own"})
    compile_java(tmp_path / "lib", "Main", source)
    assert (run_app(tmp_path), notes(tmp_path)) == (None, [properties_xml(k="v") + " own"])


@pytest.mark.slow
def test_a_spark_job_reads_what_lib_holds(tmp_path, monkeypatch):
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    script = """import sys, helper
from pathlib import Path
from pyspark import SparkContext, SparkFiles
context = SparkContext()
(far,) = context.parallelize([0], 1).map(lambda _: helper.word() + Path(SparkFiles.get("a b")).read_text()).collect()
resource = context._jvm.Thread.currentThread().getContextClassLoader().getResource("hive-site.xml")
Path(sys.argv[1], "notes").write_text(f"{context.getConf().get('spark.own')} {far} {resource is not None}")
"""
    texts = {"job.py": script, "helper.py": "def word(): return 'far'", "a b": "!", "hive-site.xml": "<configuration/>"}
    texts["app.conf"] = "spark.own near\nspark.ui.enabled false\n"
    options = "<spark-opts>--py-files helper.py --properties-file app.conf</spark-opts>"
    body = f"<spark><master>local[1]</master><jar>job.py</jar>{options}<arg>${{out}}</arg></spark>"
    write_app(tmp_path, action("a", body), files={f"lib/{name}": text for name, text in texts.items()})
    assert (run_app(tmp_path), notes(tmp_path)) == (None, ["near far! True"])
