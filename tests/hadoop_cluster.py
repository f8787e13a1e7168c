"""HDFS, YARN and an S3 server on loopback. Each daemon is a process of its own, so that a test can kill it.

`make cluster` runs this file, which starts them all and prints the environment that a client needs.
"""

import contextlib
import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from xml.sax.saxutils import escape

import boto3
import psutil
import pyspark
import requests

from groupcheck.compute.tether import Tether
from live_airflow import wait_for

DOWNLOADS = Path(__file__).parents[1] / "build/cluster"
SPARK_JARS = Path(pyspark.__file__).parent / "jars"
NAME_SERVICE = "testers"
NAME_NODES, DATA_NODES, NODE_MANAGERS = ("nn1", "nn2"), ("dn1", "dn2", "dn3"), ("nm1", "nm2")
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=200m -XX:+UseSerialGC"
_HDFS, _YARN = "org.apache.hadoop.hdfs", "org.apache.hadoop.yarn.server"
_MAIN = {
    "nn": f"{_HDFS}.server.namenode.NameNode",
    "dn": f"{_HDFS}.server.datanode.DataNode",
    "rm": f"{_YARN}.resourcemanager.ResourceManager",
    "nm": f"{_YARN}.nodemanager.NodeManager",
    "hs": "org.apache.hadoop.mapreduce.v2.hs.JobHistoryServer",
}
_MAPREDUCE_JARS = f"{DOWNLOADS}/mapreduce/*"
_LOOPBACK_ONLY = f"{DOWNLOADS}/loopback.so"  # see cluster/loopback.c
_SHUFFLE_JARS = ("hadoop-mapreduce-client-shuffle", "netty", "leveldbjni", "jetty-http", "jetty-util")
_HIVE_JARS = """hive-cli hive-metastore hive-service datanucleus derby javax.jdo jta HikariCP libfb303 libthrift
    jline-2 log4j-api log4j-core antlr-runtime ST4 commons-lang-2 commons-dbcp commons-pool metrics- janino
    commons-compiler"""
_OPEN_TO_HIVE = " ".join(
    f"--add-opens=java.base/java.{own}=ALL-UNNAMED" for own in ("lang", "net", "util", "util.concurrent.atomic")
)
_PROGRAMS = {
    "pig": ("org.apache.pig.Main", "{hadoop}:$PIG_CLASSPATH:{own}/*"),
    "sqoop": ("org.apache.sqoop.Sqoop", "$SQOOP_CONF_DIR:{own}/*:{hadoop}:$HADOOP_CLASSPATH"),
    "hive": ("org.apache.hadoop.hive.cli.CliDriver", "{hadoop}:{own}/*:{hive}:$HADOOP_CLASSPATH"),
}
_ANY_PORT = "127.0.0.1:0"
# A process that was not told of the test's S3 server must fail here, and not go on to look for AWS.
NO_AWS = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": "http://127.0.0.1:1"}
_LOG = """rootLogger.level = info
rootLogger.appenderRef.out.ref = out
appender.out.type = Console
appender.out.name = out
appender.out.layout.type = PatternLayout
appender.out.layout.pattern = %d{HH:mm:ss} %p %c{1}: %m%n
"""
_CLIENT_LOG = """log4j.rootLogger = INFO, out
log4j.appender.out = org.apache.log4j.ConsoleAppender
log4j.appender.out.target = System.err
log4j.appender.out.layout = org.apache.log4j.SimpleLayout
"""


# Below the ports that the system hands out, one of which another daemon could get before this one starts or restarts.
_PORTS = itertools.count(random.randrange(10_000, 30_000))


def _address():
    return next(address for port in _PORTS if not _listens(address := f"127.0.0.1:{port}"))


def _listens(address):
    with contextlib.suppress(OSError), socket.create_connection(address.split(":")):
        return True
    return False


def write_site(path, settings):
    entries = (f"<property><name>{k}</name><value>{escape(str(v))}</value></property>\n" for k, v in settings.items())
    path.write_text(f"<configuration>\n{''.join(entries)}</configuration>\n")


class Cluster:
    """`environment` grows with each service that is started, and is all that a client needs."""

    hdfs = f"hdfs://{NAME_SERVICE}"

    def __init__(self, folder):
        self.folder, self.conf, self.processes = folder, folder / "conf", {}
        self.rpc, self.web = {name: _address() for name in NAME_NODES}, _address()
        self._java = [
            shutil.which("java"),
            *QUICK_JVM.split(),
            "-Xmx512m",
            "--add-opens=java.base/java.lang=ALL-UNNAMED",
        ]
        self._java += [f"-Dlog4j2.configurationFile={folder}/log4j2.properties"]
        # The daemons, and so YARN's containers, know nothing of this Python.
        java_home = Path(self._java[0]).resolve().parents[1]
        self.daemon_environment = {"PATH": "/usr/bin:/bin", "JAVA_HOME": str(java_home), "LANG": "C.UTF-8"} | NO_AWS
        self.environment = {"HADOOP_CONF_DIR": str(self.conf), "SPARK_CONF_DIR": str(self.conf)} | NO_AWS
        self.environment |= {"PATH": f"{folder}/bin{os.pathsep}{os.environ['PATH']}", "SPARK_LOCAL_IP": "127.0.0.1"}
        self.core, self._spark = {"fs.defaultFS": self.hdfs, "hadoop.tmp.dir": folder / "tmp"}, {}
        self.core["fs.trash.interval"] = 60
        self.core["hadoop.user.group.static.mapping.overrides"] = "engineer=curators"
        self.conf.mkdir()
        (folder / "log4j2.properties").write_text(_LOG)

    def start_hdfs(self, data_nodes=DATA_NODES, settings=None):
        """Two NameNodes behind one name service. The second is the active one, so that a client must look for it."""
        self._write_hdfs_conf(len(data_nodes), settings)
        for name in data_nodes:
            self.start(name)
        self.run(_MAIN["nn"], "-format", "-nonInteractive", conf=self._conf_of("nn1"))
        shutil.copytree(self.folder / "nn1/data", self.folder / "nn2/data")
        for name in NAME_NODES:
            self.start(name)
        self.activate("nn2")
        self._await("nn2", lambda: self.log("nn2").count("Processing first storage report") >= len(data_nodes))

    def _write_hdfs_conf(self, data_nodes, more):
        site = {
            "dfs.nameservices": NAME_SERVICE,
            f"dfs.ha.namenodes.{NAME_SERVICE}": ",".join(NAME_NODES),
            f"dfs.client.failover.proxy.provider.{NAME_SERVICE}": (
                f"{_HDFS}.server.namenode.ha.ConfiguredFailoverProxyProvider"
            ),
            "dfs.namenode.shared.edits.dir": (self.folder / "edits").as_uri(),
            "dfs.replication": min(data_nodes, 2),
            "dfs.heartbeat.interval": 1,
            "dfs.namenode.safemode.extension": 0,
            "dfs.datanode.hostname": "localhost",
        }
        for name, address in self.rpc.items():
            site[f"dfs.namenode.rpc-address.{NAME_SERVICE}.{name}"] = address
            site[f"dfs.namenode.http-address.{NAME_SERVICE}.{name}"] = _address()
        site |= {f"dfs.datanode.{port}address": _ANY_PORT for port in ("", "ipc.", "http.")}
        self._sites = {"hdfs-site.xml": site | (more or {}), "core-site.xml": self.core}
        self._write_sites(self.conf)
        (self.folder / "bin").mkdir()
        distcp = " ".join([*self._java, "-cp", f"'{self._class_path(self.conf)}'", "org.apache.hadoop.tools.DistCp"])
        self._write_program("hadoop", f'[ "$1" = distcp ] && shift && exec {distcp} "$@"')

    def _write_program(self, name, script):
        (self.folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / "bin" / name).chmod(0o755)

    def activate(self, name):
        self._await(name, lambda: _listens(self.rpc[name]))
        self.run(f"{_HDFS}.tools.DFSHAAdmin", "-transitionToActive", "--forceactive", name)

    def restart_name_nodes(self, after_seconds=0):
        for name in NAME_NODES:
            if self.processes[name].poll() is None:
                self.kill(name)
        time.sleep(after_seconds)
        left_safe_mode = self.log("nn2").count("Leaving safe mode")
        for name in NAME_NODES:
            self.start(name)
        self.activate("nn2")
        self._await("nn2", lambda: self.log("nn2").count("Leaving safe mode") > left_safe_mode)

    def start_yarn(self):
        manager = {f"yarn.resourcemanager.{port}address": _address() for port in ("", "scheduler.", "admin.")}
        inherited = ",".join([*self.daemon_environment, "SPARK_LOCAL_IP", "GLOO_SOCKET_IFNAME"])
        self.daemon_environment |= {"SPARK_LOCAL_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
        self._sites["yarn-site.xml"] = manager | {
            "yarn.resourcemanager.resource-tracker.address": _address(),
            "yarn.resourcemanager.webapp.address": self.web,
            "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 250,
            "yarn.nm.liveness-monitor.expiry-interval-ms": 30_000,
            "yarn.scheduler.minimum-allocation-mb": 128,
            "yarn.nodemanager.hostname": "localhost",
            **{f"yarn.nodemanager.{port}address": _ANY_PORT for port in ("", "localizer.", "webapp.")},
            "yarn.nodemanager.resource.memory-mb": 8192,
            "yarn.nodemanager.pmem-check-enabled": "false",
            "yarn.nodemanager.vmem-check-enabled": "false",
            "yarn.nodemanager.disk-health-checker.enable": "false",
            "yarn.nodemanager.env-whitelist": inherited,
            "yarn.nodemanager.aux-services": "mapreduce_shuffle",
            "yarn.nodemanager.aux-services.mapreduce_shuffle.class": "org.apache.hadoop.mapred.ShuffleHandler",
        }
        self._sites["mapred-site.xml"] = {"mapreduce.shuffle.port": 0}
        queues = {"root.queues": "default", "root.default.capacity": 100, "maximum-am-resource-percent": 0.5}
        queues["per-node-heartbeat.multiple-assignments-enabled"] = "false"  # spreads the executors
        self._sites["capacity-scheduler.xml"] = {f"yarn.scheduler.capacity.{k}": v for k, v in queues.items()}
        self._write_sites(self.conf)
        self.spark_defaults(
            {
                "spark.yarn.jars": f"local:{SPARK_JARS}/*",  # as where Spark is installed; saves 400 MB a job
                "spark.ui.enabled": "false",
                "spark.driver.host": "127.0.0.1",
                "spark.executor.instances": 2,
                "spark.yarn.scheduler.heartbeat.interval-ms": 500,
                **{f"spark.{own}.extraJavaOptions": QUICK_JVM for own in ("driver", "executor", "yarn.am")},
            }
        )
        self.start("rm")
        self._await("rm", lambda: _listens(self.web))
        for name in NODE_MANAGERS:
            self.start(name)
        self._await("nm1", lambda: self.yarn("metrics")["clusterMetrics"]["activeNodes"] == len(NODE_MANAGERS))

    def start_mapreduce(self):
        """The job history server, and commands that run MapReduce on YARN, where DistCp too runs from now on."""
        task_jvm = f"{QUICK_JVM} -Xmx400m {_OPEN_TO_HIVE}"
        self._sites["mapred-site.xml"] |= {
            "mapreduce.framework.name": "yarn",
            "mapreduce.application.classpath": f"{self.conf},{_MAPREDUCE_JARS}",
            **{f"mapreduce.jobhistory.{port}address": _address() for port in ("", "admin.", "webapp.")},
            "yarn.app.mapreduce.am.staging-dir": "/staging",
            "yarn.app.mapreduce.am.admin.user.env": f"LD_PRELOAD={_LOOPBACK_ONLY}",
            "yarn.app.mapreduce.am.resource.mb": 512,
            "yarn.app.mapreduce.am.command-opts": task_jvm,
            "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": 250,
            "mapreduce.client.completion.pollinterval": 500,
            "mapreduce.task.io.sort.mb": 10,
            **{f"mapreduce.{task}.java.opts": task_jvm for task in ("map", "reduce")},
            **{f"mapreduce.{task}.maxattempts": 1 for task in ("map", "reduce")},
        }
        self._sites["hive-site.xml"] = {  # a metastore in each client's own folder
            "datanucleus.schema.autoCreateAll": "true",
            "hive.metastore.schema.verification": "false",
            "hive.metastore.warehouse.dir": "/tmp/warehouse",
        }
        self._write_sites(self.conf)
        for_everyone = ["-Dfs.permissions.umask-mode=000", "-mkdir", "-p", "/staging/history", "/tmp"]
        self.run("org.apache.hadoop.fs.FsShell", *for_everyone)
        self.spawn("hs", [*self._java, "-cp", f"{self.conf}:{_MAPREDUCE_JARS}", _MAIN["hs"]])
        # These stand in for the start scripts of each program's archive, which Maven does not have.
        (self.folder / "log4j.properties").write_text(_CLIENT_LOG)
        options = f"{_OPEN_TO_HIVE} -Dlog4j.configuration=file:{self.folder}/log4j.properties"
        java = f"exec {' '.join(self._java)} {options} $HADOOP_CLIENT_OPTS -cp"
        hive = ":".join(str(jar) for start in _HIVE_JARS.split() for jar in SPARK_JARS.glob(f"{start}*"))
        hadoop = f"${{HADOOP_CONF_DIR:-{self.conf}}}:{_MAPREDUCE_JARS}"
        distcp = '[ "$1" = distcp ] && shift && set -- org.apache.hadoop.tools.DistCp "$@"'
        distcp_jar = next(DOWNLOADS.glob("hadoop/hadoop-distcp-*"))
        self._write_program("hadoop", f'{distcp}\n{java} "{hadoop}:{distcp_jar}:$HADOOP_CLASSPATH" "$@"')
        for name, (main, jars) in _PROGRAMS.items():
            self._write_program(
                name, f'{java} "{jars.format(hadoop=hadoop, own=DOWNLOADS / name, hive=hive)}" {main} "$@"'
            )
        (self.folder / "share/hadoop/tools").mkdir(parents=True)
        (self.folder / "share/hadoop/tools/lib").symlink_to(DOWNLOADS / "tools")
        self._await("hs", lambda: _listens(self._sites["mapred-site.xml"]["mapreduce.jobhistory.address"]))

    def start_s3(self):
        """MinIO, with one bucket. Spark gets no connector for it, as it needs none."""
        address, keys = _address(), ("tester", "generated-secret")
        own = {
            "MINIO_ROOT_USER": keys[0],
            "MINIO_ROOT_PASSWORD": keys[1],
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
        }
        words = [DOWNLOADS / "minio/bin/minio", "server", "--address", address, self.folder / "s3/data"]
        self.spawn("s3", words, own | {"HOME": str(self.folder / "s3")})
        self._await("s3", lambda: _listens(address) and requests.get(f"http://{address}/minio/health/cluster").ok)
        self.environment |= {"AWS_ENDPOINT_URL": f"http://{address}", "AWS_DEFAULT_REGION": "us-east-1"}
        self.environment |= {"AWS_ACCESS_KEY_ID": keys[0], "AWS_SECRET_ACCESS_KEY": keys[1]}
        boto3.Session(*keys).client("s3", "us-east-1", endpoint_url=f"http://{address}").create_bucket(Bucket="tests")
        self.s3 = "s3://tests"

    def spark_defaults(self, settings):
        self._spark |= settings
        (self.conf / "spark-defaults.conf").write_text("".join(f"{k} {v}\n" for k, v in self._spark.items()))

    def yarn(self, resource):
        return requests.get(f"http://{self.web}/ws/v1/cluster/{resource}").json()

    def applications(self):
        return sorted((self.yarn("apps")["apps"] or {}).get("app", []), key=lambda own: own["id"])

    def start(self, name):
        """Start a daemon, or start it again."""
        words = [*self._java, "-cp", self._class_path(self._conf_of(name)), _MAIN[name[:2]]]
        self.spawn(name, words, {"LD_PRELOAD": _LOOPBACK_ONLY} if name in NODE_MANAGERS else {})

    def kill(self, name):
        """SIGKILL a daemon and all that it started, as when its machine is lost."""
        daemon = self.processes[name]
        for process in [daemon, *daemon.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        daemon.wait()

    def run(self, main, *arguments, conf=None):
        words = [*self._java, "-cp", self._class_path(conf or self.conf), main, *arguments]
        done = subprocess.run(words, env=self.daemon_environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    def log(self, name):
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def _await(self, name, is_ready):
        wait_for(lambda: self.processes[name].poll() is not None or is_ready(), 240, 0.2)
        assert self.processes[name].poll() is None, self.log(name)[-4000:]

    def spawn(self, name, words, environment=None):
        environment = self.daemon_environment | (environment or {})
        with (self.folder / f"{name}.log").open("a") as log:
            pipes = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.processes[name] = psutil.Popen(words, env=environment, cwd=self.folder, **pipes)

    def _conf_of(self, name):
        own = self.folder / name
        (own / "conf").mkdir(parents=True, exist_ok=True)
        settings = dict.fromkeys(["dfs.namenode.name.dir", "dfs.datanode.data.dir"], (own / "data").as_uri())
        settings |= {"dfs.ha.namenode.id": name} if name in NAME_NODES else {}
        settings |= {"yarn.nodemanager.local-dirs": own / "local", "yarn.nodemanager.log-dirs": own / "logs"}
        self._write_sites(own / "conf", settings)
        return own / "conf"

    def _write_sites(self, folder, more=None):
        for name, settings in self._sites.items():
            write_site(folder / name, settings | (more or {}))

    def _class_path(self, conf):
        shared = (
            jar for start in ("hadoop-", "log4j-", "slf4j-", "jcl-", "commons-") for jar in SPARK_JARS.glob(f"{start}*")
        )
        shuffle = (jar for own in _SHUFFLE_JARS for jar in DOWNLOADS.glob(f"mapreduce/{own}-*"))
        return os.pathsep.join(map(str, [conf, f"{DOWNLOADS}/hadoop/*", *shared, *shuffle]))


@contextlib.contextmanager
def cluster_in(folder):
    """A Cluster with nothing started yet. Whatever is started ends with the block, or with this process."""
    assert (DOWNLOADS / "hadoop").is_dir(), "Hadoop's jars are missing: make test-hdfs and make test-cluster get them"
    cluster = Cluster(folder)
    with Tether(0, cluster.daemon_environment):
        yield cluster
        for name, process in cluster.processes.items():
            if process.poll() is None:
                cluster.kill(name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="groupcheck-cluster-") as name, cluster_in(Path(name)) as started:
        started.start_hdfs()
        started.start_yarn()
        started.start_mapreduce()
        started.start_s3()
        print(*(f"export {name}='{value}'" for name, value in started.environment.items()), sep="\n")
        print(
            f"# {started.hdfs} and {started.s3} are up, and YARN at http://{started.web}. Ctrl-C ends them.", flush=True
        )
        with contextlib.suppress(KeyboardInterrupt):
            signal.pause()
