"""Reading JSON lines the way the Scorer reads dicts. Rows need not fit one schema, so unused keys cause no errors."""

import ast
import io
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.json

from groupcheck.config import column_key
from groupcheck.errors import InputError
from groupcheck.store import storage
from groupcheck.tables import csv_files, parquet
from groupcheck.tables.input_files import naming, not_text, open_text
from groupcheck.tables.json_types import number_as_written, type_of
from groupcheck.tables.raw_batches import RawColumns, Rows

_BLOCK_BYTES = 2**22
_SAMPLED_BYTES = 2**17
_LONGEST_IN_SINGLE_QUOTES = 2**20  # ast.literal_eval needs hundreds of bytes of memory per byte of input
# Arrow reads these as Python does. It would lose the spelling of a fraction, and the order of an object's keys.
_PLAIN_ITEMS = [pa.null(), pa.string(), pa.int64(), pa.bool_()]
_PLAIN_TYPES = [*_PLAIN_ITEMS, *map(pa.list_, _PLAIN_ITEMS)]
_decode = json.JSONDecoder().raw_decode


def read_rows(file: str, columns: RawColumns, start: int, end: int | None, as_written: bool) -> Iterator[Rows]:
    """Read the lines that begin at or after byte `start` and before byte `end`."""
    read = read_as_written if as_written else read_object
    for block in blocks(file, start, end):
        if (batch := _by_arrow(block, file)) is not None:
            yield Rows(parquet.pick(batch, columns), batch)
        elif objects := [read(line, file) for line in lines_of(block, file)]:
            yield Rows(columns.of_rows(objects), objects)


def _by_arrow(block: bytes, file: str) -> pa.RecordBatch | None:
    """Return None unless each line is an object, with the keys and the plain types that the first lines have."""
    sample = [read_object(line, file) for line in lines_of(block[: block.rfind(b"\n", 0, _SAMPLED_BYTES) + 1], file)]
    keys = dict.fromkeys(chain.from_iterable(sample))
    with suppress(pa.ArrowException, TypeError, UnicodeError):
        # Arrow keeps a cell for every key in every row, which is too much where the keys are data.
        if not 0 < len(keys) * len(sample) <= 4 * sum(map(len, sample)) or len(set(map(column_key, keys))) < len(keys):
            return None
        schema = pa.schema({key: type_of([row.get(key) for row in sample]) for key in keys})
        lines = (block.replace(b"\r\n", b"\n") if b"\r" in block else block).removesuffix(b"\n")
        # No object holds "}\n{", so if every line ends so, none goes on in the next.
        are_whole = lines[:1] + lines[-1:] == b"{}" and (breaks := lines.count(b"\n")) == lines.count(b"}\n{")
        if are_whole and b"\r" not in lines and all(kind in _PLAIN_TYPES for kind in schema.types):
            table = pyarrow.json.read_json(
                pa.BufferReader(lines),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1),
                pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
            )
            table.validate(full=True)
            if len(table) == breaks + 1:
                return table.combine_chunks().to_batches()[0]
    return None


def read_object(text: str, origin: str, decode: Callable[[str], tuple[Any, int]] = _decode) -> dict[str, Any]:
    try:  # the usual line, without the overhead of json.loads
        found, end = decode(bare := text.strip(" \t\r\n"))
        if end == len(bare) and type(found) is dict:
            return found
    except (ValueError, RecursionError, MemoryError):
        pass
    if not isinstance(found := read_json(text), dict):
        raise InputError(f"{origin} holds a line that is not one whole JSON object: {text[:100]!r}. Fix or remove it.")
    return {str(key): value for key, value in found.items()}  # among single quotes, a key may be a number


read_as_written = partial(read_object, decode=json.JSONDecoder(parse_float=number_as_written).raw_decode)


def read_json(text: str) -> Any:
    """Parse JSON, or return None if the text is not JSON. Single quotes are accepted, as they are in Spark."""
    for read in (json.loads, ast.literal_eval) if len(text) < _LONGEST_IN_SINGLE_QUOTES else (json.loads,):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return read(text)
    return None


def blocks(file: str, start: int, end: int | None) -> Iterator[bytes]:
    """Yield whole lines, many at a time."""
    with naming(file), io.BufferedReader(storage.open_file(file), 2**20) if start else open_text(file) as stream:
        at = stream.seek(start - 1) + len(stream.readline(csv_files.MAX_LINE + 1)) if start else 0
        while (end is None or at < end) and (block := stream.read(min(end - at if end else 2**62, _BLOCK_BYTES))):
            if not block.endswith(b"\n"):
                block += stream.readline(csv_files.MAX_LINE + 1)
            csv_files.check_line(len(block) - 1 - block.rfind(b"\n", 0, -1), file)
            at += len(block)
            yield block


def lines_of(block: bytes, file: str) -> Iterator[str]:
    """Yield the lines that are not empty."""
    try:
        for line in chain.from_iterable(map(bytes.splitlines, io.BytesIO(block))):
            if (text := line.decode().removeprefix("\ufeff")).strip():
                yield text
    except UnicodeDecodeError:
        raise not_text(file) from None
