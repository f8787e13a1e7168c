"""Sampling the first rows of a table whose columns are not known yet."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from groupcheck.errors import InputError
from groupcheck.store import storage
from groupcheck.tables import csv_files, parquet
from groupcheck.tables.table_files import TableFiles
from groupcheck.tables.totals import without_totals

ROWS = 2000
# The larger sample for finding leaks, which needs some links to have both of their records in it.
ROWS_TO_MATCH = 50_000
_FILES = 10
_JSON_BYTES = 32 * 2**20

Row = dict[str, Any]


class Sample(NamedTuple):
    columns: dict[str, list[Any]]  # each column's non-empty values, by its dotted name
    rows: int
    filled_rows: Mapping[str, list[int]] = {}  # for each of those values, the number of its row
    is_whole: bool = False  # the sample is known to hold every row of the table


def peek(source: TableFiles, most_rows: int = ROWS) -> Sample:
    read = {"CSV": _csv_rows, "JSON lines": _json_rows, "Parquet": _parquet_rows}[source.format]
    columns: dict[str, list[Any]] = {}
    filled_rows: dict[str, list[int]] = {}
    partition_columns, count = source.partition_columns(), 0
    has_header = source.format != "JSON lines"  # CSV and Parquet yield the header as a row of None values
    # Sample several files, as one partition may not be like the others.
    files = source.files[:: -(-len(source.files) // _FILES)]

    def rows_of(file: str) -> Iterator[Row]:
        outer = {name: source.partition_values(file).get(name) for name in partition_columns}
        for row in islice(read(file, source), most_rows // len(files) + has_header):
            is_header = all(value is None for value in row.values())
            yield row | {name: None if is_header else own for name, own in outer.items() if name not in row}

    for row in (row for file in files for row in rows_of(file)):
        filled = False
        for name, value in _flat(row).items():
            values = columns.setdefault(name, [])
            if value not in (None, "", []) and value == value:  # NaN is empty too
                values.append(value)
                filled_rows.setdefault(name, []).append(count)
                filled = True
        count += filled
    is_whole = files == source.files and count < most_rows // len(files) and has_header  # JSON may be cut short
    # An object that is null in some rows is not a column itself.
    objects = {name for name, own in columns.items() if not own and any(k.startswith(f"{name}.") for k in columns)}
    return Sample(
        {name: values for name, values in columns.items() if name not in objects}, count, filled_rows, is_whole
    )


def _flat(row: Row) -> Row:
    flat: Row = {}
    for name, value in row.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{key}": inner for key, inner in _flat(value).items()}
        elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
            for item in (_flat(item) for item in value if isinstance(item, dict)):
                for key, inner in item.items():
                    flat.setdefault(f"{name}.{key}", []).extend(inner if isinstance(inner, list) else [inner])
        else:
            flat[name] = value
    return flat


def _csv_rows(file: str, source: TableFiles) -> Iterator[Row]:
    if header := csv_files.read_header(file, []):
        names = header.addressable_names()
        yield dict.fromkeys(names)  # a table with no rows still has columns
        rows = without_totals(partial(csv_files.read_rows, file, header, source.escape), (), file, lambda: None)
        yield from (dict(zip(names, map(str.strip, row), strict=False)) for row in rows)


def _json_rows(file: str, source: TableFiles) -> Iterator[Row]:
    try:
        with storage.open_stream(file) as stream:
            data = stream.read(_JSON_BYTES)
        for line in io.BytesIO(data):
            if line.strip() and (line.endswith(b"\n") or len(data) < _JSON_BYTES):
                yield dict(json.loads(line).items())
    except (OSError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"Cannot read {file} as one JSON object per line: {error}") from None


def _parquet_rows(file: str, source: TableFiles) -> Iterator[Row]:
    with parquet.opened(file) as opened:
        yield dict.fromkeys(opened.schema_arrow.names)
        for batch in opened.iter_batches(ROWS):
            columns = map(_python_values, batch.columns)
            yield from (dict(zip(batch.schema.names, row, strict=True)) for row in zip(*columns, strict=True))


def _python_values(column: pa.Array) -> list[Any]:
    """Return the column as a list. A map, or a column that Python cannot represent, cannot be a field: it is empty."""
    with suppress(ValueError, OverflowError, pa.ArrowException):
        if not pa.types.is_map(column.type):
            return column.to_pylist()
    return [None] * len(column)
