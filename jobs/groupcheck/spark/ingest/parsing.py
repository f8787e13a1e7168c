"""Parsing a DataFrame's text columns into their fields' types, by running `inputs.values` on the executors."""

from collections.abc import Iterator, Mapping

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.config import FieldConfig
from groupcheck.console import log
from groupcheck.inputs import dates, spelling, values
from groupcheck.spark import tables
from groupcheck.spark.queries import aggregate
from groupcheck.store.formats import FEATURE_VERSION

Fields = dict[str, tuple[str, FieldConfig]]  # for each column: its config key, for messages, and how to read it


def settle_spellings(
    raw: DataFrame, fields: Fields, trained: Mapping[str, FieldConfig] | None = None, version: int = FEATURE_VERSION
) -> Fields:
    """Fill in each field's `decimal` or `dayFirst` from its values, where the config gives none.

    `trained` says how the model's training data was read, by config key.
    """
    patterns = {name: _patterns(field, version) for name, (_, field) in fields.items()}
    searches = {
        name + pattern: F.bool_or(F.trim(name).rlike(pattern)) for name in patterns for pattern in patterns[name]
    }
    found = aggregate(raw, searches) if searches else {}
    settled = {}
    for name, (key, field) in fields.items():
        occurring = {pattern for pattern in patterns[name] if found[name + pattern]}
        own = spelling.settled(field, occurring.__contains__, (trained or {}).get(key))
        settled[name] = key, own
        if own != spelling.settled(field, occurring.__contains__):
            option = f'"decimal": "{own.decimal}"' if own.decimal else f'"dayFirst": {str(own.day_first).lower()}'
            log.warning(f"warning: {key}: no value shows its spelling, so it is read as in training, with {option}.")
        elif spelling.is_open(own) and spelling.MAY_BE_THOUSANDS in occurring:
            log.warning(f'warning: {key}: a point is read as decimal. If 1.234 means 1234 here, set "decimal": ",".')
        if dates.SERIAL in occurring:
            _tell_of_serials(key, dates.YEAR_OR_SERIAL in occurring)
    return settled


def _patterns(field: FieldConfig, version: int) -> list[str]:
    found = []
    if spelling.is_open(field):
        found += [*spelling.PROOFS[field.type][1].values(), spelling.AMBIGUOUS[field.type]]
        found += [spelling.MAY_BE_THOUSANDS] if field.type == "number" else []
    if field.type == "date" and field.date_serials is None and version > 1:
        found += [dates.SERIAL, dates.YEAR_OR_SERIAL]
    return found


def _tell_of_serials(key: str, beside_shorter_numbers: bool) -> None:
    log.info(
        f"{key}: five digits are read as a spreadsheet's date serial, so that 29245 is 1980-01-25. "
        'If they are not, set "dateSerials": false.'
    )
    if beside_shorter_numbers:
        log.warning(
            f"warning: {key}: shorter numbers are read as years. If they are date serials too, from before 1927, "
            'set "dateSerials": true.'
        )


def parse_columns(raw: DataFrame, fields: Fields, schema: pa.Schema, version: int = FEATURE_VERSION) -> DataFrame:
    def parse_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            parsed = {name: values.parse(batch[name], field, key, version) for name, (key, field) in fields.items()}
            yield pa.record_batch([parsed.get(name, batch[name]) for name in schema.names], schema=schema)

    return raw.mapInArrow(parse_batches, tables.for_spark(schema))
