"""Starting Spark, quietly, and only once a step has checked its arguments and asks for it."""

import os
import re
import sys
import tempfile
from functools import cached_property
from pathlib import Path

from py4j.java_gateway import JavaGateway
from py4j.protocol import Py4JJavaError, Py4JNetworkError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException, PySparkRuntimeError
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from groupcheck.config.flags import Arguments
from groupcheck.config.training import TrainingSettings
from groupcheck.errors import GroupcheckError, InputError
from groupcheck.spark import java, masters
from groupcheck.spark.file_systems import check_file_system
from groupcheck.spark.placement import Placement, await_slots, place_ranks
from groupcheck.store import storage
from groupcheck.store.workdir import WorkDir

# Results depend on these.
SQL_SETTINGS = {
    "spark.sql.caseSensitive": "true",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",  # block=007 stays 007
    "spark.sql.timestampNanosTypes.enabled": "true",  # as pandas writes them to Parquet
}
_UNMET_RESOURCE = re.compile(r"(?:Exception|^): ((?:requirement failed: )?[^\n]*[Rr]esource[^\n]*)", re.MULTILINE)
_LOCAL_DEFAULTS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
}


class Session:
    """What the steps of one command share: the working path and Spark."""

    def __init__(self, name: str, arguments: Arguments) -> None:
        self.work = WorkDir(arguments["workingPath"])
        self._name = name
        self._arguments = arguments
        self._started: SparkSession | None = None
        self._training: TrainingSettings | None = None

    def will_train(self, settings: TrainingSettings) -> None:
        """A cluster that cannot train is then refused as Spark starts, and not after the steps that come first."""
        self._training = settings

    def place(self, settings: TrainingSettings) -> Placement:
        self.will_train(settings)
        return await_slots(self.spark.sparkContext, settings)

    @cached_property
    def spark(self) -> SparkSession:
        spark = SparkSession.getActiveSession()
        if spark is None:
            spark = self._started = self._start()
        for key, value in SQL_SETTINGS.items():
            spark.conf.set(key, value)
        if partitions := self._arguments.get("numPartitions"):
            spark.conf.set("spark.sql.shuffle.partitions", partitions)
        if self._name != "train":  # whose ranks read through pyarrow alone
            check_file_system(spark, self.work.root)
        if self._training:
            await_slots(spark.sparkContext, self._training)
        return spark

    def partitions(self, rows: int, rows_each: int) -> int:
        """--numPartitions, or else enough to use every core and to keep each near `rows_each` rows."""
        wanted = max(self.spark.sparkContext.defaultParallelism, -(-rows // rows_each))
        return self._arguments.get("numPartitions") or wanted

    def close(self) -> None:
        started, self._started = self._started, None
        try:
            if started:
                started.stop()
        except (ConnectionError, Py4JNetworkError):
            raise GroupcheckError(
                "Spark's JVM has ended, most often for lack of memory. Raise spark.driver.memory or "
                "SPARK_DRIVER_MEMORY. spark.log in the working path, or spark-submit's output, gives the cause."
            ) from None

    def _start(self) -> SparkSession:
        under_spark_submit = "PYSPARK_GATEWAY_PORT" in os.environ
        gateway = launch_gateway() if under_spark_submit else self._launch_java()
        SparkContext._ensure_initialized(gateway=gateway)
        # spark-submit's log goes to the terminal. Ours goes to a file, where warnings harm nobody.
        level = self._arguments.get("sparkLogLevel") or ("OFF" if under_spark_submit else "WARN")
        conf = SparkConf().setIfMissing("spark.log.level", level).set("spark.ui.showConsoleProgress", "false")
        _set_log_level(gateway, conf.get("spark.log.level") or level)
        if self._training:
            place_ranks(dict(conf.getAll()), self._training)
        if masters.is_local_master(conf.get("spark.master") or "local[*]"):
            _prepare_local_workers(conf)
        try:
            return SparkSession.builder.config(conf=conf).appName(f"groupcheck {self._name}").getOrCreate()
        except (Py4JJavaError, PySparkException) as error:
            if found := _UNMET_RESOURCE.search(str(error)):
                raise InputError(
                    f"Spark cannot meet the request for GPUs: {found[1].rstrip('.')}. Check the amount and "
                    "discoveryScript under spark.driver.resource.gpu, spark.executor.resource.gpu and "
                    "spark.task.resource.gpu, or ask for no GPUs."
                ) from None
            raise GroupcheckError(f"Spark did not start on {conf.get('spark.master')}: {error}") from None

    def _launch_java(self) -> JavaGateway:
        if problem := java.problem():
            raise InputError(problem)
        conf = SparkConf(loadDefaults=False)
        if master := self._arguments.get("master"):
            if not masters.is_master(master):
                raise InputError(f"--master {master} is not a Spark master. Try {masters.EXAMPLES}.")
            conf.setMaster(master)
        # A local Spark does all its work in the driver. spark.driver.memory, where it is set, overrides this.
        os.environ.setdefault("SPARK_DRIVER_MEMORY", "4g")
        os.environ.setdefault("PYSPARK_DRIVER_PYTHON", sys.executable)
        self.work.create()
        folder = self.work.root if storage.is_local(self.work.root) else tempfile.mkdtemp(prefix="groupcheck-")
        log_file = Path(folder, "spark.log")
        with log_file.open("wb") as log:
            try:
                return launch_gateway(conf, {"stdout": log, "stderr": log})
            except PySparkRuntimeError:
                raise GroupcheckError(f"Spark did not start:\n{log_file.read_text(errors='replace')}") from None


def _set_log_level(gateway: JavaGateway, level: str) -> None:
    """spark.log.level alone takes effect only after Spark has logged its start."""
    apache = gateway.jvm.org.apache
    utils = getattr(getattr(apache.spark.util, "Utils$"), "MODULE$")
    utils.log()  # Spark resets the levels when it first asks for a logger
    utils.setLogLevel(apache.logging.log4j.Level.toLevel(level))


def _prepare_local_workers(conf: SparkConf) -> None:
    """Keep a local Spark to loopback, and give its Python workers this interpreter and this copy of the package."""
    for key, value in _LOCAL_DEFAULTS.items():
        conf.setIfMissing(key, value)
    # About one shuffle partition a core would be right for small data; adaptive execution merges them down to that.
    conf.setIfMissing("spark.sql.shuffle.partitions", str(8 * (os.cpu_count() or 1)))
    os.environ["PYSPARK_PYTHON"] = sys.executable
    package_home = str(Path(__file__).resolve().parents[2])
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), package_home]))
    conf.setIfMissing("spark.executorEnv.PYTHONPATH", os.environ["PYTHONPATH"])
    conf.setIfMissing("spark.executorEnv.PYTHONWARNINGS", "ignore")
