"""Iceberg tables, by their folder or in a catalog. PyIceberg plans the scan, and each task reads some of its files."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from groupcheck.config.masking import masked
from groupcheck.config.tables import CATALOG, Table
from groupcheck.errors import InputError
from groupcheck.store import storage, uris
from groupcheck.tables.input_files import InputFile

METADATA_FILE = re.compile(r"(?:v?(\d+))?.*\.metadata\.json(?:\.gz)?")


@dataclass(frozen=True)
class IcebergFile:
    shown: str
    metadata: Any
    properties: dict[str, str]
    task: Any  # None for a table that has no files

    def schema(self) -> pa.Schema:
        return self.metadata.schema().as_arrow()

    def batches(self, names: Sequence[str] | None, part: int, parts: int) -> Iterator[pa.RecordBatch]:
        from pyiceberg.expressions import AlwaysTrue
        from pyiceberg.io import load_file_io
        from pyiceberg.io.pyarrow import ArrowScan

        schema, io = self.metadata.schema(), load_file_io(self.properties, self.metadata.location)
        with _errors_as_messages(self.shown):
            scan = ArrowScan(self.metadata, io, schema.select(*names) if names else schema, AlwaysTrue())
            yield from scan.to_record_batches([self.task] if self.task else [])


def in_catalog(table: Table) -> dict[InputFile, int]:
    """The data files of the current snapshot, each with its size."""
    with _errors_as_messages(table.shown):
        from pyiceberg.catalog import load_catalog

        return _files(
            load_catalog(table.path.removeprefix(CATALOG), **_of_the_store()).load_table(table.table or ""), table.shown
        )


def at_path(path: str) -> dict[InputFile, int]:
    """The same for a table's folder, or one of its metadata files."""
    with _errors_as_messages(path):
        from pyiceberg.table import StaticTable

        return _files(
            StaticTable.from_metadata(path if storage.is_file(path) else current_metadata(path), _of_the_store()), path
        )


def current_metadata(root: str) -> str:
    """Only a catalog knows for certain. Without one, the highest version counts, unless two writers both claim it."""
    found = filter(None, map(METADATA_FILE.fullmatch, storage.names_in(f"{root}/metadata")))
    versions = {each[0]: int(each[1] or -1) for each in found if not storage.is_hidden(each[0])}
    latest = [name for name, version in versions.items() if version == max(versions.values())]
    if len(latest) != 1:
        raise InputError(
            f"The Iceberg table {root} does not show which of {', '.join(latest)} is current. Give that file as the "
            "path, or read the table through its catalog."
        )
    return f"{root}/metadata/{latest[0]}"


def _files(table: Any, shown: str) -> dict[InputFile, int]:
    def file(path: str, task: Any) -> InputFile:
        return InputFile(path).having(scan=IcebergFile(shown, table.metadata, dict(table.io.properties), task))

    tasks = sorted(table.scan().plan_files(), key=lambda task: task.file.file_path)
    return {file(task.file.file_path, task): task.file.file_size_in_bytes for task in tasks} or {file(shown, None): 0}


def _of_the_store() -> dict[str, str]:
    return {"s3.endpoint": endpoint} if (endpoint := uris.s3_endpoint()) else {}


@contextmanager
def _errors_as_messages(shown: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"The Iceberg table {shown} needs {error.name}. Run: pip install 'groupcheck[iceberg]'"
        ) from None
    except InputError:
        raise
    except Exception as error:  # PyIceberg's errors, and those of each catalog's client, have no common base
        reason = masked("", " ".join(str(error).split()))
        raise InputError(f"Cannot read the Iceberg table {shown}: {type(error).__name__}: {reason:.300}") from None
