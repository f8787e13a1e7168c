"""The first rows of a table whose columns are not known yet, without Spark."""

import io
import json
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from groupcheck import delimited, storage
from groupcheck.errors import InputError
from groupcheck.sources import Source

ROWS = 2000
_JSON_BYTES = 32 * 2**20

Columns = dict[str, list[Any]]  # by dotted path, the values that are not empty


def peek(source: Source) -> tuple[Columns, int]:
    """With the number of rows that were read."""
    columns: Columns = {}
    readers = {"CSV": _csv_rows, "JSON lines": _json_rows, "Parquet": _parquet_rows}
    count = 0
    for row in islice((row for file in source.files for row in readers[source.format](file, source, columns)), ROWS):
        count += 1
        for name, value in _flat(row).items():
            columns.setdefault(name, []).extend(
                [] if value is None or value == "" or value == [] or value != value else [value]
            )
    # An object that is null in some rows is not a column itself.
    return {
        name: own for name, own in columns.items() if own or not any(k.startswith(f"{name}.") for k in columns)
    }, count


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    flat = {}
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


def _csv_rows(file: str, source: Source, columns: Columns) -> Iterator[dict[str, Any]]:
    if header := delimited.read_header(file, []):
        columns |= {name: [] for name in header.names if name not in columns}
        with closing(delimited.read_rows(file, header, source.escape)) as rows:
            yield from (dict(zip(header.names, map(str.strip, row), strict=False)) for row in rows)


def _json_rows(file: str, source: Source, columns: Columns) -> Iterator[dict[str, Any]]:
    try:
        with storage.open_stream(file) as stream:
            data = stream.read(_JSON_BYTES)
        for line in io.BytesIO(data):
            if line.strip() and (line.endswith(b"\n") or len(data) < _JSON_BYTES):
                yield dict(json.loads(line).items())
    except (OSError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"Cannot read {file} as one JSON object a line: {error}") from None


def _parquet_rows(file: str, source: Source, columns: Columns) -> Iterator[dict[str, Any]]:
    try:
        with storage.open_file(file) as opened:
            parquet = pq.ParquetFile(opened)
            columns |= {name: [] for name in parquet.schema_arrow.names if name not in columns}
            for batch in parquet.iter_batches(ROWS):
                yield from batch.to_pylist()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {file} as Parquet: {error}") from None
