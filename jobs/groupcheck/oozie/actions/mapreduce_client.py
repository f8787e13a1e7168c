"""The program of a map-reduce action: submits the job, waits for it, and writes down its id and counters.

`mapred job -submit` will not do. It exits before the job has run, cannot call a <config-class>, and its -status prints
counters under their display names. So this starts a JVM with the worker's `hadoop` command, and calls Hadoop's own
client in it through Py4J.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NoReturn

import javaproperties
from py4j.java_gateway import GatewayParameters, JavaGateway, find_jar_path
from py4j.protocol import Py4JError, Py4JJavaError

from groupcheck.compute.tether import untethered
from groupcheck.oozie.actions.plan import OUTPUT_FILE

# Where Apache's archive, and the packages of Bigtop and its descendants, keep the jar below Hadoop's home.
_STREAMING_FOLDERS = ("share/hadoop/tools/lib", ".", "../hadoop-mapreduce", "lib/hadoop-mapreduce")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["submit", "counters"])
    parser.add_argument("--streaming", action="store_true")
    parser.add_argument("--config-class")
    parser.add_argument("operands", nargs="+", help="a JSON file of the job's settings, or the ids of finished jobs")
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: _fail("Told to stop."))
    streaming_jar = _installed_streaming_jar() if given.streaming else None
    java = _start_jvm(streaming_jar)
    try:
        jvm = _connect(java)
        mapred = jvm.org.apache.hadoop.mapred
        conf = mapred.JobConf()
        if given.command == "counters":
            client = mapred.JobClient(conf)
            jobs = [client.getJob(mapred.JobID.forName(each)) for each in given.operands]
            if not all(jobs):
                _fail(f"Cannot read the counters of {', '.join(given.operands)}. Is the job history server up?")
            result = {"counters": _counters(jobs)}
        else:
            for name, value in json.loads(Path(given.operands[0]).read_text()).items():
                conf.set(name, value)
            if given.streaming:
                _ship_streaming_jar(jvm, conf)
            if given.config_class:
                _configure(jvm, conf, given.config_class)
            job = _run(mapred.JobClient(conf), conf)
            result = {"job": job.getID().toString(), "counters": _counters([job])}
        Path(OUTPUT_FILE).write_text(javaproperties.dumps(result))
    except Py4JJavaError as error:
        print(error, file=sys.stderr)
        _fail(_first_line(error.java_exception.toString()))
    except Py4JError as error:
        _fail(f"Cannot call Hadoop's client: {_first_line(str(error))}")
    finally:
        assert java.stdin
        java.stdin.close()  # which ends it


def _installed_streaming_jar() -> Path | None:
    """Find the jar that `mapred streaming` runs, unless the app has its own. It is not on Hadoop's class path."""
    if any(Path().glob("hadoop-streaming*.jar")):
        return None
    homes = [os.environ.get(name) for name in ("HADOOP_MAPRED_HOME", "HADOOP_HOME")]
    homes += [str(Path(program).resolve().parent.parent)] if (program := shutil.which("hadoop")) else []
    folders = (Path(home, folder) for home in homes if home for folder in _STREAMING_FOLDERS)
    return next((jar for folder in folders for jar in sorted(folder.glob("hadoop-streaming*.jar"))), None)


def _start_jvm(extra_jar: Path | None) -> subprocess.Popen[str]:
    # The JVM must outlive the signal that stops the action, so as to kill the job. It ends with this process.
    environment = untethered()
    class_path = [environment.get("HADOOP_CLASSPATH"), find_jar_path(), extra_jar]
    environment["HADOOP_CLASSPATH"] = os.pathsep.join(str(each) for each in class_path if each)
    words = ["hadoop", "py4j.GatewayServer", "--die-on-broken-pipe", "--enable-auth", "0"]
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(
            words, stdin=pipe, stdout=pipe, env=environment, errors="replace", start_new_session=True
        )
    except FileNotFoundError:
        _fail("Cannot start hadoop: it was not found.")


def _connect(java: subprocess.Popen[str]) -> Any:
    output = java.stdout
    assert output
    # The server prints its port on loopback, and then the token that admits a client.
    while not (line := output.readline()).strip().isdigit():
        if not line:
            _fail(f"hadoop ended with exit code {java.wait()} before the job was submitted.")
        sys.stderr.write(line)
    # With memory management, Py4J would release each object at exit, when the JVM is gone.
    parameters = GatewayParameters(port=int(line), auth_token=output.readline().strip(), enable_memory_management=False)
    threading.Thread(target=sys.stderr.writelines, args=[output]).start()
    return JavaGateway(gateway_parameters=parameters).jvm


def _ship_streaming_jar(jvm: Any, conf: Any) -> None:
    mapper = conf.getClassByNameOrNull("org.apache.hadoop.streaming.PipeMapper")
    if mapper is None:
        _fail("hadoop-streaming.jar was not found. Set HADOOP_HOME, or put the jar in the app's lib/.")
    if "hadoop-streaming" not in (shipped := conf.get("tmpjars", "")):
        jar = Path(jvm.org.apache.hadoop.util.ClassUtil.findContainingJar(mapper))
        conf.set("tmpjars", ",".join(filter(None, [shipped, jar.as_uri()])))
        conf.set("mapreduce.client.libjars.wildcard", "false")


def _configure(jvm: Any, conf: Any, config_class: str) -> None:
    try:
        found = conf.getClassByName(config_class)
    except Py4JJavaError as error:
        if "OozieActionConfigurator" in error.java_exception.toString():
            _fail(f"{config_class} needs Oozie's interface. Put oozie-sharelib-oozie.jar in lib/ or oozie.libpath.")
        raise
    jvm.org.apache.hadoop.util.ReflectionUtils.newInstance(found, None).configure(conf)


def _run(client: Any, conf: Any) -> Any:
    job = client.submitJob(conf)
    try:
        has_succeeded = client.monitorAndPrintJob(conf, job)
    except BaseException:
        job.killJob()
        raise
    if not has_succeeded:
        state = job.getJobStatus().getState().toString()
        _fail(f"The job {job.getID()} ended as {state}. {_first_line(job.getFailureInfo() or '')}")
    return job


def _counters(jobs: list[Any]) -> str:
    sums: dict[str, Counter[str]] = defaultdict(Counter)
    for counters in (job.getCounters() for job in jobs):
        for group in counters.iterator() if counters is not None else ():
            for counter in group.iterator():
                sums[group.getName()][counter.getName()] += counter.getValue()
    return json.dumps(sums)


def _fail(reason: str) -> NoReturn:
    sys.exit(f"groupcheck: {reason}")  # the launcher finds it by that word among Hadoop's lines


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0]


if __name__ == "__main__":
    main()
