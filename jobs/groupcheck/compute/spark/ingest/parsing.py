"""Parsing a DataFrame's text columns into their fields' types, by running `inputs.columns` on the executors."""

from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.compute.spark import tables
from groupcheck.compute.spark.queries import aggregate
from groupcheck.store.formats import FEATURE_VERSION
from groupcheck.tables import columns
from groupcheck.tables.columns import Fields, Search, Trained


def search_in(raw: DataFrame) -> Search:
    def search(wanted: list[tuple[str, str]]) -> list[tuple[str, str]]:
        found = aggregate(raw, {name + pattern: F.bool_or(F.trim(name).rlike(pattern)) for name, pattern in wanted})
        return [(name, pattern) for name, pattern in wanted if found[name + pattern]]

    return search


def settle_spellings(raw: DataFrame, fields: Fields, trained: Trained = None, version: int = FEATURE_VERSION) -> Fields:
    return columns.settle(search_in(raw), fields, trained, version)


def parse_columns(raw: DataFrame, fields: Fields, schema: pa.Schema, version: int = FEATURE_VERSION) -> DataFrame:
    def parse_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (columns.parse_batch(batch, fields, schema, version) for batch in batches)

    return raw.mapInArrow(parse_batches, tables.for_spark(schema))
