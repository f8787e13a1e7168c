"""Checking an uploaded file before it is parsed. It must lead to no other file, and must not unpack to too much."""

import re
import resource
import zipfile
from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate
from pathlib import Path

import psutil
import pyarrow as pa

from groupcheck.config import column_key
from groupcheck.config.verdicts import DEFAULT_TABLE, VerdictSource
from groupcheck.curation.review.background import in_another_process
from groupcheck.curation.verdict_files import find_files
from groupcheck.errors import GroupcheckError, InputError
from groupcheck.tables import databases, parquet_files, workbooks
from groupcheck.tables.input_files import InputFile, described, naming, open_text
from groupcheck.tables.parquet import decoded
from groupcheck.tables.table_files import TableFiles

MOST_BYTES = 50 * 2**20  # of a file, and of what it unpacks to
_WORKBOOK_MEMORY = 2**29
_MOST_BATCH_ROWS = 200_000
# No other part of a name is kept: x.metadata.json would be read as an Iceberg table, whose files may be anywhere.
_ENDINGS = [".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", *workbooks.SUFFIXES]
_ENDINGS += [".gz", ".bz2", ".lz4", ".zst", ".xz", ".zip"]
_HOW_A_CONFIG_CHOOSES = 'in "table" or, on the command line, after a #.'


def path_in(folder: str, name: str) -> str:
    endings = [f".{part}" for part in name.lower().split(".")[1:][-2:]]
    return f"{folder}/import" + "".join(ending for ending in endings if ending in _ENDINGS)


def for_the_curator(message: str, folder: str, name: str) -> str:
    named = re.sub(rf"{re.escape(folder)}/import(\.\w+)*", lambda _: name, message)
    return named.replace(_HOW_A_CONFIG_CHOOSES, "in the field below Import, and try again.")


def checked(path: str, sheet: str, encoding: str | None, columns: Collection[str]) -> TableFiles:
    """`encoding` is for text that is not UTF-8. Only `columns` may be read from the result."""
    if kind := databases.kind_of_file(path):  # a view in it could read any file
        raise InputError(f"{path} is a database of {kind}. Export its table as CSV or Parquet, and import that.")
    with naming(path):
        if path.endswith((".zip", *workbooks.SUFFIXES)) and zipfile.is_zipfile(path):
            _check_size(path, _stated_sizes(path))
    if path.endswith(workbooks.SUFFIXES):
        path = _as_csv(path, sheet or DEFAULT_TABLE)
    member = sheet if sheet and path.endswith(".zip") else None
    with open_text(InputFile(path).having(member=member)) as stream:
        _check_size(path, [len(text := stream.read(MOST_BYTES + 1))])
    encoding = None if text.startswith(b"PAR1") or _is_utf8(text) else encoding or "windows-1252"
    table = find_files(VerdictSource(path=path, encoding=encoding, table=member or DEFAULT_TABLE))
    if table.format == "Parquet":
        _check_size(path, _parquet_sizes(path, columns))
    return table


def _check_size(path: str, parts: Iterable[int]) -> None:
    if any(size > MOST_BYTES for size in accumulate(parts)):
        raise InputError(f"{path} unpacks to over {MOST_BYTES >> 20} MB, the limit.")


def _is_utf8(text: bytes) -> bool:
    try:
        text.decode()
    except UnicodeDecodeError:
        return False
    return True


def _stated_sizes(path: str) -> Iterator[int]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            # Python unpacks the other kinds in one go, whatever size they state.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InputError(f"{path} is not packed in the usual way, by Deflate. Import the file that it holds.")
            yield member.file_size


def _as_csv(path: str, sheet: str) -> str:
    """A tiny workbook may need any memory: for a cell in the far corner, or for one long text in every cell."""
    try:
        in_another_process(_write_sheet, path, sheet, copy := f"{path}.csv")
    except InputError:
        raise
    except GroupcheckError:
        raise InputError(
            f"{path} is damaged, or takes over {_WORKBOOK_MEMORY >> 20} MB of memory, the limit. Save its sheet as CSV."
        ) from None
    return copy


def _write_sheet(path: str, sheet: str, copy: str) -> None:
    """Only for a process of its own, which is ended if it asks for too much."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + _WORKBOOK_MEMORY,) * 2)
    text = described(find_files(VerdictSource(path=path, table=sheet)).files[0]).text or b""
    _check_size(path, [len(text)])
    Path(copy).write_bytes(text)


def _parquet_sizes(path: str, columns: Collection[str]) -> Iterator[int]:
    """A value that is stored once may fill every row. So a batch has only as many as could not be too large."""
    with parquet_files.opened(path) as file:
        fields = [field for field in file.schema_arrow if _is_among(field.name, columns)]
        if any(pa.types.is_nested(field.type) for field in fields):
            raise InputError(f"{path} has lists or objects where a table of verdicts has text.")
        names = [field.name for field in fields]
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            chunks = map(group.column, range(group.num_columns))
            stored = sum(chunk.total_uncompressed_size for chunk in chunks if chunk.path_in_schema in names)
            if stored > MOST_BYTES:
                yield stored
            rows = min(MOST_BYTES // max(stored, 1), _MOST_BATCH_ROWS)
            for batch in file.iter_batches(rows, [number], names, use_threads=False):
                yield from (decoded(column).nbytes for column in batch.columns)


def _is_among(name: str, columns: Iterable[str]) -> bool:
    """A column with a dotted name may lie within another."""
    return any(f"{column_key(column)}.".startswith(f"{column_key(name)}.") for column in columns)
