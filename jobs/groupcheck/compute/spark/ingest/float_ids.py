"""Matching ids that one table has as 2.0 and another as 2. This is identifiers.matched_ids, for whole tables."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from groupcheck.tables.identifiers import whole_id


def with_matched_ids(table: DataFrame, columns: Sequence[str], records: DataFrame) -> DataFrame:
    """Rewrite the ids in `columns` to the spelling that the records use.

    If two records' ids spell the same number, such as 2 and 2.0, only an exact match finds either.
    """
    ids = _with_whole_id(records.select("record_id").distinct(), "record_id")
    only = ids.groupBy("whole").agg(F.min("record_id").alias("match"), F.count("*").alias("count")).where("count = 1")
    for name in columns:
        found = _with_whole_id(table, name).join(only.toDF("whole", "match", "count"), "whole", "left")
        table = found.withColumn(name, F.coalesce("match", name)).select(table.columns)
    return table


def _with_whole_id(table: DataFrame, name: str) -> DataFrame:
    def append(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            whole = [own and whole_id(own) for own in batch[name].to_pylist()]
            yield batch.append_column("whole", pa.array(whole, pa.string()))

    return table.mapInArrow(append, T.StructType([*table.schema, T.StructField("whole", T.StringType())]))
