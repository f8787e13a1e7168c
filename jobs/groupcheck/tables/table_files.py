"""Finding an input table: the files that its path names, and their format. No rows are parsed here.

`WantedColumn`, the description of a column to read, is defined here too. `required_columns` makes those from a config.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from groupcheck.config import FieldConfig, column_key
from groupcheck.errors import InputError, suggest
from groupcheck.store import storage
from groupcheck.tables import table_formats
from groupcheck.tables.csv_files import naming
from groupcheck.tables.partitions import PartitionValues, values_in_path

Format = Literal["Parquet", "JSON lines", "CSV"]
_SUFFIXES: dict[str, Format] = {
    "parquet": "Parquet",
    "json": "JSON lines",
    "jsonl": "JSON lines",
    "ndjson": "JSON lines",
    "csv": "CSV",
    "tsv": "CSV",
}


class WantedColumn(NamedTuple):
    """A column to read from an input table."""

    alias: str  # its name in the raw batches
    name: str | None  # its name in the input; None gives a column of nulls
    key: str  # the config key that names it, for messages
    is_list: bool = False
    optional: bool = False
    field: FieldConfig | None = None  # how its values will be parsed
    # An id names a record. A key, such as a label or a cluster, only says which records go together.
    # Documents are the JSON lists in OpenAIRE's export.
    role: Literal["id", "key", "documents"] | None = None
    markers: frozenset[str] = frozenset()  # the values, in lower case, that mean a record has no such key
    longitude_of: str | None = None  # the alias of the column of latitudes that this one completes

    def among(self, names: Sequence[str], path: str) -> str | None:
        """Return the one of `names` that means this column. If there is none, raise, unless the column is optional."""
        if self.name is None:
            return None
        found = match_column(self.name, names, path)
        if found is None and not self.optional:
            raise InputError(
                f'{path} has no column "{self.name}", which {self.key} names.{suggest(self.name, names)} '
                f"Its columns are {', '.join(map(repr, names[:40])) or 'none'}."
            )
        return found


def match_column(name: str, names: Sequence[str], path: str) -> str | None:
    """Find `name` among `names`: exactly if possible, or else ignoring case and spacing. Raise if several match."""
    found = [other for other in names if other == name]
    found = found or [other for other in names if column_key(other) == column_key(name)]
    if len(found) > 1:
        raise InputError(f'{path} has {len(found)} columns called "{name}": {", ".join(found)}. Rename all but one.')
    return found[0] if found else None


@dataclass(frozen=True)
class TableFiles:
    """The files of one input table, as they were when `find` listed them."""

    path: str
    files: list[str]
    format: Format
    escape: str | None  # the character that escapes a quote in CSV, if quotes are not doubled
    stamps: list[tuple[int, ...]]  # each file's size and time, to detect changes
    logged: dict[str, PartitionValues]  # the files that a log lists, with its values

    @classmethod
    def find(cls, path: str, key: str, escape: str | None = None) -> "TableFiles":
        files = storage.data_files(path)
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
        named = {found: file for file in files if (found := _format_by_name(file))}
        if len(named) > 1:
            raise InputError(
                f"{path} mixes {' and '.join(f'{found} ({file})' for found, file in named.items())}. "
                f"Narrow {key}.path with a glob, such as *.csv."
            )
        found = next(iter(named)) if named else _format_by_content(files)
        if found == "JSON lines" and _first_bytes(files[0]).startswith(b"["):
            raise InputError(f"{files[0]} is a JSON array. Write one object per line: jq -c '.[]' does that.")
        return cls(path, files, found, escape, stamps, logged)

    def partition_values(self, file: str) -> PartitionValues:
        return values_in_path(file) | self.logged.get(file, {})

    def partition_columns(self) -> list[str]:
        """List the table's partition columns.

        A key=value folder above the table's path is not listed, though a config may still name it as a column.
        """
        start = storage.fixed_part(self.path)
        found = (values_in_path(file.removeprefix(start)) | self.logged.get(file, {}) for file in self.files)
        return list(dict.fromkeys(name for values in found for name in values))

    def check_unchanged(self) -> None:
        """Raise if the files have changed since they were found. Call this after reading them.

        A table with a log may gain files, since a new version leaves the files of the version that was read intact.
        """
        try:
            same = storage.stamps(self.files) == self.stamps
        except FileNotFoundError:
            same = False
        if not (same and (self.logged or self._files_now() == self.files)):
            raise InputError(f"{self.path} changed while it was being read. Run again when nothing is writing it.")

    def _files_now(self) -> list[str]:
        files = storage.data_files(self.path)
        return files if files in (self.files, []) else table_formats.current_files(self.path, files)[0]


def _format_by_name(file: str) -> Format | None:
    return _SUFFIXES.get(re.sub(r"\.(gz|bz2)$", "", file.lower()).rpartition(".")[2])


def _format_by_content(files: list[str]) -> Format:
    """Detect the format from the first bytes, for files whose names do not show it, such as Hadoop's part-00000.gz."""
    start = next(filter(None, map(_first_bytes, files)), b"")
    if start.startswith((b"Obj\x01", b"ORC\n", b"ORC\x11")):
        raise InputError(f"{files[0]} is Avro or ORC. Give Parquet, JSON lines or CSV.")
    if start.startswith(b"PK\x03\x04"):
        raise InputError(f"{files[0]} is a workbook or a zip archive. Give Parquet, JSON lines or CSV.")
    return "Parquet" if start.startswith(b"PAR1") else "JSON lines" if start.startswith(b"{") else "CSV"


def _first_bytes(file: str) -> bytes:
    with naming(file), storage.open_stream(file) as stream:
        return stream.read(256).lstrip(b"\xef\xbb\xbf \t\r\n")
