"""The back end on a caller's own session, classic or Connect, which is never reconfigured or stopped."""

import re
import uuid
from collections.abc import Iterator
from functools import cached_property
from logging.handlers import BufferingHandler

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from groupcheck.compute.spark.backend import OnSpark
from groupcheck.compute.spark.shipping import code_digest
from groupcheck.compute.stage import Stage, View
from groupcheck.compute.supervise import Train
from groupcheck.config.training import TrainingSettings
from groupcheck.console import log, logging_to
from groupcheck.errors import GroupcheckError, InputError
from groupcheck.store import storage

_MOST_CORES = 2**16


class OnGivenSession(OnSpark):
    def __init__(self, spark: SparkSession) -> None:
        super().__init__(lambda _: spark)
        self.spark = spark

    @cached_property
    def cores(self) -> int:
        """Connect has no SparkContext to ask, but a range has one partition for each core."""
        partitions = self.spark.range(_MOST_CORES).select(F.spark_partition_id().alias("number"))
        return partitions.agg(F.max("number")).collect()[0][0] + 1

    def reach(self, *paths: str | None) -> None:
        """The executors use their own keys. Ours would stay in the caller's session."""

    def rank_count(self, settings: TrainingSettings) -> int:
        return super().rank_count(settings) if self._can_distribute(settings) else 1

    def launch(self, train: Train, settings: TrainingSettings, staged: str) -> None:
        if self._can_distribute(settings):
            super().launch(train, settings, staged)
            return
        if (settings.workers or settings.workers_per_node or 1) > 1:
            log.warning("warning: this Spark session cannot start several ranks, so one task trains the model")
        [[(lines,)]] = self.run(Stage(View(_train_in_task, [train]), staged, 1, False))
        for level, line in lines:
            log.log(level, line)

    def check_executors(self, folder: str) -> bool:
        """Raise unless the executors have this groupcheck. Return whether they can read and write in `folder`."""
        mark = f"{folder}/_probe-{uuid.uuid4().hex}"

        def probe(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            found = any(len(batch) for batch in list(batches)) and _can_answer(mark)
            yield pa.record_batch([[code_digest()], [found]], ["code", "found"])

        install = "Install this version of groupcheck in the Python that spark.pyspark.python or PYSPARK_PYTHON names."
        storage.make_folder(mark)
        storage.write(f"{mark}/asked", b"")
        try:
            found = self._numbers(self.cores).mapInArrow(probe, "code string, found boolean").distinct().collect()
        except Exception as error:
            if lacking := re.search(r"No module named '[\w.]+'|PYTHON_VERSION_MISMATCH", str(error)):
                raise InputError(f"Spark's executors cannot run groupcheck ({lacking[0]}). {install}") from None
            raise
        finally:
            storage.delete(mark)
        if any(row.code != code_digest() for row in found):
            raise InputError(f"Spark's executors have another version of groupcheck. {install}")
        return all(row.found for row in found)

    def _can_distribute(self, settings: TrainingSettings) -> bool:
        """TorchDistributor takes the active session, and needs its SparkContext and executors that stay."""
        if type(self.spark).__module__.startswith("pyspark.sql.connect"):
            return False
        is_dynamic = str(self.spark.conf.get("spark.dynamicAllocation.enabled", "false")).strip().lower() == "true"
        return not is_dynamic and SparkSession.getActiveSession() is not None


def _can_answer(mark: str) -> bool:
    try:
        if not storage.is_file(f"{mark}/asked"):
            return False
        storage.write(f"{mark}/{uuid.uuid4().hex}", b"")
    except (OSError, GroupcheckError):
        return False
    return True


def _train_in_task(train: Train) -> list[tuple[int, str]]:
    """Train on the CPU as the only rank, and return what was logged."""
    kept = BufferingHandler(capacity=2**62)
    with logging_to(kept):
        train(False, True)
        return [(record.levelno, record.getMessage()) for record in kept.buffer]
