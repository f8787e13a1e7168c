"""Moving a caller's Spark frames to and from Parquet files.

The executors' Python does it, so no row reaches the driver, and the JVM needs no connector for the store.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import BinaryType, DataType, IntegralType, LongType, StringType

from groupcheck.compute.spark.executor_errors import input_errors_from_executors
from groupcheck.config import DATASET_MARK, Records
from groupcheck.store import storage
from groupcheck.store.parquet import read_part, write_batches

_BATCH_ROWS = 10_000


def write_frame(frame: DataFrame, folder: str) -> None:
    """Write a file for each partition that has rows. A task that is run twice writes the same file."""

    def write(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        batches = (batch.rename_columns(names) for batch in batches if len(batch))
        if (first := next(batches, None)) and (task := TaskContext.get()):
            write_batches(f"{folder}/part-{task.partitionId():05}.parquet", first.schema, chain([first], batches))
        yield from ()

    # Spark's own mapInArrow takes a dot in a column's name for a field of a struct.
    names = frame.columns
    numbered = frame.toDF(*(f"column_{place}" for place in range(len(names))))
    with input_errors_from_executors():
        numbered.mapInArrow(write, "nothing int").collect()
    if not storage.data_files(folder):
        write_batches(f"{folder}/part-00000.parquet", pa.schema(dict.fromkeys(names, pa.string())), [])


def read_frame(records: DataFrame, files: list[str], schema: pa.Schema) -> DataFrame:
    """A table of the working path, on the session of `records`."""

    def read(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for number in (number for batch in batches for number in batch["id"].to_pylist()):
            yield from read_part(files[number], schema).to_batches(_BATCH_ROWS)

    return records.sparkSession.range(0, len(files), 1, len(files) or 1).mapInArrow(read, from_arrow_schema(schema))


def common_type(types: Iterable[DataType | None]) -> DataType:
    """For the ids of several frames. None stands for a table's name or a field of a struct, which stay text."""
    found = set(types)
    if len(found) == 1:
        return found.pop() or StringType()
    return LongType() if all(isinstance(kind, IntegralType) for kind in found) else StringType()


def with_typed_ids(
    frame: DataFrame, config: Records, datasets: Mapping[str, str], types: Mapping[str, DataType]
) -> DataFrame:
    """Give each column of ids the type of the records' own. `datasets` names those, and the column for its dataset."""

    def typed(text: Column, name: str) -> Column:
        return text if isinstance(types[name], BinaryType) else text.cast(types[name])

    columns = []
    for name in frame.columns:
        if name not in datasets:
            columns.append(F.col(name))
        elif config.dataset:
            dataset, record = (F.split(name, DATASET_MARK, 2)[part] for part in (0, 1))
            columns += [typed(dataset, config.dataset).alias(datasets[name]), typed(record, config.id).alias(name)]
        else:
            columns.append(typed(F.col(name), config.id).alias(name))
    return frame.select(*columns)


def held_by_spark(frame: DataFrame) -> DataFrame:
    """Copy the rows to the executors' own storage, so that their files can be deleted."""
    try:
        return frame.localCheckpoint()
    except NotImplementedError:  # Connect before Spark 4
        frame.persist().count()
        return frame
