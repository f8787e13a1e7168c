"""The first rows of a table whose columns are not known yet."""

import io
import json
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from groupcheck import delimited, storage
from groupcheck.errors import InputError
from groupcheck.sources import Source

ROWS = 2000
_JSON_BYTES = 32 * 2**20

Row = dict[str, Any]


class Sample(NamedTuple):
    columns: dict[str, list[Any]]  # by dotted path, the values that are not empty
    rows: int


def peek(source: Source) -> Sample:
    read = {"CSV": _csv_rows, "JSON lines": _json_rows, "Parquet": _parquet_rows}[source.format]
    columns: dict[str, list[Any]] = {}
    count = 0
    for row in islice((row for file in source.files for row in read(file, source)), ROWS):
        filled = False
        for name, value in _flat(row).items():
            values = columns.setdefault(name, [])
            if value not in (None, "", []) and value == value:  # NaN is empty too
                values.append(value)
                filled = True
        count += filled
    # An object that is null in some rows is not a column itself.
    objects = {name for name, own in columns.items() if not own and any(k.startswith(f"{name}.") for k in columns)}
    return Sample({name: values for name, values in columns.items() if name not in objects}, count)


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


def _csv_rows(file: str, source: Source) -> Iterator[Row]:
    if header := delimited.read_header(file, []):
        yield dict.fromkeys(header.names)  # a table with no rows still has columns
        with closing(delimited.read_rows(file, header, source.escape)) as rows:
            yield from (dict(zip(header.names, map(str.strip, row), strict=False)) for row in rows)


def _json_rows(file: str, source: Source) -> Iterator[Row]:
    try:
        with storage.open_stream(file) as stream:
            data = stream.read(_JSON_BYTES)
        for line in io.BytesIO(data):
            if line.strip() and (line.endswith(b"\n") or len(data) < _JSON_BYTES):
                yield dict(json.loads(line).items())
    except (OSError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"Cannot read {file} as one JSON object a line: {error}") from None


def _parquet_rows(file: str, source: Source) -> Iterator[Row]:
    try:
        with storage.open_file(file) as opened:
            parquet = pq.ParquetFile(opened)
            yield dict.fromkeys(parquet.schema_arrow.names)
            for batch in parquet.iter_batches(ROWS):
                yield from batch.to_pylist()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {file} as Parquet: {error}") from None
