"""Oozie's map-reduce, pig, hive and sqoop actions, with the real programs on YARN."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from git_repository import repository
from groupcheck.oozie.actions.launcher import Stop
from groupcheck.oozie.app import App
from groupcheck.oozie.errors import Stopped
from groupcheck.oozie.runner import Runner
from groupcheck.store import storage
from hadoop_cluster import DOWNLOADS, NODE_MANAGERS
from live_airflow import wait_for
from oozie_apps import action, note, notes, properties_xml, run_app, sh, write_app

pytestmark = pytest.mark.cluster
IN_AND_OUT = {"mapred.input.dir": "${d}/in", "mapred.output.dir": "${d}/out"}
PREPARE = "<prepare><delete path='${d}/out'/></prepare>"
SOURCES = {
    "Words": """import org.apache.hadoop.io.*;
        public class Words extends org.apache.hadoop.mapreduce.Mapper<Object, Text, Text, IntWritable> {
            public void map(Object key, Text line, Context context) throws java.io.IOException, InterruptedException {
                for (String word : line.toString().split(" ")) context.write(new Text(word), new IntWritable(1));
                context.getCounter("own", context.getConfiguration().get("counter")).increment(2);
            }
        }""",
    "Setup": """public class Setup {
            public void configure(org.apache.hadoop.mapred.JobConf conf) {
                conf.set("mapreduce.job.map.class", "Words");
            }
        }""",
    "Submit": """import org.apache.hadoop.fs.Path;
        import org.apache.hadoop.mapred.*;
        public class Submit {
            public static void main(String[] given) throws Exception {
                var conf = new JobConf();
                conf.setNumReduceTasks(0);
                var options = conf.get("mapreduce.map.java.opts");
                conf.set("mapreduce.map.java.opts", options + " $(sleep " + given[1] + ")");
                FileInputFormat.setInputPaths(conf, new Path(given[0] + "/in"));
                FileOutputFormat.setOutputPath(conf, new Path(given[0] + "/out"));
                JobClient.runJob(conf);
            }
        }""",
}


@pytest.fixture
def data(mapreduce, folder):
    storage.write(f"{folder}/in/text", b"a b\nb c\nb\n")
    return {"d": storage.locate(folder)[1], "nameNode": mapreduce.hdfs}


@pytest.fixture(scope="module")
def jar(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    for name, source in SOURCES.items():
        (folder / f"{name}.java").write_text(source)
    subprocess.run(["javac", "-proc:none", "-cp", f"{DOWNLOADS}/mapreduce/*", *folder.glob("*.java")], check=True)
    subprocess.run(["jar", "cf", "words.jar", "Words.class", "Setup.class", "Submit.class"], cwd=folder, check=True)
    return str(folder / "words.jar")


def output(folder):
    return sorted(
        line for path in storage.data_files(f"{folder}/out") for line in storage.read(path).decode().splitlines()
    )


def addresses_listened_on(cluster):
    daemons = [cluster.processes[name] for name in (*NODE_MANAGERS, "hs")]
    family = {own.pid for daemon in daemons for own in [daemon, *daemon.children(recursive=True)]}
    return {own.laddr.ip for own in psutil.net_connections() if own.status == "LISTEN" and own.pid in family}


def streaming(mapper, more="", inner=""):
    settings = properties_xml(**IN_AND_OUT, **{"mapred.map.tasks": 1})
    return f"<map-reduce><streaming><mapper>{mapper}</mapper>{inner}</streaming>{settings}{more}</map-reduce>"


@pytest.mark.parametrize("shipped_as", ["libpath", "uber jar", "archive"])
def test_a_java_job_with_a_config_class_and_counters(mapreduce, data, folder, jar, tmp_path, shipped_as):
    storage.copy(jar, f"{folder}/jars/words.jar")
    settings = IN_AND_OUT | {
        "mapred.mapper.new-api": "true",
        "mapred.reducer.new-api": "true",
        "mapreduce.job.reduce.class": "org.apache.hadoop.mapreduce.lib.reduce.IntSumReducer",
        "mapreduce.job.output.key.class": "org.apache.hadoop.io.Text",
        "mapreduce.job.output.value.class": "org.apache.hadoop.io.IntWritable",
    }
    settings |= {"oozie.mapreduce.uber.jar": "${d}/jars/words.jar"} if shipped_as == "uber jar" else {}
    data |= {"oozie.libpath": f"{folder}/jars"} if shipped_as == "libpath" else {}
    archive = "<archive>${d}/jars/words.jar</archive>" * (shipped_as == "archive")
    body = f"<job-xml>job.xml</job-xml>{properties_xml(**settings)}<config-class>Setup</config-class>{archive}"
    asked = ["[RECORDS][MAP_IN]", "[RECORDS][MAP_OUT]", "[RECORDS][GROUPS]", "['own']['in test']"]
    shown = " ".join(f"${{hadoop:counters('a'){each}}}" for each in asked) + " ${wf:actionExternalId('a')}"
    files = {"job.xml": properties_xml(counter="in ${wf:name()}")}
    write_app(tmp_path, action("a", f"<map-reduce>{body}</map-reduce>", ok="b"), note("b", shown), files=files, **data)
    assert run_app(tmp_path) is None
    assert output(folder) == ["a\t1", "b\t3", "c\t1"]
    assert notes(tmp_path) == [f"3 5 3 6 {mapreduce.applications()[-1]['id'].replace('application', 'job')}"]


def test_streaming_gets_its_files_and_variables(data, folder, tmp_path):
    storage.write(f"{folder}/far away", b"far")
    files = {"bin/tag.sh": '#!/bin/sh\nsed "s/^/$MARK $(cat far) /"', "lib/keep.sh": "#!/bin/sh\ngrep -v c"}
    more = "<file>bin/tag.sh#tag</file><file>${d}/far away#far</file>"
    body = streaming("tag", more, "<reducer>keep.sh</reducer><env>MARK=x</env>")
    assert run_app(write_app(tmp_path, action("a", body), files=files, **data)) is None
    assert output(folder) == ["x far a b\t", "x far b\t"]


def test_a_job_that_fails_or_is_refused_fails_the_action(data, tmp_path):
    assert "ended as FAILED. Task failed" in run_app(write_app(tmp_path, action("a", streaming("false")), **data))
    assert "FileAlreadyExistsException" in run_app(write_app(tmp_path, action("a", streaming("cat")), **data))


@pytest.mark.parametrize("body", [streaming("sleep 600"), "<pig><script>s.pig</script><param>d=${d}</param></pig>"])
def test_a_stopped_action_kills_its_job(mapreduce, data, tmp_path, body):
    script = "a = LOAD '$d/in'; b = STREAM a THROUGH `sleep 600`; STORE b INTO '$d/out';"
    job = App.load(str(write_app(tmp_path, action("a", body), files={"s.pig": script}, **data))).job({}, "run-1")
    before, stop = len(mapreduce.applications()), Stop()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(Runner().run_node, job, job.workflow.nodes["a"], stop)
        try:
            wait_for(lambda: [own["state"] for own in mapreduce.applications()[before:]] == ["RUNNING"], 120, 0.5)
            assert addresses_listened_on(mapreduce) <= {"127.0.0.1", "::ffff:127.0.0.1"}
        finally:
            stop.set()
        with pytest.raises(Stopped):
            running.result()
    wait_for(lambda: mapreduce.applications()[before]["finalStatus"] == "KILLED", 30, 0.5)


@pytest.mark.parametrize(
    "body",
    [
        streaming("${mapper}", PREPARE),
        f"<java>{PREPARE}<main-class>Submit</main-class><arg>${{d}}</arg><arg>${{seconds}}</arg></java>",
        sh('hadoop Submit "$@"', "${d}", "${seconds}", more=f"{PREPARE}<env-var>HADOOP_CLASSPATH=${{jar}}</env-var>"),
    ],
    ids=["map-reduce", "java", "shell"],
)
def test_a_retry_first_kills_the_job_of_a_lost_try(mapreduce, data, folder, jar, tmp_path, monkeypatch, body):
    monkeypatch.setenv("CLASSPATH", f"{mapreduce.conf}:{DOWNLOADS}/mapreduce/*:{jar}")
    data |= {"jar": jar}
    app, before = App.load(str(write_app(tmp_path, action("a", body), **data))), len(mapreduce.applications())
    node, stop = app.definition.workflow.nodes["a"], Stop()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(
            Runner("task").run_node, app.job({"mapper": "sleep 600", "seconds": "600"}, "run-1"), node, stop
        )
        try:
            wait_for(lambda: [own["state"] for own in mapreduce.applications()[before:]] == ["RUNNING"], 120, 0.5)
            quick = app.job({"mapper": "cat", "seconds": "0"}, "run-1")
            second = Runner("task", is_retry=True).run_node(quick, node, Stop())
            assert first.result(60).error
        finally:
            stop.set()
    assert (second.error, len(output(folder))) == ("", 3)
    assert [own["finalStatus"] for own in mapreduce.applications()[before:]] == ["KILLED", "SUCCEEDED"]


def test_pig(mapreduce, data, folder, tmp_path):
    script = "a = LOAD '$d/in'; b = FOREACH a GENERATE CONCAT($0, '$token'); STORE b INTO '$d/out';"
    body = f"<pig>{properties_xml(**{'mapreduce.job.tags': 'own'})}<script>in/s.pig</script>"
    body += "<param>d=${d}</param><argument>-param</argument><argument>x=1</argument><param>token=hunter2</param></pig>"
    write_app(tmp_path, action("a", body), files={"in/s.pig": script}, **data)
    assert run_app(tmp_path) is None
    assert output(folder) == ["a bhunter2", "b chunter2", "bhunter2"]
    assert "own" in mapreduce.applications()[-1]["applicationTags"].split(",")
    assert "Output Location Validation Failed" in run_app(tmp_path)


def test_hive(mapreduce, data, folder, tmp_path):
    script = """CREATE EXTERNAL TABLE t (line STRING) LOCATION '${d}/in';
        INSERT OVERWRITE DIRECTORY '${d}/out' SELECT concat(line, '${token}', '${hiveconf:own.n}') FROM t;"""
    site = properties_xml(**{"own.n": 7, "javax.jdo.option.ConnectionPassword": "hunter2"})
    first = "<hive><job-xml>site.xml</job-xml><script>s.q</script><param>d=${d}</param><param>token=x;y</param></hive>"
    nodes = action("a", first, ok="b"), action("b", "<hive><query>SELECT * FROM absent</query></hive>")
    failure = run_app(write_app(tmp_path, *nodes, files={"s.q": script, "site.xml": site}, **data))
    assert failure.startswith("b: hive ended") and "Table not found 'absent'" in failure
    assert output(folder) == ["a bx;y7", "b cx;y7", "bx;y7"]
    assert "groupcheck-" in mapreduce.applications()[-1]["applicationTags"]


@pytest.mark.parametrize("tool", ["sqoop import", "--options-file tool.txt"])
def test_sqoop_with_a_password_and_counters(mapreduce, data, folder, tmp_path, tool):
    database = """CREATE SCHEMA PUBLIC AUTHORIZATION DBA
        CREATE MEMORY TABLE PEOPLE(ID INTEGER,NAME VARCHAR(9))
        CREATE USER SA PASSWORD "HUNTER#2"
        GRANT DBA TO SA
        INSERT INTO PEOPLE VALUES(1,'Ada')
        INSERT INTO PEOPLE VALUES(2,'Bo')"""
    command = f"""{tool} --connect jdbc:hsqldb:file:db --username sa --password ${{dbPassword}}
        --table PEOPLE --target-dir ${{d}}/out -m 1"""
    body = f"<sqoop><command>{command}</command><file>db.script,db.properties,tool.txt</file></sqoop>"
    nodes = action("a", body, ok="b"), note("b", "${hadoop:counters('a')[RECORDS][MAP_OUT]}")
    files = {"db.script": database, "db.properties": "version=1.8.0\nreadonly=true\n", "tool.txt": "import\n"}
    write_app(tmp_path, *nodes, files=files, **data)
    assert "Access is denied" in run_app(tmp_path, dbPassword="wrong")
    assert (run_app(tmp_path, dbPassword="HUNTER#2"), notes(tmp_path)) == (None, ["2"])
    assert output(folder) == ["1,Ada", "2,Bo"]
    assert "groupcheck-" in mapreduce.applications()[-1]["applicationTags"]


def test_distcp_gets_a_secret_setting(mapreduce, data, folder, tmp_path):
    body = properties_xml(**{"mapreduce.job.name": "${dbPassword}"}) + "<arg>${d}/in</arg><arg>${d}/out</arg>"
    options = "<java-opts>-Dstore.password=hunter2</java-opts>"
    assert (
        run_app(write_app(tmp_path, action("a", f"<distcp>{options}{body}</distcp>"), **data), dbPassword="hunter2")
        is None
    )
    assert output(folder) == ["a b", "b", "b c"] and "hunter2" in mapreduce.applications()[-1]["name"]


def test_git_clones_to_hdfs(hadoop, folder, tmp_path):
    origin = repository(tmp_path / "origin")
    body = f"<git><git-uri>file://{origin}</git-uri><destination-uri>{folder}/clone</destination-uri></git>"
    assert run_app(write_app(tmp_path, action("a", body))) is None
    assert storage.read(f"{folder}/clone/text") == b"main" and storage.exists(f"{folder}/clone/.git/HEAD")
