"""Finding an input table: the files that its path names, and their format. No rows are parsed here."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from groupcheck.config import column_key
from groupcheck.config.tables import SPARK_CATALOG, Table
from groupcheck.errors import InputError
from groupcheck.store import storage
from groupcheck.tables import databases, iceberg, table_formats, workbooks
from groupcheck.tables.input_files import InputFile, described, name_of_content, open_text
from groupcheck.tables.partitions import PartitionValues, values_in_path
from groupcheck.tables.wanted_columns import WantedColumn

Format = Literal["Parquet", "JSON lines", "CSV"]  # a workbook is read as CSV, and any typed rows as Parquet
_SUFFIXES: dict[str, Format] = {
    "parquet": "Parquet",
    "json": "JSON lines",
    "jsonl": "JSON lines",
    "ndjson": "JSON lines",
    "csv": "CSV",
    "tsv": "CSV",
}
_HOLD_SEVERAL = (".zip", *workbooks.SUFFIXES)


@dataclass(frozen=True)
class TableFiles:
    """The files of one input table, as they were when `find` listed them."""

    path: str
    files: list[str]
    format: Format
    escape: str | None  # the character that escapes a quote in CSV, if quotes are not doubled
    stamps: list[tuple[int, ...]]  # each file's size and time, to detect changes
    logged: dict[str, PartitionValues]  # the files that a log lists, with its values
    is_snapshot: bool = False  # whether a database or Iceberg keeps it from changing while it is read
    constants: PartitionValues = field(default_factory=dict)  # for columns that the files lack
    own_names: Mapping[str, str | None] = field(default_factory=dict)  # of the columns, by their keys in the config

    @classmethod
    def find(cls, table: Table | str, key: str) -> "TableFiles":
        """`table` may be only a path. `key` is its place in the config."""
        table = Table(path=table) if isinstance(table, str) else table
        path = table.path
        if path == SPARK_CATALOG:
            raise InputError(
                f"Only a step on Spark can read {table.shown}. Give --master or use spark-submit. "
                "For init and export, give the folder that holds the table's files."
            )
        if iceberg.is_iceberg(table):
            return cls._of_snapshot(table, iceberg.data_files(table))
        if not table.is_in_files:
            return cls._of_database(table, None)
        if (
            storage.is_file(path)
            and path.lower().rpartition(".")[2] not in _SUFFIXES
            and (kind := databases.kind_of_file(path))
        ):
            return cls._of_database(table, kind)
        return cls._of_files(table, key)

    @classmethod
    def _of_snapshot(cls, table: Table, sizes: dict[InputFile, int]) -> "TableFiles":
        return cls(table.shown, list(sizes), "Parquet", None, [(size,) for size in sizes.values()], {}, True)

    @classmethod
    def _of_database(cls, table: Table, kind: str | None) -> "TableFiles":
        scan = databases.DatabaseScan.of(table, kind)
        return cls._of_snapshot(table, {InputFile(table.shown).having(scan=scan): scan.size})

    @classmethod
    def _of_files(cls, table: Table, key: str) -> "TableFiles":
        files = _data_files(path := table.path)
        if not files and re.search(r"[\\\x00-\x1f]", path):
            raise InputError(f"There is no file at {path!r}. Write {key}.path with /, not with a backslash.")
        if not files:
            raise InputError(
                f"There is no file at {path}. Fix {key}.path; a relative one starts at the config's folder."
            )
        if copying := [file for file in files if file.endswith("._COPYING_")]:
            raise InputError(f"{copying[0]} is still being copied. Wait for that to end or, if it failed, delete it.")
        files, logged = table_formats.current_files(path, files)
        stamps = storage.stamps(files)
        files = [described(file).having(encoding=table.encoding, member=table.table) for file in files]
        if table.query or (table.table and not all(file.lower().endswith(_HOLD_SEVERAL) for file in files)):
            raise InputError(f"{path} is no database, workbook or zip archive. Remove {key}.table and {key}.query.")
        files = [_with_its_sheet(described(file)) for file in files]
        named = {found: file for file in files if (found := _format_by_name(file))}
        if len(named) > 1:
            raise InputError(
                f"{path} mixes {' and '.join(f'{found} ({file})' for found, file in named.items())}. "
                f"Narrow {key}.path with a glob, such as *.csv."
            )
        found = next(iter(named)) if named else _format_by_content(files)
        if found == "JSON lines" and _first_bytes(files[0]).startswith(b"["):
            raise InputError(f"{files[0]} is a JSON array. Write one object per line: jq -c '.[]' does that.")
        if found == "Parquet" and (packed := [file for file in files if file.lower().endswith((".zip", ".xz"))]):
            raise InputError(f"{packed[0]} holds Parquet, which is compressed already. Unpack it.")
        return cls(path, files, found, table.escape, stamps, logged)

    def as_named_here(self, wanted: Sequence[WantedColumn]) -> list[WantedColumn]:
        return [want._replace(name=self.own_names.get(column_key(want.name or ""), want.name)) for want in wanted]

    def partition_values(self, file: str) -> PartitionValues:
        above = values_in_path(f"{self.path}/") if described(file).scan and not self.is_snapshot else {}
        return above | self._values(file, file)

    def _values(self, file: str, folders: str) -> PartitionValues:
        # Where a table has a scan, the names of its folders need not be those of its columns.
        in_path = {} if described(file).scan else values_in_path(folders)
        return in_path | self.logged.get(file, {}) | self.constants

    def partition_columns(self) -> list[str]:
        """List the table's partition columns.

        A key=value folder above the table's path is not listed, though a config may still name it as a column.
        """
        start = "" if self.is_snapshot else storage.fixed_part(self.path)
        found = (self._values(file, file.removeprefix(start)) for file in self.files)
        return list(dict.fromkeys(name for values in found for name in values))

    def check_unchanged(self) -> None:
        """Raise if the files have changed since they were found. Call this after reading them.

        A table with a log may gain files, since a new version leaves the files of the version that was read intact.
        """
        if self.is_snapshot:
            return
        try:
            same = storage.stamps(self.files) == self.stamps
        except FileNotFoundError:
            same = False
        if not (same and (self.logged or self._files_now() == self.files)):
            raise InputError(f"{self.path} changed while it was being read. Run again when nothing is writing it.")

    def _files_now(self) -> list[str]:
        files = _data_files(self.path)
        return files if files in (self.files, []) else table_formats.current_files(self.path, files)[0]


def _data_files(path: str) -> list[str]:
    """Excel keeps a file such as ~$people.xlsx beside a workbook that is open."""
    return [file for file in storage.data_files(path) if "/~$" not in file]


def _with_its_sheet(file: InputFile) -> InputFile:
    if not file.lower().endswith(workbooks.SUFFIXES):
        return file
    return file.having(text=workbooks.sheet_as_csv(file, file.member), encoding=None)


def _format_by_name(file: str) -> Format | None:
    return (
        "CSV" if described(file).text is not None else _SUFFIXES.get(name_of_content(file).lower().rpartition(".")[2])
    )


def _format_by_content(files: list[str]) -> Format:
    """Detect the format from the first bytes, for files whose names do not show it, such as Hadoop's part-00000.gz."""
    start = next(filter(None, map(_first_bytes, files)), b"")
    if start.startswith((b"Obj\x01", b"ORC\n", b"ORC\x11")):
        raise InputError(f"{files[0]} is Avro or ORC. Give Parquet, JSON lines or CSV.")
    if start.startswith(b"PK\x03\x04"):
        raise InputError(f"{files[0]} is a workbook or a zip archive. Give the file itself, ending in .xlsx or .zip.")
    return "Parquet" if start.startswith(b"PAR1") else "JSON lines" if start.startswith(b"{") else "CSV"


def _first_bytes(file: str) -> bytes:
    with open_text(file) as stream:
        return stream.read(256).lstrip(b"\xef\xbb\xbf \t\r\n")
