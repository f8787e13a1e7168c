"""Reading and writing Parquet tables with Spark. Each is checked against its schema on the way in and out."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from groupcheck.compute.spark.file_systems import check_file_system
from groupcheck.config import FieldType
from groupcheck.errors import GroupcheckError
from groupcheck.store import outputs, schemas, storage
from groupcheck.store.outputs import Output
from groupcheck.store.parquet import open_part
from groupcheck.store.schemas import (
    LINKS,
    OVERSIZED,
    field_column,
)
from groupcheck.store.workdir import WorkDir
from groupcheck.tables.values import ARROW_TYPES

# A rank that streams reads a row group at a time, and shuffles several together.
STREAMED_ROW_GROUP_BYTES = 4 * 2**20


def records_schema(fields: dict[str, FieldType], join_key: bool = False) -> pa.Schema:
    fixed = {"record_id": pa.string(), "label": pa.string(), "split_by": pa.string()}
    if join_key:
        fixed[schemas.JOIN_KEY] = pa.string()
    return pa.schema(fixed | {field_column(name): ARROW_TYPES[kind] for name, kind in fields.items()})


def for_spark(schema: pa.Schema) -> StructType:
    return from_arrow_schema(schema)


def uri(path: str) -> str:
    """Name a local path as a URI, because on a Hadoop cluster Spark would take a bare path to mean HDFS."""
    return f"file://{path}" if storage.is_local(path) else path


def literal_uri(path: str) -> str:
    """Escape a path for reading, because Spark treats every path that it reads as a glob."""
    return re.sub(r"([*?\[\]{}\\])", r"\\\1", uri(path))


def read(spark: SparkSession, path: str, schema: pa.Schema) -> DataFrame:
    """Read a table that the step has already checked against its manifest, with WorkDir.check_inputs_of."""
    check_file_system(spark, path)  # an earlier run may be on another store than the working path
    # Spark would start a job to infer the schema, or read a missing column as nulls if it is given one.
    for file in storage.data_files(path)[:1]:
        with open_part(file) as first:
            _check_columns(for_spark(first.schema_arrow), schema, path)
    reader = spark.read.option("parquet.page.verify-checksum.enabled", True).schema(for_spark(schema))
    return reader.parquet(literal_uri(path))


def read_groups(spark: SparkSession, work: WorkDir, output: Output, digest: bool = False) -> DataFrame:
    """Read groupDataset/ or pairScores/, in the form that its manifest says that it has.

    With `digest`, that column is read too. It is null if the rows were stored without one.
    """
    forms = {
        outputs.DATASET: (schemas.DATASET, schemas.LABELLED_DATASET),
        outputs.PAIR_SCORES: (schemas.PAIR_SCORES, schemas.LABELLED_PAIR_SCORES),
    }
    manifest = work.manifest(output)
    schema = forms[output][bool(manifest.get("holdsLabels"))]
    if digest and manifest.get("basis"):
        return read(spark, work.path(output), schemas.with_digest(schema))
    rows = read(spark, work.path(output), schema)
    return rows.withColumn(schemas.DIGEST, F.lit(None).cast("long")) if digest else rows


def checked_records(spark: SparkSession, root: str, fields: dict[str, FieldType], join_key: bool = False) -> DataFrame:
    return read(spark, f"{root}/{outputs.CHECKED_RECORDS}", records_schema(fields, join_key))


def checked_links(spark: SparkSession, root: str) -> DataFrame:
    return read(spark, f"{root}/{outputs.CHECKED_LINKS}", LINKS)


def strong_and_weak_links(spark: SparkSession, root: str, counts: dict[str, Any]) -> DataFrame:
    """The links, with those below minScore if they were kept. `counts` are the figures in the manifest of groups/."""
    links = checked_links(spark, root)
    return links.union(read(spark, f"{root}/{outputs.CHECKED_WEAK_LINKS}", LINKS)) if counts.get("weakLinks") else links


def within_limits(groups: DataFrame, root: str, counts: dict[str, Any]) -> DataFrame:
    """Leave out the records of oversized groups. `counts` are the figures in the manifest of groups/."""
    if not counts.get("oversizedGroups"):
        return groups
    return groups.join(read(groups.sparkSession, f"{root}/{outputs.OVERSIZED}", OVERSIZED), "group_id", "left_anti")


def map_files(
    spark: SparkSession, files: list[str], read: Callable[[str], Iterable[pa.RecordBatch]], schema: pa.Schema
) -> DataFrame:
    """Call `read` on each file in the executors' Python workers, and return the rows that it gives."""

    def read_files(numbers: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in numbers:
            for number in batch["id"].to_pylist():
                yield from read(files[number])

    tasks = min(len(files), 4 * spark.sparkContext.defaultParallelism)
    return spark.range(len(files), numPartitions=tasks).mapInArrow(read_files, for_spark(schema))


def from_rows(spark: SparkSession, rows: Iterable[Sequence[Any]], schema: pa.Schema) -> DataFrame:
    """A small table that the driver holds. Each row has the schema's columns in order."""
    return spark.createDataFrame(table_of(rows, schema), for_spark(schema)).coalesce(1)


def table_of(rows: Iterable[Sequence[Any]], schema: pa.Schema) -> pa.Table:
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)


def write(frame: DataFrame, path: str, schema: pa.Schema, row_group_bytes: int = 2**27) -> DataFrame:
    """Write a table, and return it as read back, so that later work does not compute it again."""
    # A dictionary and statistics each keep copies of a feature matrix, which can take hundreds of megabytes.
    options = {
        f"parquet.{feature}#{field.name}": "false"
        for field in schema
        for feature in ("enable.dictionary", "column.statistics.enabled")
        if field.type == pa.binary()
    }
    options["parquet.block.size"] = str(row_group_bytes)
    _check_columns(frame.schema, schema, path)
    frame.select(schema.names).write.options(**options).parquet(uri(path))
    return frame.sparkSession.read.schema(for_spark(schema)).parquet(literal_uri(path))


def _check_columns(columns: StructType, schema: pa.Schema, path: str) -> None:
    found = {field.name: field.dataType.simpleString() for field in columns}
    for field in for_spark(schema):
        if found.get(field.name) != field.dataType.simpleString():
            raise GroupcheckError(f"{path} must have the column {field.simpleString()}, but has {list(found.items())}.")


class Scratch:
    """Keeps interim tables as Parquet. That cuts Spark's query plan short and, unlike a cache, outlives an executor."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._numbers = count()

    def keep_blocks(self, frame: DataFrame) -> DataFrame:
        """Keep shuffle blocks. They never repeat, so need no dictionary, and are read a row group at a time."""
        return self.keep(
            frame, {"parquet.enable.dictionary": "false", "parquet.block.size": str(2**24), "compression": "none"}
        )

    def keep(self, frame: DataFrame, options: dict[str, str] | None = None) -> DataFrame:
        path = f"{self.folder}/interim-{next(self._numbers)}"
        frame.write.options(**options or {}).parquet(uri(path))
        return frame.sparkSession.read.schema(frame.schema).parquet(literal_uri(path))
