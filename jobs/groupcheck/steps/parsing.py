"""Columns of text to their fields' types."""

from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.config import FieldConfig
from groupcheck.console import log
from groupcheck.features import spelling, values
from groupcheck.steps import tables
from groupcheck.steps.frames import aggregate

Fields = dict[str, tuple[str, FieldConfig]]  # by column: its name in messages, and how to read it


def settle_spellings(raw: DataFrame, fields: Fields) -> Fields:
    """With the `decimal` and `dayFirst` that the columns show, where the config gives none."""
    patterns = {
        name: [*spelling.PROOFS[field.type][1].values(), spelling.MAY_BE_THOUSANDS]
        for name, (_, field) in fields.items()
        if spelling.is_open(field)
    }
    searches = {
        name + pattern: F.bool_or(F.trim(name).rlike(pattern)) for name in patterns for pattern in patterns[name]
    }
    found = aggregate(raw, searches) if searches else {}
    settled = dict(fields)
    for name, own in patterns.items():
        key, field = fields[name]
        occurring = {pattern for pattern in own if found[name + pattern]}
        settled[name] = key, spelling.settled(field, occurring.__contains__)
        if field.type == "number" and occurring == {spelling.MAY_BE_THOUSANDS}:
            log.warning(f'warning: {key}: a point is read as decimal. If 1.234 means 1234 here, set "decimal": ",".')
    return settled


def parse_columns(raw: DataFrame, fields: Fields, schema: pa.Schema) -> DataFrame:
    def parse_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            parsed = {name: values.parse(batch[name], field, key) for name, (key, field) in fields.items()}
            yield pa.record_batch([parsed.get(name, batch[name]) for name in schema.names], schema=schema)

    return raw.mapInArrow(parse_batches, tables.for_spark(schema))
