"""Iceberg tables, by their folder or in a catalog. PyIceberg plans the scan, and each task reads some of its files."""

import gzip
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from groupcheck.config.masking import masked
from groupcheck.config.tables import CATALOG, SPARK_CATALOG, Table
from groupcheck.errors import GroupcheckError, InputError
from groupcheck.store import storage
from groupcheck.tables import table_formats
from groupcheck.tables.input_files import InputFile

METADATA_FILE = re.compile(r"(?:v?(\d+))?.*\.metadata\.json(?:\.gz)?")


@dataclass(frozen=True)
class IcebergFile:
    shown: str
    metadata: Any
    io: Any = field(repr=False)  # a catalog's holds its secrets
    task: Any  # None for a table that has no files

    @property
    def version(self) -> int:
        return self.metadata.last_updated_ms

    def schema(self) -> pa.Schema:
        return self.metadata.schema().as_arrow()

    def batches(self, names: Sequence[str] | None, part: int, parts: int) -> Iterator[pa.RecordBatch]:
        with _errors_as_messages(f"{self.shown} at {self.task.file.file_path}" if self.task else self.shown):
            from pyiceberg.expressions import AlwaysTrue
            from pyiceberg.io.pyarrow import ArrowScan

            schema = self.metadata.schema()
            scan = ArrowScan(self.metadata, self.io, schema.select(*names) if names else schema, AlwaysTrue())
            yield from scan.to_record_batches([self.task] if self.task else [])


@dataclass(frozen=True)
class _FolderIO:
    """Opens a table's files for PyIceberg like any other input, in the folder where the table lies today."""

    written_to: str
    root: str

    def new_input(self, location: str) -> Any:
        from pyiceberg.io.pyarrow import PyArrowFile

        path = storage.absolute(location)
        if path.startswith(f"{self.written_to}/"):
            path = self.root + path.removeprefix(self.written_to)
        filesystem, inner = storage.locate(path)
        return PyArrowFile(path, inner, filesystem)


def is_iceberg(table: Table) -> bool:
    if not table.is_in_files:
        return table.path.startswith(CATALOG) and table.path != SPARK_CATALOG
    if storage.is_file(path := table.path):
        return METADATA_FILE.fullmatch(path) is not None
    return storage.exists(f"{path}/metadata") and table_formats.format_at(path) == table_formats.ICEBERG


def data_files(table: Table) -> dict[InputFile, int]:
    """Those of the current snapshot, each with its size."""

    def file(path: str, task: Any) -> InputFile:
        return InputFile(path).having(scan=IcebergFile(table.shown, metadata, io, task))

    with _errors_as_messages(table.shown):
        from pyiceberg.table import DataScan

        metadata, io = _opened(table)
        tasks = sorted(DataScan(metadata, io).plan_files(), key=lambda task: task.file.file_path)
    sizes = {file(task.file.file_path, task): task.file.file_size_in_bytes for task in tasks}
    return sizes or {file(table.shown, None): 0}


def last_change(table: Table) -> datetime:
    """When the rows last changed. Compacting changes none, but the history before it may have expired."""
    with _errors_as_messages(table.shown):
        metadata, _ = _opened(table)
    compacted = {
        each.snapshot_id for each in metadata.snapshots if each.summary and each.summary.operation.value == "replace"
    }
    history = metadata.snapshot_log
    changes = [*history[:1], *(entry for entry in history if entry.snapshot_id not in compacted)]
    return datetime.fromtimestamp(max((entry.timestamp_ms for entry in changes), default=0) / 1000, UTC)


def _opened(table: Table) -> tuple[Any, Any]:
    """The table's metadata, and what opens its files."""
    from pyiceberg.catalog import load_catalog
    from pyiceberg.table.metadata import TableMetadataUtil

    if not table.is_in_files:
        catalog = load_catalog(table.path.removeprefix(CATALOG), init_catalog_tables="false")
        found = catalog.load_table(table.table or "")
        return found.metadata, found.io
    file = table.path if storage.is_file(table.path) else _current_metadata(table.path)
    text = gzip.decompress(storage.read(file)) if file.endswith(".gz.metadata.json") else storage.read(file)
    metadata = TableMetadataUtil.parse_raw(text.decode())
    written_to = storage.absolute(metadata.location)
    root, _, folder = storage.parent(file).rpartition("/")
    return metadata, _FolderIO(written_to, root if folder == "metadata" else written_to)


def _current_metadata(root: str) -> str:
    """Only a catalog knows for certain. Without one, the highest version counts, unless the hint names a file."""
    folder = f"{root}/metadata"
    found = filter(None, map(METADATA_FILE.fullmatch, storage.names_in(folder)))
    versions = {each[0]: int(each[1] or -1) for each in found if not storage.is_hidden(each[0])}
    if storage.is_file(hint := f"{folder}/version-hint.text"):  # a number in it may lag behind, by design
        named = storage.read(hint).decode().strip().removesuffix(".metadata.json") + ".metadata.json"
        if named in versions:
            return f"{folder}/{named}"
    # Two last versions are left by a commit that failed, and two first ones by a table that was dropped and made anew.
    for number in (0, max(versions.values())):
        if len(names := [name for name, version in versions.items() if version == number]) > 1:
            raise InputError(
                f"The Iceberg table {root} does not show which version is current, as it has both {names[0]} and "
                f"{names[1]}. Read it through its catalog, or give the current metadata file as the path."
            )
    return f"{folder}/{names[0]}"


@contextmanager
def _errors_as_messages(shown: str) -> Iterator[None]:
    try:
        yield
    except GroupcheckError:
        raise
    except Exception as error:  # PyIceberg's errors, and those of each catalog's client, have no common base
        if isinstance(error, ModuleNotFoundError) and f"{error.name}".startswith("pyiceberg"):
            raise InputError(f"{shown} is an Iceberg table. To read it: pip install 'groupcheck[iceberg]'") from None
        reason = masked("", " ".join(str(error).split()))
        raise InputError(f"Cannot read the Iceberg table {shown}: {type(error).__name__}: {reason:.400}") from None
