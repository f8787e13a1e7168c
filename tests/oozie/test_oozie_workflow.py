"""Whole apps, checked and run without Airflow."""

import shutil
import socket
import subprocess
import sys

import psutil
import pytest

from groupcheck.errors import InputError
from groupcheck.oozie import files
from groupcheck.oozie.actions.plan import Cluster
from groupcheck.oozie.actions.planning import Planner
from groupcheck.oozie.app import App
from groupcheck.store import storage
from helpers import ROOT, compile_java, run_cli, run_program
from oozie_apps import action, decision, fork, note, notes, properties_xml, run_app, sh, write_app

ODD = "a b; touch x $(id) `id` {{ 7 * 7 }} ${HOME} \"'"


def test_an_error_that_is_cleaned_up_is_a_success(tmp_path):
    failing = action("a", sh("echo broke; exit 3"), ok="b", error="clean")
    write_app(tmp_path, failing, note("b"), note("clean", "${wf:errorMessage(wf:lastErrorNode())}"))
    assert (run_app(tmp_path), notes(tmp_path)) == (None, ["sh ended with exit code 3. broke"])


@pytest.mark.parametrize(("resume", "expected"), [({}, ["b", "c"]), ({"resumeFrom": "c"}, ["c"])])
def test_a_node_with_several_ways_in_runs_once(tmp_path, resume, expected):
    write_app(tmp_path, decision("a", "b", c="${wf:conf('resumeFrom') eq 'c'}"), note("b", ok="c"), note("c"))
    assert (run_app(tmp_path, **resume), notes(tmp_path)) == (None, expected)


def test_a_join_waits_for_every_path_of_nested_forks(tmp_path):
    forks = fork("a", "slow", "inner", join="j", to="last") + fork("inner", "b", "c", join="k", to="j")
    slow = action("slow", sh("sleep 0.3"), ok="d")
    write_app(tmp_path, forks, slow, note("d", ok="j"), note("b", ok="k"), note("c", ok="k"), note("last"))
    assert run_app(tmp_path) is None
    assert (sorted(notes(tmp_path)[:3]), notes(tmp_path)[3:]) == (["b", "c", "d"], ["last"])


def test_a_kill_in_a_fork_fails_the_job_and_ends_the_other_path(tmp_path):
    slow = action("slow", sh('echo $$ > "$1/pid"; exec sleep 600', "${out}"), ok="j", error="last")
    failing = action("b", sh('until [ -s "$1/pid" ]; do sleep 0.05; done; exit 1', "${out}"), ok="j")
    write_app(tmp_path, fork("a", "slow", "b", join="j", to="last"), slow, failing, note("last"))
    assert (run_app(tmp_path), notes(tmp_path)) == ("b: sh ended with exit code 1.", [])
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_retries(tmp_path):
    third_time = sh('echo try >> "$1/notes"; [ $(wc -l &lt; "$1/notes") -eq 3 ]', "${out}")
    write_app(tmp_path, action("a", third_time, attributes="retry-max='${tries}' retry-interval='0'"))
    assert (run_app(tmp_path, tries="5"), len(notes(tmp_path))) == (None, 3)
    assert (run_app(tmp_path, tries="1"), len(notes(tmp_path))) == ("a: sh ended with exit code 1.", 5)


def test_precedence(tmp_path):
    parameters = properties_xml("parameters", p="parameter", q="parameter", r="parameter", s="parameter")
    shared = f"<global>{properties_xml(g='global', h='global')}</global>"
    own = "<job-xml>job.xml</job-xml>" + properties_xml(h="own ${p}")
    own_files = {
        "config-default.xml": properties_xml(q="default", r="default", s="default", g="default", i="default"),
        "job.xml": properties_xml(h="job-xml", i="job-xml"),
    }
    keep = action("b", sh('cp $OOZIE_ACTION_CONF_XML "$1"', "${out}", more=own))
    write_app(
        tmp_path,
        parameters,
        shared,
        note("a", "${p} ${q} ${r} ${s}", ok="b"),
        keep,
        files=own_files,
        r="file",
        s="file",
    )
    assert (run_app(tmp_path, s="form"), notes(tmp_path)) == (None, ["parameter default file form"])
    settings = (tmp_path / "action.xml").read_text()
    for name, value in {"g": "global", "h": "own parameter", "i": "job-xml"}.items():
        assert f"<name>{name}</name><value>{value}</value>" in settings


def test_missing_properties_are_named_first_unless_their_branch_is_not_taken(tmp_path):
    choose = decision("b", "c", d="${wf:conf('deep')}")
    nodes = [
        properties_xml("parameters", declared=None),
        note("a", ok="b"),
        choose,
        note("c", "${path}"),
        note("d", "${rare}"),
    ]
    write_app(tmp_path, *nodes, path="${base}/x")
    with pytest.raises(InputError, match=r"no value: base, declared\."):
        run_app(tmp_path)
    with pytest.raises(InputError, match=r"no value: rare\."):
        run_app(tmp_path, declared="", deep="true")
    assert (run_app(tmp_path, declared="", base="/b"), notes(tmp_path)) == (None, ["a", "/b/x"])


def test_a_bad_expression_fails_the_job_without_the_error_transition(tmp_path):
    write_app(tmp_path, note("a", "${out + 1}", error="clean"), note("clean"))
    assert "workflow.xml:3): Cannot evaluate ${out + 1}" in run_app(tmp_path)
    assert notes(tmp_path) == []


def test_a_script_gets_its_files_and_values_as_they_are(tmp_path):
    (tmp_path / "packed").mkdir()
    (tmp_path / "packed/inner").write_text("unpacked")
    shutil.make_archive(tmp_path / "app/data", "gztar", tmp_path / "packed")
    own_files = {
        "bin/run.sh": 'echo "count=$#"; echo "first=$1"; echo "env=$V"; echo "file=$(cat d/inner)"; echo noise >&2'
    }
    body = """<shell><exec>go.sh</exec><argument>${odd}</argument><env-var>W=w</env-var><env-var>V=$W${odd}</env-var>
        <file>${nameNode}/apps/mine/bin/run.sh#go.sh</file><archive>data.tar.gz#d</archive><capture-output/></shell>"""
    shown = note("b", "|".join(f"${{wf:actionData('a')['{key}']}}" for key in ("count", "first", "env", "file")))
    deployed = {"nameNode": "hdfs://127.0.0.1:1", "oozie.wf.application.path": "${nameNode}/apps/mine"}
    app = write_app(tmp_path / "app", action("a", body, ok="b"), shown, files=own_files, **deployed)
    assert (run_app(app, odd=ODD), notes(app)) == (None, [f"1|{ODD}|w{ODD}|unpacked"])


def test_java(tmp_path):
    source = """public class Main { public static void main(String[] given) throws Exception {
        var found = new java.util.Properties();
        found.put("seen", given[0] + System.getProperty("own"));
        found.store(new java.io.FileOutputStream(System.getProperty("oozie.action.output.properties")), ""); } }"""
    body = "<java><main-class>Main</main-class><java-opts>-Xmx64m -Down=${odd}</java-opts><arg>${odd}</arg>"
    body += "<capture-output/></java>"
    write_app(tmp_path, action("a", body, ok="b"), note("b", "${wf:actionData('a').seen}"), files={"lib/README": ""})
    compile_java(tmp_path / "lib", "Main", source)
    assert (run_app(tmp_path, odd=ODD), notes(tmp_path)) == (None, [ODD * 2])


def test_sub_workflows(tmp_path):
    def child(name, more, **transitions):
        return action(
            name, f"<sub-workflow><app-path>${{wf:appPath()}}/child\n</app-path>{more}</sub-workflow>", **transitions
        )

    inner = note("a", "${given} ${firstNotNull(wf:conf('inherited'), 'alone')}", ok="b")
    write_app(tmp_path / "child", inner, decision("b", "end", fail="${given eq 2}"))
    first = child("a", "<propagate-configuration/>" + properties_xml(given=1), ok="b")
    write_app(tmp_path, first, child("b", properties_xml(given=2, out="${out}")), inherited="parent's")
    assert (run_app(tmp_path), notes(tmp_path)) == ("b: : ", ["1 parent's", "2 alone"])
    write_app(tmp_path, note("a", ok="b"), child("b", ""))
    with pytest.raises(InputError, match="no value: given, out"):
        run_app(tmp_path)


def test_a_child_may_inherit_its_parents_jars(tmp_path):
    write_app(tmp_path / "child", action("a", "<spark><jar>own.jar</jar></spark>"))
    inherits = {"oozie.wf.subworkflow.classpath.inheritance": "true"}
    calling = action("a", "<sub-workflow><app-path>child</app-path></sub-workflow>")
    write_app(tmp_path, calling, files={"lib/parent.jar": ""}, **inherits)
    assert f"--jars file://{tmp_path}/lib/parent.jar" in run_cli("oozie", "check", tmp_path).out


@pytest.fixture(params=["local", "s3"])
def store(request, tmp_path):
    return f"{request.getfixturevalue('bucket')}/{tmp_path.name}" if request.param == "s3" else f"{tmp_path}/data [1]"


def test_fs_and_distcp(tmp_path, store):
    commands = """<fs><mkdir path='${d}/to'/><touchz path='${d}/from/a.1'/><touchz path='${d}/from/b.1/in'/>
        <touchz path='${d}/from/c.2'/><touchz path='${d}/from/d.3'/>
        <move source='${d}/from/{a,b}.[0-9]' target='${d}/to'/>
        <delete path='${d}/*/c.?'/><delete path='${d}/absent'/><chmod path='${d}/to' permissions='-rwxr-x---'/></fs>"""
    copy = """<distcp><prepare><delete path='${d}/copy'/></prepare>
        <arg>-pb</arg><arg>${d}/to</arg><arg>${d}/copy</arg></distcp>"""
    asked = ["exists(concat(d, '/to/*.1'))", "isDir(concat(d, '/to/a.1'))", "fileSize(concat(d, '/x'))", "dirSize(d)"]
    shown = note("c", " ".join(f"${{fs:{each}}}" for each in asked))
    write_app(tmp_path, action("a", commands, ok="b"), action("b", copy, ok="c"), shown, d=store)
    assert (run_app(tmp_path), notes(tmp_path)) == (None, ["true false -1 0"])
    left = [path.removeprefix(store) for path in storage.data_files(store)]
    assert left == ["/copy/a.1", "/copy/b.1/in", "/from/d.3", "/to/a.1", "/to/b.1/in"]
    if storage.is_local(store):
        assert (tmp_path / "data [1]/to/a.1").stat().st_mode & 0o777 == 0o750
    assert "which is taken" in run_app(tmp_path)


@pytest.mark.parametrize(
    "path",
    [
        "",
        "${blank}",
        "/",
        "${root}",
        "${root}/*",
        "/a/..",
        "${out}/${blank}",
        "${blank}/a",
        "${out}/${wf:conf('x')}/",
        "a",
        "${open}",
        "${hollow}",
        "${hollow}/a",
        "${concat(concat(out, '/'), wf:conf('x'))}",
        "${out}/${blank}*",
        "${out}/a/${dots}",
    ],
)
def test_dangerous_deletes_are_refused(tmp_path, monkeypatch, path):
    monkeypatch.setattr(files, "_delete", lambda path: pytest.fail(f"deleted {path}"))
    values = {"blank": "", "root": "file://", "open": "${out}/${DAY}", "hollow": "${out}/${blank}", "dots": ".."}
    write_app(tmp_path, action("a", f'<fs><delete path="{path}"/></fs>'), **values)
    assert run_app(tmp_path).startswith(("a: Refused to delete", "a: A path is empty", "a: The path 'a' must be"))


@pytest.mark.parametrize(
    ("body", "failure"),
    [
        ("<fs><delete path='${d}/{a,${blank}}'/><delete path='${blank}${d}/a/'/></fs>", ""),
        ("<fs><move source='${d}/${blank}' target='${out}/x'/></fs>", "Refused to move"),
        ("<fs><delete path='${d}'/><move source='${out}/absent' target='${d}'/></fs>", "There is nothing at"),
        ("<fs><name-node>nn:8020</name-node><delete path='${d}'/></fs>", "must be a URI"),
        (f"<sub-workflow><app-path>child</app-path>{properties_xml(p='${d}/${blank}')}</sub-workflow>", "Refused to"),
        ("<distcp><arg>${out}/new/data</arg><arg>${out}</arg></distcp>", ""),
        ("<fs><touchz path='${d}/a.gz'/><touchz path='${d}/a.gz'/></fs>", ""),
        ("<email><to>a@${blank}</to><subject>s</subject><body>b</body></email>", "not a list of mail addresses"),
    ],
)
def test_slips_lose_no_data(tmp_path, body, failure):
    write_app(tmp_path / "child", action("a", "<fs><delete path='${p}'/></fs>"))
    write_app(tmp_path / "new", files={"data/keep": "new"})
    write_app(tmp_path, action("a", body), files={"data/keep": "old"}, d=tmp_path / "data", blank="")
    found = run_app(tmp_path)
    assert failure in found if failure else found is None
    assert (tmp_path / "data/keep").read_text() == "old"


def test_a_copy_that_is_to_keep_permissions_stays_closed(tmp_path):
    write_app(
        tmp_path,
        action("a", "<distcp><arg>-p</arg><arg>${out}/in</arg><arg>${out}/copy</arg></distcp>"),
        files={"in/f": "x"},
    )
    (tmp_path / "in/f").chmod(0o600)
    assert (run_app(tmp_path), (tmp_path / "copy/f").stat().st_mode & 0o777) == (None, 0o600)


def test_a_bare_path_needs_its_name_node(tmp_path):
    write_app(tmp_path, action("a", "<fs><name-node>${nameNode}</name-node><delete path='${out}'/></fs>"))
    with pytest.raises(InputError, match="no value: nameNode"):
        run_app(tmp_path)


def test_a_delete_takes_a_link_and_not_what_it_names(tmp_path):
    (tmp_path / "link").symlink_to(
        write_app(tmp_path / "app", action("a", "<fs><delete path='${d}/l*'/></fs>"), d=tmp_path)
    )
    assert run_app(tmp_path / "app") is None
    assert [path.name for path in tmp_path.iterdir()] == ["app"] and (tmp_path / "app/workflow.xml").exists()


def plan_of(folder, body, **options):
    job = App.load(str(write_app(folder, action("a", body), **options))).job({"odd": ODD})
    return Planner(job, job.workflow.nodes["a"].action, job.scope()).plan()


def test_a_bare_path_is_on_the_name_node(tmp_path):
    plan = plan_of(tmp_path, "<fs><delete path='//tmp/x/'/><mkdir path='file:/tmp/y'/></fs>", nameNode="hdfs://nn:8020")
    assert [command.path for command in plan.before] == ["hdfs://nn:8020/tmp/x", "/tmp/y"]


def test_the_spark_command_and_what_a_connection_overrides(tmp_path):
    body = f"""<spark>{properties_xml(**{"a.b": 1, "oozie.x": "${unused}"})}<master>yarn-cluster</master><name>n</name>
        <class>C</class><jar>app.jar</jar><spark-opts>--jars x.jar</spark-opts>
        <arg>${{odd}}</arg><file>f#g</file></spark>"""
    spark = plan_of(tmp_path, body, files={"lib/app.jar": "", "lib/dep.jar": ""}).work
    start = ["spark-submit", "--name", "n", "--class", "C", "--conf", "spark.hadoop.a.b=1"]
    start += ["--jars", f"file://{tmp_path}/lib/dep.jar,x.jar", "--files"]
    on_yarn = [
        f"file://{tmp_path}/f#g",
        "--master",
        "yarn",
        "--deploy-mode",
        "cluster",
        f"file://{tmp_path}/lib/app.jar",
    ]
    assert spark.command(Cluster()).words == [*start, *on_yarn, ODD]
    here = ["g", "--master", "local[2]", "--deploy-mode", "client", f"{tmp_path}/lib/app.jar"]
    assert spark.command(Cluster("local[2]")).words == [*start, *here, ODD]
    bound = [spark.command(Cluster(master)).environment.get("SPARK_LOCAL_IP") for master in ("local[2]", "yarn")]
    assert bound == ["127.0.0.1", None]


def test_ssh_quotes_each_word_for_the_far_shell(tmp_path):
    body = "<ssh><host>-oProxyCommand=x</host><command>printf '%s|' ${odd}</command>"
    body += "<args>a b</args><args>${odd}</args></ssh>"
    *start, line = plan_of(tmp_path, body).work.words
    assert start[-2:] == ["--", "-oProxyCommand=x"]
    assert run_program("sh", "-c", line, cwd=tmp_path).stdout == f"{ODD}|a|b|{ODD}|"


def test_check_shows_the_plan_and_touches_nothing(tmp_path, monkeypatch):
    for module, name in ((socket, "socket"), (subprocess, "Popen"), (storage, "_connect")):
        monkeypatch.setattr(module, name, lambda *_, **__: pytest.fail("check reached out"))
    hive = "<hive2><jdbc-url>${url}</jdbc-url><script>s.sql</script><param>pw=${dbPassword}</param></hive2>"
    nodes = [
        decision("a", "b", c="${fs:exists('/x')}"),
        action("b", hive, ok="c"),
        note("c", "${day} ${wf:id()}"),
        note("idle"),
    ]
    write_app(tmp_path, *nodes, files={"other.properties": "dbPassword=pw1\nnameNode=hdfs://nn\nout=/o"})
    result = run_cli("oozie", "check", "--config", tmp_path / "other.properties", tmp_path)
    assert result.code == 0 and "pw1" not in result.out
    for part in ("${fs:exists('/x')} -> c", "beeline -u '${url}'", "'${day} <wf:id()>' /o", "never reached: idle"):
        assert part in result.out
    assert "Properties still needed: day\nNeeded only on some paths: url\n" in result.out


@pytest.mark.parametrize(
    ("cases", "warned"),
    [
        ({"end": "${files eq 'NONE'}"}, False),
        ({"end": "${files eq 'other'}"}, True),
        ({"end": "${fs:exists('/x')}"}, True),
        ({"fail": "${fs:exists('/x')}", "end": "${files eq 'NONE'}"}, False),
        ({"fail": "${fs:exists('/x')}", "end": "${files + 1}"}, True),
    ],
)
def test_check_warns_only_of_branches_that_may_be_taken(tmp_path, cases, warned):
    mail = (
        "<email><to>a@example.invalid</to><subject>s</subject><body>b</body><attachment>${files}</attachment></email>"
    )
    write_app(tmp_path / "child", action("a", mail))
    child = action("c", "<sub-workflow><app-path>child</app-path><propagate-configuration/></sub-workflow>")
    write_app(
        tmp_path,
        decision("a", "b", **cases),
        action("b", mail, error="c"),
        child,
        files={"job.properties": "files=NONE"},
    )
    shown = run_cli("oozie", "check", tmp_path).out
    assert (shown.count("would fail"), shown.count("is not taken")) == ((2, 0) if warned else (0, 2))


def test_check_needs_no_airflow():
    script = "import sys; sys.modules['airflow'] = None; from groupcheck.cli import main; main()"
    done = run_program(sys.executable, "-c", script, "oozie", "check", ROOT / "examples/oozie/groupcheck")
    assert "still needed: none" in done.stdout and "would fail" not in done.stdout, done


def test_check_lists_all_that_is_not_supported(tmp_path):
    nodes = [
        action("a", "<own/>", ok="b"),
        action("b", "<fs><rename/></fs>", ok="c"),
        note("c", "${hcat:exists('a')}", ok="nod"),
        action("d", "<spark/>", attributes="retry-max='three'"),
    ]
    result = run_cli("oozie", "check", write_app(tmp_path, *nodes))
    assert result.code == 2
    for part in (
        "3: the own action",
        "4: <rename> in <fs>",
        "5: the function hcat:exists",
        "5: there is no node nod",
        "6: <spark> needs a <jar>",
        "6: retry-max must be a whole number",
    ):
        assert f"{tmp_path}/workflow.xml:{part}" in result.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE w [<!ENTITY a "x">]><workflow-app>&a;</workflow-app>', "entities are refused"),
        ('<!DOCTYPE w [<!ENTITY a SYSTEM "job.properties">]><workflow-app>&a;</workflow-app>', "entities are refused"),
        ("<workflow-app>\n<start></workflow-app>", ":2: this is not valid XML"),
        ("", "not valid XML"),
        ("<a>" * 100_000, "nested over 50"),
        (" " * 2**22, "over 2 MiB"),
        ("<bundle-app/>", "<bundle-app> is not supported"),
        (
            f"<workflow-app><start to='a'/>{note('a', ok='a', error='end')}<end name='end'/></workflow-app>",
            "loop: a -> a",
        ),
    ],
    ids=lambda text: text[:20],
)
def test_broken_files(tmp_path, text, message):
    result = run_cli("oozie", "check", write_app(tmp_path, files={"workflow.xml": text}))
    assert result.code == 2 and message in result.err
