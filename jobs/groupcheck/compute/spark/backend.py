"""The back end that runs each stage as one Spark job, and the training ranks through TorchDistributor.

A stage uses only DataFrames, so it runs on Spark Connect too. The tasks read and write the files themselves.
"""

import gc
import logging
import pickle
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cache, cached_property
from itertools import groupby
from operator import itemgetter

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from groupcheck.compute.blocks import BlockFile
from groupcheck.compute.spark import jvm
from groupcheck.compute.spark.distributor import distribute
from groupcheck.compute.spark.executor_errors import input_errors_from_executors
from groupcheck.compute.spark.frames import write_frame
from groupcheck.compute.spark.placement import await_slots
from groupcheck.compute.spark.s3_keys import share_s3_keys
from groupcheck.compute.stage import Stage
from groupcheck.compute.supervise import Train
from groupcheck.config.training import TrainingSettings
from groupcheck.errors import InputError

# A task fetches its blocks itself from up to this many files. Beyond that, reading each file once and letting Spark
# shuffle the blocks takes far fewer requests to the store.
MOST_FILES_READ = 32
_BLOCKS = pa.schema({"partition": pa.int32(), "source": pa.int32(), "body": pa.binary()})
_BLOCKS_DDL, _RESULTS_DDL = "partition int, source int, body binary", "partition int, results binary"


def _ready_for_next_task() -> None:
    """Between two tasks, a worker collects garbage and has every cached zip importer read its archive again.

    That takes longer than most tasks, unless the imported modules are frozen and the cache is empty.
    """
    _freeze(len(sys.modules))
    sys.path_importer_cache.clear()


@cache
def _freeze(_modules: int) -> None:
    gc.collect()
    gc.freeze()


class OnSpark:
    """`start` is called when the session is first needed, so that bad arguments are refused without that wait."""

    def __init__(self, start: Callable[[TrainingSettings | None], SparkSession]) -> None:
        self._start = start
        self._training: TrainingSettings | None = None
        self._started: SparkSession | None = None

    @cached_property
    def spark(self) -> SparkSession:
        warnings.filterwarnings("ignore", module="pyspark")
        for logger in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
            logging.getLogger(logger).disabled = True
        if (spark := SparkSession.getActiveSession()) is None:
            spark = self._started = self._start(self._training)
        if self._training:
            await_slots(spark.sparkContext, self._training)
        return spark

    @property
    def cores(self) -> int:
        return self.spark.sparkContext.defaultParallelism

    def run(self, stage: Stage) -> Iterable[list[tuple]]:
        partitions = stage.partitions
        scattered = [
            place for place, source in enumerate(stage.sources) if len(source.files_of(partitions[0])) > MOST_FILES_READ
        ]

        def tasks(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            rows = (row for batch in batches for row in zip(*batch.to_pydict().values(), strict=True))
            for partition, blocks in groupby(rows, itemgetter(0)):
                delivered = defaultdict[int, list[bytes]](list, {place: [] for place in scattered})
                for _, source, body in blocks:
                    delivered[source].append(body)
                try:
                    results = pickle.dumps(stage.run(partition, delivered))
                except InputError as error:  # Connect 3.5 cuts a long traceback off before the message
                    raise error.with_traceback(None) from None
                yield pa.record_batch(
                    [pa.array([partition], pa.int32()), pa.array([results])], ["partition", "results"]
                )
            _ready_for_next_task()

        # A row without a block starts the task of each partition.
        listed = F.split(F.lit(",".join(map(str, partitions))), ",")
        starts = F.get(listed, F.col("id").cast("int")).cast("int"), F.lit(-1), F.lit(None).cast("binary")
        blocks = self._numbers(len(partitions)).select(*starts).toDF(*_BLOCKS.names)
        if scattered:
            sent = self._blocks_in([(place, file) for place in scattered for file in stage.sources[place].files])
            blocks = blocks.union(sent).repartition(len(partitions), "partition").sortWithinPartitions("partition")
        with input_errors_from_executors():
            found = blocks.mapInArrow(tasks, _RESULTS_DDL).collect()
        return [pickle.loads(results) for _, results in sorted(found, key=itemgetter(0))]

    def block_folder(self, scratch: str) -> AbstractContextManager[str]:
        return nullcontext(scratch)

    def reach(self, *paths: str | None) -> None:
        share_s3_keys(self.spark, *paths)

    def copy_table(self, name: str | None, query: str | None, folder: str) -> None:
        self.reach(folder)
        subquery = f"SELECT * FROM ({(query or '').strip().rstrip(';')}\n)"  # in which nothing can be changed
        try:
            frame = self.spark.table(name) if name else self.spark.sql(subquery)
            if repeated := [column for column in frame.columns if frame.columns.count(column) > 1]:
                raise InputError(f'The query has several columns "{repeated[0]}". Give each its own name, with AS.')
            write_frame(frame, folder)
        except AnalysisException as error:
            reason = str(error).strip().partition("\n")[0]
            raise InputError(f"Spark cannot read {name or 'the query'}: {reason:.400}") from None

    def will_train(self, settings: TrainingSettings) -> None:
        """Announce a later training, so that a cluster that cannot run it is refused as soon as Spark starts."""
        self._training = settings

    def rank_count(self, settings: TrainingSettings) -> int:
        self.will_train(settings)
        return await_slots(self.spark.sparkContext, settings).ranks

    def launch(self, train: Train, settings: TrainingSettings, staged: str) -> None:
        self.will_train(settings)
        self.reach(staged, settings.start_from)
        distribute(train, settings, await_slots(self.spark.sparkContext, settings), staged)

    def close(self) -> None:
        """Stop Spark if it was started here."""
        started, self._started = self._started, None
        if started:
            jvm.stop_spark(started)

    def _blocks_in(self, files: list[tuple[int, BlockFile]]) -> DataFrame:
        def read(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for source, file in (files[number] for batch in batches for number in batch["id"].to_pylist()):
                for partition, body in file.blocks():
                    yield pa.record_batch([[partition], [source], [body.to_pybytes()]], schema=_BLOCKS)

        return self._numbers(len(files)).mapInArrow(read, _BLOCKS_DDL)

    def _numbers(self, count: int) -> DataFrame:
        """A row for each number, and a task for each row."""
        return self.spark.range(0, count, 1, count)
