"""The rows in the names and types that a database holds without loss. Any other value is text, as in CSV."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sql

from groupcheck.console import log
from groupcheck.outputs.export import writers
from groupcheck.outputs.export.texts import as_text
from groupcheck.tables.parquet import decoded

_SQL_TYPES: dict[pa.DataType, Any] = {
    pa.string(): sql.UnicodeText(),
    pa.binary(): sql.LargeBinary(),
    pa.bool_(): sql.Boolean(),
    pa.int64(): sql.BigInteger(),
    pa.float64(): sql.Double(),
    pa.date32(): sql.Date(),
    pa.time64("us"): sql.Time(),
    pa.timestamp("us"): sql.DateTime(),
    pa.timestamp("us", "UTC"): sql.DateTime(timezone=True),
}


def column_names(names: list[str], most_bytes: int) -> list[str]:
    """Most databases ignore letter case. PostgreSQL would cut a long name, even where two then become one."""
    short = [
        name.encode()[: most_bytes - 5].decode(errors="ignore") if len(name.encode()) > most_bytes else name or "column"
        for name in names
    ]
    unique = writers.without_repeats(short, str.lower)
    for name, written in zip(names, unique, strict=True):
        if name != written:
            log.info(f'Your own column "{name}" is written as "{written}".')
    return unique


def sql_columns(rows: pq.ParquetFile, dialect: sql.Dialect) -> tuple[list[sql.Column], Iterator[pa.RecordBatch]]:
    """The columns, and their values under the columns' keys."""
    kinds = [_held_as(field, rows, dialect.name) for field in rows.schema_arrow]
    names = column_names(rows.schema_arrow.names, dialect.max_identifier_length)
    keys = [f"column_{place}" for place in range(len(names))]
    columns = [
        sql.Column(name, _sql_type(kind, dialect.name), key=key, quote=True)
        for name, kind, key in zip(names, kinds, keys, strict=True)
    ]
    batches = (list(map(_converted, batch.columns, kinds)) for batch in writers.read_back(rows))
    return columns, (pa.record_batch(arrays, names=keys) for arrays in batches)


def _held_as(field: pa.Field, rows: pq.ParquetFile, database: str) -> pa.DataType:
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    is_zoned = pa.types.is_timestamp(kind) and kind.tz is not None
    if kind == pa.uint64():
        kind = pa.decimal128(20, 0)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return pa.int64() if pa.types.is_integer(kind) else pa.float64()
    if pa.types.is_decimal(kind):
        return pa.string() if database == "sqlite" else kind
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        # Elsewhere the plain types may drop the zone, or round to seconds.
        if database != "postgresql" and (is_zoned or database != "sqlite"):
            return pa.string()
        held = pa.time64("us") if pa.types.is_time(kind) else pa.timestamp("us", "UTC" if is_zoned else None)
        try:
            for batch in rows.iter_batches(columns=[field.name]) if kind.unit == "ns" else ():
                batch[field.name].cast(held)
        except pa.ArrowInvalid:
            return pa.string()
        return held
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind):
        return pa.binary()
    return kind if kind in (pa.bool_(), pa.date32()) else pa.string()


def _sql_type(kind: pa.DataType, database: str) -> Any:
    if not pa.types.is_decimal(kind):
        return _SQL_TYPES[kind]
    # Without a size, the column can stay as it is when later values have more digits.
    return sql.Numeric() if database == "postgresql" else sql.Numeric(kind.precision, kind.scale)


def _converted(values: pa.Array, kind: pa.DataType) -> pa.Array:
    return as_text(values) if kind == pa.string() else decoded(values).cast(kind)
