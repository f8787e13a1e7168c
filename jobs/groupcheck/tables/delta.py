"""Delta tables. delta-rs reads the log, and the tasks read the files that it lists."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from groupcheck.errors import InputError
from groupcheck.store import storage, uris
from groupcheck.tables import parquet_files
from groupcheck.tables.deletion_vectors import DeletionVector
from groupcheck.tables.input_files import InputFile
from groupcheck.tables.partitions import PartitionValues

if TYPE_CHECKING:
    from deltalake import DeltaTable

_PHYSICAL_NAME, _FIELD_ID = "delta.columnMapping.physicalName", "delta.columnMapping.id"
# With these, a file's rows are not simply the table's. Tracking rows adds hidden columns.
_CHANGING_FEATURES = ("deletionVectors", "typeWidening", "rowTracking")
LoggedType = dict[str, Any] | str  # as in the log's schema


@dataclass(frozen=True)
class DeltaFile:
    """A file that may have deleted rows, and other columns, names or types than its table."""

    path: str
    version: int  # of the table
    logged_type: LoggedType  # of a row
    types: pa.Schema  # without the partition columns
    by_id: bool
    deleted: DeletionVector | None

    def schema(self) -> pa.Schema:
        return self.types

    def batches(self, names: Sequence[str] | None, part: int, parts: int) -> Iterator[pa.RecordBatch]:
        wanted = pa.struct(field for field in self.types if names is None or field.name in names)
        with parquet_files.opened(self.path) as file:
            stored = self._stored(file.schema_arrow, self.logged_type)
            read = [stored[name][0] for name in wanted.names if name in stored]
            groups = parquet_files.share_of(file, part, parts)
            start = sum(file.metadata.row_group(number).num_rows for number in range(groups.start))
            is_kept = np.ones(file.metadata.num_rows, bool)
            if self.deleted:
                is_kept[self.deleted.row_numbers()] = False
            for batch in parquet_files.batches_of(file, groups, parquet_files.MOST_ROWS, read):
                rows = self._as_in_the_table(batch.to_struct_array(), self.logged_type, wanted)
                kept = is_kept[start : (start := start + len(batch))]
                yield pa.RecordBatch.from_struct_array(rows.filter(kept) if self.deleted else rows)

    def _stored(self, fields: Any, logged: Any) -> dict[str, tuple[str, LoggedType]]:
        """For each of a struct's fields that the file holds, by the table's name: the file's name, and its type."""
        held = {
            int((field.metadata or {}).get(b"PARQUET:field_id", -1)) if self.by_id else field.name: field.name
            for field in fields
        }
        return {
            each["name"]: (held[key], each["type"])
            for each in logged["fields"]
            if (key := each["metadata"].get(_FIELD_ID if self.by_id else _PHYSICAL_NAME, each["name"])) in held
        }

    def _as_in_the_table(self, values: pa.Array, logged: LoggedType, kind: pa.DataType) -> pa.Array:
        if isinstance(logged, str):  # a variant is a struct to Arrow
            return values if pa.types.is_struct(kind) else values.cast(kind, safe=not pa.types.is_timestamp(kind))
        is_null = values.is_null()
        if pa.types.is_struct(kind):
            stored = self._stored(values.type, logged)
            children = [
                self._as_in_the_table(values.field(found[0]), found[1], field.type)
                if (found := stored.get(field.name))
                else pa.nulls(len(values), field.type)
                for field in kind
            ]
            return pa.StructArray.from_arrays(children, kind.names, mask=is_null)
        offsets = pa.array(values.offsets.to_numpy())
        if pa.types.is_list(kind):
            items = self._as_in_the_table(values.values, logged["elementType"], kind.value_type)
            return pa.ListArray.from_arrays(offsets, items, mask=is_null)
        keys = self._as_in_the_table(values.keys, logged["keyType"], kind.key_type)
        items = self._as_in_the_table(values.items, logged["valueType"], kind.item_type)
        return pa.MapArray.from_arrays(offsets, keys, items, mask=is_null)


def delta_table(root: str) -> "DeltaTable":
    from deltalake import DeltaTable  # imported late, as few inputs need it

    # Arrow accepts an http:// endpoint from the environment as it is, but delta-rs needs allow_http.
    plain_http = (uris.s3_endpoint() or "").startswith("http://")
    return DeltaTable(root, storage_options={"allow_http": "true"} if plain_http else None)


def delta_files(root: str) -> dict[str, PartitionValues]:
    """The files of the current version, each with its partition values."""
    try:
        table = delta_table(root)
        features, partition_columns = table.protocol().writer_features or (), table.metadata().partition_columns
        mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none")
        added, columns = pa.table(table.get_add_actions()), json.loads(table.schema().to_json())
        types = pa.schema(
            field for field in pa.schema(table.schema().to_arrow()) if field.name not in partition_columns
        )
    except Exception as error:  # delta-rs raises plain Exceptions too
        raise InputError(f"Cannot read the Delta table {root}: {' '.join(str(error).split()):.300}") from None
    paths = [storage.absolute(unquote(file), root) for file in added["path"].to_pylist()]
    if outside := [path for path in paths if not path.startswith(f"{root}/")]:
        raise InputError(
            f"The Delta table {root} keeps files elsewhere, such as {outside[0]}. Make a deep clone, and give that."
        )
    files = paths
    if mapping != "none" or any(feature.startswith(_CHANGING_FEATURES) for feature in features):
        scan = partial(DeltaFile, version=table.version(), logged_type=columns, types=types, by_id=mapping == "id")
        vectors = (
            added["deletion_vector"].to_pylist() if "deletion_vector" in added.column_names else [None] * len(paths)
        )
        files = [
            InputFile(path).having(scan=scan(path, deleted=vector and DeletionVector(root, vector)))
            for path, vector in zip(paths, vectors, strict=True)
        ]
    if "partition" not in added.column_names:
        return {file: {} for file in files}
    names = {each["metadata"].get(_PHYSICAL_NAME): each["name"] for each in columns["fields"]}
    stored = [field.name for field in added["partition"].type]
    is_physical = set(stored) != set(partition_columns)
    values = added["partition"].cast(pa.struct(dict.fromkeys(stored, pa.string()))).to_pylist()
    return {
        file: {names[name] if is_physical else name: value for name, value in (of_file or {}).items()}
        for file, of_file in zip(files, values, strict=True)
    }
