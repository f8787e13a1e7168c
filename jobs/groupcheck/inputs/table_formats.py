"""Table formats in which a log lists the current files: Delta is read, and Iceberg, Hudi and Paimon are refused.

Reading such a table as a plain folder would bring deleted rows back.
"""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa

from groupcheck.errors import InputError
from groupcheck.inputs.partitions import PartitionValues
from groupcheck.store import storage, uris

if TYPE_CHECKING:
    from deltalake import DeltaTable

_FOLDERS_AT_ONCE = 16  # on a remote store, each takes several round trips
_EXPORT = "Export its current version as plain Parquet, and give that."


def current_files(path: str, files: list[str]) -> tuple[list[str], dict[str, PartitionValues]]:
    """Drop the files that are not in the current version of their Delta table.

    Return the remaining files, and the partition values that the log gives for them.
    """
    if files == [path]:  # one file, named in full
        return files, {}
    logged: dict[str, PartitionValues] = {}
    for root, kind in _tables_holding(files, storage.fixed_part(path)).items():
        if kind != "Delta":
            raise InputError(f"{root} is a table in the {kind} format, which groupcheck cannot read. {_EXPORT}")
        current, found = _delta_files(root), set(files)
        if lost := [file for file in current if file.startswith(f"{path}/") and file not in found]:
            raise InputError(f"The Delta table {root} lacks {lost[0]}, which its log lists. Restore that file.")
        files = [file for file in files if not file.startswith(f"{root}/") or file in current]
        logged |= {file: values for file, values in current.items() if file in found}
    if not files:
        raise InputError(f"No file at {path} is in the current version of its Delta table. Check the path.")
    return files, logged


def delta_schema(path: str, file: str) -> pa.Schema:
    """The columns of the Delta table that holds this file of `path`. Its files lack the partition columns."""
    root = next(iter(_tables_holding([file], storage.fixed_part(path))))
    return pa.schema(_delta_table(root).schema().to_arrow())


def _tables_holding(files: list[str], start: str) -> dict[str, str]:
    """Map the root folder of each table that holds any of `files` to its format.

    A root may lie above `start`, the folder in which the files were found.
    """

    def format_at(folder: str) -> str | None:
        try:
            return _format_at(folder)
        except (OSError, InputError):
            if f"{folder}/".startswith(f"{start}/"):
                raise
            return None  # the user may have no permission to read a folder above the given path

    folders = sorted({folder for file in files if _is_columnar(file) for folder in _folders_above(file)})
    with ThreadPoolExecutor(_FOLDERS_AT_ONCE) as pool:
        return {folder: kind for folder, kind in zip(folders, pool.map(format_at, folders), strict=True) if kind}


def _is_columnar(file: str) -> bool:
    return file.endswith((".parquet", ".orc", ".avro")) or ".log." in file


def _folders_above(file: str) -> Iterator[str]:
    folder = storage.parent(file)
    while folder.partition("://")[2] if not storage.is_local(file) else folder.strip("/"):
        yield folder
        folder = storage.parent(folder)


def _format_at(folder: str) -> str | None:
    for marker, kind in (("_delta_log", "Delta"), (".hoodie", "Hudi"), ("schema/schema-0", "Paimon")):
        if storage.exists(f"{folder}/{marker}"):
            return kind
    names = [] if storage.is_file(f"{folder}/metadata") else storage.names_in(f"{folder}/metadata")
    return "Iceberg" if any(re.search(r"\.metadata\.json(\.gz)?$", name) for name in names) else None


def _delta_table(root: str) -> "DeltaTable":
    from deltalake import DeltaTable  # imported late, as few inputs need it

    # Arrow accepts an http:// endpoint from the environment as it is, but delta-rs needs allow_http.
    plain_http = (uris.s3_endpoint() or "").startswith("http://")
    return DeltaTable(root, storage_options={"allow_http": "true"} if plain_http else None)


def _delta_files(root: str) -> dict[str, PartitionValues]:
    try:
        table = _delta_table(root)
        renames = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
        may_hide_rows = "deletionVectors" in (table.protocol().reader_features or ())
        hides_rows = may_hide_rows and any(batch.num_rows for batch in table.deletion_vectors())
        added = pa.table(table.get_add_actions())
    except Exception as error:  # delta-rs raises plain Exceptions too
        raise InputError(f"Cannot read the Delta table {root}: {' '.join(str(error).split()):.300} {_EXPORT}") from None
    if renames or hides_rows:
        feature = "column mapping" if renames else "deletion vectors"
        raise InputError(f"{root} is a Delta table with {feature}, which groupcheck cannot read. {_EXPORT}")
    files = [storage.absolute(unquote(own), root) for own in added["path"].to_pylist()]
    if outside := [file for file in files if not file.startswith(f"{root}/")]:
        raise InputError(f"The Delta table {root} keeps files elsewhere, such as {outside[0]}. {_EXPORT}")
    if "partition" not in added.column_names:
        return {file: {} for file in files}
    as_text = pa.struct({field.name: pa.string() for field in added["partition"].type})
    return dict(zip(files, (own or {} for own in added["partition"].cast(as_text).to_pylist()), strict=True))
