"""An input table before Spark starts: its files, their format, and which of its columns the config means."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from groupcheck import storage
from groupcheck.config import column_key
from groupcheck.errors import InputError, suggest

Format = Literal["Parquet", "JSON lines", "CSV"]
_SUFFIXES: dict[str, Format] = {
    "parquet": "Parquet",
    "json": "JSON lines",
    "jsonl": "JSON lines",
    "ndjson": "JSON lines",
    "csv": "CSV",
    "tsv": "CSV",
}


class Wanted(NamedTuple):
    """A column to read."""

    alias: str
    name: str | None  # in the input; None reads as null
    key: str  # of the config, for messages
    is_list: bool = False
    optional: bool = False

    def among(self, names: Sequence[str], path: str) -> str | None:
        """The input's own spelling of the name."""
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
    found = [other for other in names if other == name]
    found = found or [other for other in names if column_key(other) == column_key(name)]
    if len(found) > 1:
        raise InputError(f'{path} has {len(found)} columns called "{name}": {", ".join(found)}. Rename all but one.')
    return found[0] if found else None


@dataclass(frozen=True)
class Source:
    path: str
    files: list[str]
    format: Format
    escape: str | None = None  # of a quote in CSV, where it is not doubled

    @classmethod
    def find(cls, path: str, key: str, escape: str | None = None) -> "Source":
        files = storage.data_files(path)
        if not files and re.search(r"[\\\x00-\x1f]", path):
            raise InputError(f"There is no file at {path!r}. Write {key}.path with /, not with a backslash.")
        if not files:
            raise InputError(
                f"There is no file at {path}. Mend {key}.path; a relative one starts at the config's folder."
            )
        named = {found: file for file in files if (found := _format_by_name(file))}
        if len(named) > 1:
            raise InputError(
                f"{path} mixes {' and '.join(f'{found} ({file})' for found, file in named.items())}. "
                f"Narrow {key}.path with a glob, such as *.csv."
            )
        found = next(iter(named)) if named else _format_by_content(files)
        if found == "JSON lines" and _first_bytes(files[0]).startswith(b"["):
            raise InputError(f"{files[0]} is a JSON array. Write one object a line: jq -c '.[]' does that.")
        return cls(path, files, found, escape)


def _format_by_name(file: str) -> Format | None:
    return _SUFFIXES.get(re.sub(r"\.(gz|bz2)$", "", file.lower()).rpartition(".")[2])


def _format_by_content(files: list[str]) -> Format:
    """For names like Hadoop's part-00000.gz."""
    start = next(filter(None, map(_first_bytes, files)), b"")
    if start.startswith(b"PK\x03\x04"):
        raise InputError(f"{files[0]} is a workbook or a zip archive. Give Parquet, JSON lines or CSV.")
    return "Parquet" if start.startswith(b"PAR1") else "JSON lines" if start.startswith(b"{") else "CSV"


def _first_bytes(file: str) -> bytes:
    try:
        with storage.open_stream(file) as stream:
            return stream.read(256).lstrip(b"\xef\xbb\xbf \t\r\n")
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error}") from None
