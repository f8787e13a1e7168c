"""Reading a whole table with the schema that Spark infers, for when the config does not say which columns to read."""

import json
import re

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from groupcheck.compute.spark import private_api, tables
from groupcheck.compute.spark.file_systems import check_file_system
from groupcheck.errors import InputError
from groupcheck.store import storage
from groupcheck.tables import csv_files
from groupcheck.tables.raw_batches import BATCH_BYTES
from groupcheck.tables.table_files import TableFiles

_CORRUPT = "_corrupt_record"


def read_nested(spark: SparkSession, source: TableFiles) -> DataFrame:
    """Read every column of a Parquet or JSON lines table."""
    check_file_system(spark, source.path)
    files = [tables.literal_uri(file) for file in source.files]
    if source.format == "JSON lines":
        _check_lines(spark, source.files)
        # Spark would read a byte that is not UTF-8 as a question mark.
        spoiled = F.concat(F.lit("not UTF-8: "), F.make_valid_utf8("value"))
        lines = spark.read.text(files).select(
            F.when(F.is_valid_utf8("value"), F.col("value")).otherwise(spoiled).alias("value")
        )
        return parse_json(lines.where(F.col("value").rlike(r"\S")), "value", source.path)
    reader = spark.read.option("mergeSchema", True)
    if storage.exists(source.path) and not storage.is_file(source.path):
        reader = reader.option("basePath", tables.uri(source.path))  # keeps the columns of key=value folders
    return _in_microseconds(reader.parquet(*files))


def _check_lines(spark: SparkSession, files: list[str]) -> None:
    """Raise if a line is over the length limit, because Spark would load it into memory however long it is."""

    def check(file: str) -> list[pa.RecordBatch]:
        length = 0
        try:
            with storage.open_stream(file) as stream:
                while block := stream.read(BATCH_BYTES):
                    first, last = block.find(b"\n"), block.rfind(b"\n")
                    csv_files.check_line(length + (len(block) if first < 0 else first), file)
                    length = length + len(block) if first < 0 else len(block) - last - 1
        except OSError as error:
            raise InputError(f"Cannot read {file}: {error}") from None
        return []

    sizes = (size for size, _ in storage.sizes_and_times(files))
    # Skip files too small to hold such a line, as gzip shrinks text about 1000 times at most. bzip2 can do more.
    if large := [
        file
        for file, size in zip(files, sizes, strict=True)
        if size > csv_files.MAX_LINE // 1100 or file.endswith(".bz2")
    ]:
        tables.map_files(spark, large, check, pa.schema({"nothing": pa.bool_()})).collect()


def _in_microseconds(frame: DataFrame) -> DataFrame:
    """Cast nanosecond timestamps, which pandas writes, to microseconds.

    Spark reads that type, but PySpark has no class for it.
    """
    as_json, found = re.subn(r'"timestamp_[nl]tz\(\d\)"', '"timestamp"', private_api.schema_json(frame))
    if not found:
        return frame
    fields = T.StructType.fromJson(json.loads(as_json))
    return frame.select(*(_column(field.name).cast(field.dataType).alias(field.name) for field in fields))


def parse_json(frame: DataFrame, column: str, path: str) -> DataFrame:
    """Replace a column of JSON objects with their keys. Numbers stay text, so that long ids keep every digit."""
    schema = frame.sparkSession.read.json(frame.select(column), primitivesAsString=True).schema
    if not schema.fields:
        return frame.drop(column)
    parsed = F.from_json(column, schema, {"columnNameOfCorruptRecord": _CORRUPT})
    if _CORRUPT in schema.names:
        example = frame.where(parsed[_CORRUPT].isNotNull()).select(F.substring(column, 1, 100)).first()
        shown = f": {example[0]!r}" if example else ""
        raise InputError(f"{path} holds a line that is not one whole JSON object{shown}. Fix or remove it.")
    return frame.withColumn(column, parsed).select(*frame.drop(column).columns, f"{column}.*")


def _column(name: str) -> Column:
    return F.col("`{}`".format(name.replace("`", "``")))
