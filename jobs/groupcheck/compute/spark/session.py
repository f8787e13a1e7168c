"""The Session that a command hands to each of its steps."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property

from pyspark.sql import SparkSession

from groupcheck.compute.spark import jvm, shipping
from groupcheck.compute.spark.file_systems import check_file_system
from groupcheck.compute.spark.masters import is_local_master, is_master
from groupcheck.compute.spark.placement import Placement, await_slots, place_ranks
from groupcheck.config.flags import Arguments
from groupcheck.config.training import TrainingSettings
from groupcheck.store import storage
from groupcheck.store.formats import Stored
from groupcheck.store.outputs import ENTITIES
from groupcheck.store.workdir import WorkDir

# Results depend on these settings, so they also override those of a SparkSession that is already running.
SQL_SETTINGS = {
    "spark.sql.caseSensitive": "true",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",  # block=007 stays 007
    "spark.sql.timestampNanosTypes.enabled": "true",  # pandas writes nanosecond timestamps to Parquet
}
# Up to this many records and links, planning, compiling and scheduling a query take longer than running it.
SMALL_RECORDS, SMALL_LINKS = 30_000, 100_000
# So each query is then one job, with no broadcast and no step of adaptive planning.
_FOR_SMALL_DATA = {
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.optimizer.disableHints": "true",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.shuffle.partitions": "1",
}


class Session:
    """The working path and the SparkSession that the steps of one command share.

    Spark starts only when a step first asks for it, so a step can refuse bad arguments without that wait.
    """

    def __init__(self, name: str, arguments: Arguments, work: WorkDir | None = None) -> None:
        self.work = work or WorkDir(arguments["workingPath"])
        # As the user knows them: this run's working path, and that of the run that it follows.
        self.working_paths = [storage.absolute(arguments["workingPath"])]
        if previous := arguments.get("previous"):
            self.working_paths.append(storage.absolute(previous).removesuffix(f"/{ENTITIES.name}"))
        self._name = name
        self._arguments = arguments
        self._started: SparkSession | None = None
        self._training: TrainingSettings | None = None
        self._is_small = self._fits_in_memory = False
        self._starting: Future[SparkSession] | None = None
        self._replaced: dict[str, str | None] = {}  # the session's own values of _FOR_SMALL_DATA

    def expect(self, built: Stored, needs_spark: bool) -> None:
        """Announce the size of the data, from the manifest of groups/, and whether a step to come `needs_spark`."""
        links = built["links"] + built.get("weakLinks", 0)
        self._is_small = built["records"] <= SMALL_RECORDS and links <= SMALL_LINKS
        self._fits_in_memory = bool(built.get("inMemory"))
        if "spark" in vars(self):
            self._tune(self.spark)
        elif needs_spark and self.works_in_memory and not (self._starting or SparkSession.getActiveSession()):
            self._starting = ThreadPoolExecutor(1).submit(self._start)  # while the steps in memory run

    def will_train(self, settings: TrainingSettings) -> None:
        """Announce a later training step, so that a cluster that cannot run it is refused as soon as Spark starts."""
        self._training = settings

    def place(self, settings: TrainingSettings) -> Placement:
        """Decide where the training ranks will run, and wait for the executors that they need."""
        self.will_train(settings)
        return await_slots(self.spark.sparkContext, settings)

    @cached_property
    def spark(self) -> SparkSession:
        """The active SparkSession, which is started if there is none."""
        if self._starting:
            self._started = self._starting.result()
            spark = SparkSession.builder.getOrCreate()  # which makes it the active one of this thread too
        elif active := SparkSession.getActiveSession():
            spark = active
        else:
            spark = self._started = self._start()
        for key, value in SQL_SETTINGS.items():
            spark.conf.set(key, value)
        if partitions := self._arguments.get("numPartitions"):
            spark.conf.set("spark.sql.shuffle.partitions", partitions)
        self._tune(spark)
        if self._name != "train":  # the train step reads through pyarrow alone, and needs no Hadoop connector
            check_file_system(spark, self.work.root)
        if self._training:
            await_slots(spark.sparkContext, self._training)
        return spark

    @property
    def may_do_without_spark(self) -> bool:
        """Whether small work may be done in this process. A driver on a cluster may have little memory for Python."""
        master = self._arguments.get("master")
        if self._arguments.get("numPartitions") or (master and not (is_master(master) and is_local_master(master))):
            return False
        return not jvm.is_under_spark_submit() or is_local_master(str(self.spark.sparkContext.master))

    @property
    def works_in_memory(self) -> bool:
        return self._is_small and self._fits_in_memory and self.may_do_without_spark

    def partitions(self, rows: int, rows_each: int) -> int:
        """Return --numPartitions, or else enough partitions to use every core and hold about `rows_each` rows each."""
        wanted = max(self.spark.sparkContext.defaultParallelism, -(-rows // rows_each))
        return self._arguments.get("numPartitions") or wanted

    def close(self) -> None:
        """Stop Spark if this Session started it, or else leave it tuned as it was."""
        starting, self._starting = self._starting, None
        if starting and not starting.exception():
            self._started = starting.result()
        started, self._started, replaced, self._replaced = self._started, None, self._replaced, {}
        if started:
            jvm.stop_spark(started)
            return
        for key, value in replaced.items():
            self.spark.conf.unset(key) if value is None else self.spark.conf.set(key, value)

    def _tune(self, spark: SparkSession) -> None:
        if self._is_small and not self._replaced:
            for key, value in _FOR_SMALL_DATA.items():
                if not (self._arguments.get("numPartitions") and key.endswith(".partitions")):
                    self._replaced[key] = spark.conf.get(key, None)
                    spark.conf.set(key, value)

    def _start(self) -> SparkSession:
        conf = jvm.start_jvm(
            self.work, self._arguments.get("master"), self._arguments.get("sparkLogLevel"), self._is_small
        )
        given = dict(conf.getAll())
        master, mode = given.get("spark.master", "local"), given.get("spark.submit.deployMode")
        conf.setAll(list(shipping.archive_conf(self._arguments.get("environment"), master, mode, given).items()))
        if self._training:
            place_ranks(dict(conf.getAll()), self._training)  # refuses bad settings before executors are requested
        return jvm.start_spark(conf, f"groupcheck {self._name}")
