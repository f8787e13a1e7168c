"""Reading JSON lines the way the Scorer reads dicts. No schema is inferred, so unused keys cannot cause errors."""

import ast
import io
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from groupcheck.errors import InputError
from groupcheck.store import storage
from groupcheck.tables import csv_files
from groupcheck.tables.raw_batches import RawColumns, in_batches

_LONGEST_IN_SINGLE_QUOTES = 2**20  # ast.literal_eval needs hundreds of bytes of memory per byte of input
_decode = json.JSONDecoder().raw_decode


def can_be_split(file: str) -> bool:
    return not file.endswith((".gz", ".bz2", ".lz4", ".zst"))


def read_batches(file: str, columns: RawColumns, start: int = 0, end: int | None = None) -> Iterator[pa.RecordBatch]:
    """Read the lines that begin at or after byte `start` and before byte `end`."""
    rows = ((read_object(line, file), len(line)) for line in _lines(file, start, end) if line.strip())
    return map(columns.of_rows, in_batches(rows))


def read_object(text: str, origin: str) -> dict[str, Any]:
    try:  # the usual line, without the overhead of json.loads
        found, end = _decode(text)
        if end == len(text) and type(found) is dict:
            return found
    except (ValueError, RecursionError, MemoryError):
        pass
    if not isinstance(found := read_json(text), dict):
        raise InputError(f"{origin} holds a line that is not one whole JSON object: {text[:100]!r}. Fix or remove it.")
    return found


def read_json(text: str) -> Any:
    """Parse JSON, or return None if the text is not JSON. Single quotes are accepted, as they are in Spark."""
    for read in (json.loads, ast.literal_eval) if len(text) < _LONGEST_IN_SINGLE_QUOTES else (json.loads,):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return read(text)
    return None


def _lines(file: str, start: int, end: int | None) -> Iterator[str]:
    try:
        with io.BufferedReader(storage.open_file(file) if start else storage.open_stream(file), 2**20) as stream:
            at = stream.seek(start - 1) + len(stream.readline(csv_files.MAX_LINE + 1)) if start else 0
            while (end is None or at < end) and (line := stream.readline(csv_files.MAX_LINE + 1)):
                csv_files.check_line(len(line), file)
                at += len(line)
                for own in line.splitlines():
                    yield own.decode().removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error}") from None
