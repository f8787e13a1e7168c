"""A Spark standalone cluster on loopback: a master, and two workers with a core and a pretended GPU each."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyspark

from groupcheck.compute.tether import Tether
from live_airflow import free_port, wait_for

SPARK_HOME = Path(pyspark.__file__).parent


def discovery_script(path, *addresses):
    path.write_text(f"#!/bin/sh\necho '{json.dumps({'name': 'gpu', 'addresses': addresses})}'\n")
    path.chmod(0o755)
    return path


@contextmanager
def standalone_cluster(folder):
    """Yields the master's URL."""
    port = free_port()
    master = f"spark://127.0.0.1:{port}"
    commands = {"master": ["org.apache.spark.deploy.master.Master", "--port", port]}
    (folder / "master.conf").write_text("spark.master.rest.enabled false\n")
    for gpu in "01":
        script = discovery_script(folder / f"gpu{gpu}.sh", gpu)
        settings = f"spark.worker.resource.gpu.amount 1\nspark.worker.resource.gpu.discoveryScript {script}\n"
        (folder / f"worker{gpu}.conf").write_text(settings)
        sizes = ["--cores", 1, "--memory", "2g", "--work-dir", folder / f"work{gpu}"]
        commands[f"worker{gpu}"] = ["org.apache.spark.deploy.worker.Worker", *sizes, master]

    with ExitStack() as stack, Tether():
        environment = os.environ | {"SPARK_HOME": str(SPARK_HOME), "SPARK_DAEMON_JAVA_OPTS": "-XX:TieredStopAtLevel=1"}
        for name, (main, *flags) in commands.items():
            own = ["--host", "127.0.0.1", "--webui-port", 0, "--properties-file", folder / f"{name}.conf"]
            command = map(str, [SPARK_HOME / "bin/spark-class", main, *own, *flags])
            log = stack.enter_context((folder / f"{name}.log").open("w"))
            process = subprocess.Popen(list(command), env=environment, stdout=log, stderr=log, cwd=folder)
            stack.callback(process.wait)
            if name == "master":
                wait_for(lambda: "ALIVE" in (folder / "master.log").read_text(), 120)
        wait_for(lambda: (folder / "master.log").read_text().count("Registering worker") == 2, 120)
        yield master


def submit_command(master, script, *flags, conf=None):
    settings = {"spark.ui.enabled": "false", "spark.pyspark.python": sys.executable} | (conf or {})
    settings["spark.executor.extraJavaOptions"] = "-XX:TieredStopAtLevel=1"
    options = [f"--conf={name}={value}" for name, value in settings.items()]
    return list(
        map(str, [Path(sys.executable).with_name("spark-submit"), "--master", master, *options, script, *flags])
    )
