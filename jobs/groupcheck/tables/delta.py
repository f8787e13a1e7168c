"""Delta tables. delta-rs reads the log, and the tasks read the files that it lists."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from groupcheck.errors import InputError
from groupcheck.store import storage, uris
from groupcheck.tables import parquet_files
from groupcheck.tables.input_files import InputFile
from groupcheck.tables.partitions import PartitionValues

if TYPE_CHECKING:
    from deltalake import DeltaTable

_PHYSICAL_NAME, _FIELD_ID = "delta.columnMapping.physicalName", "delta.columnMapping.id"
DeltaType = dict[str, Any] | str  # as in the log's schema


@dataclass(frozen=True)
class DeltaFile:
    """A file that has deleted rows, or whose columns have other names or narrower types than its table's."""

    path: str
    columns: DeltaType
    types: pa.Schema  # without the partition columns
    by_id: bool
    kept: bytes | None  # a bit for each row, packed

    def schema(self) -> pa.Schema:
        return self.types

    def batches(self, names: Sequence[str] | None, part: int, parts: int) -> Iterator[pa.RecordBatch]:
        wanted = [field for field in self.types if names is None or field.name in names]
        with parquet_files.opened(self.path) as file:
            stored = self._stored(file.schema_arrow, self.columns)
            read = [stored[field.name][0].name for field in wanted if field.name in stored]
            groups = parquet_files.share_of(file, part, parts)
            start = sum(file.metadata.row_group(number).num_rows for number in range(groups.start))
            kept = np.ones(file.metadata.num_rows, bool)
            if self.kept is not None:
                bits = np.unpackbits(np.frombuffer(self.kept, np.uint8))[: len(kept)]
                kept[: len(bits)] = bits
            for batch in parquet_files.batches_of(file, groups, parquet_files.MOST_ROWS, read):
                columns = [
                    self._as_in_the_table(batch[found[0].name], found[1], field.type)
                    if (found := stored.get(field.name))
                    else pa.nulls(len(batch), field.type)
                    for field in wanted
                ]
                rows = pa.record_batch(columns, names=[field.name for field in wanted]) if wanted else batch
                yield rows.filter(kept[start : (start := start + len(batch))])

    def _stored(self, fields: Any, described: Any) -> dict[str, tuple[pa.Field, DeltaType]]:
        """The file's field for each of a struct's fields that it holds, by the table's name for that."""
        held = {
            int((field.metadata or {}).get(b"PARQUET:field_id", -1)) if self.by_id else field.name: field
            for field in fields
        }
        return {
            each["name"]: (held[key], each["type"])
            for each in described["fields"]
            if (key := each["metadata"].get(_FIELD_ID if self.by_id else _PHYSICAL_NAME, each["name"])) in held
        }

    def _as_in_the_table(self, values: pa.Array, described: Any, kind: pa.DataType) -> pa.Array:
        if pa.types.is_struct(kind):
            stored, inner = (
                self._stored(values.type, described),
                dict(zip(values.type.names, values.flatten(), strict=True)),
            )
            children = [
                self._as_in_the_table(inner[found[0].name], found[1], field.type)
                if (found := stored.get(field.name))
                else pa.nulls(len(values), field.type)
                for field in kind
            ]
            return pa.StructArray.from_arrays(children, kind.names, mask=values.is_null())
        if pa.types.is_list(kind) or pa.types.is_map(kind):
            offsets, mask = pa.array(values.offsets.to_numpy()), values.is_null()
            if pa.types.is_list(kind):
                items = self._as_in_the_table(values.values, described["elementType"], kind.value_type)
                return pa.ListArray.from_arrays(offsets, items, mask=mask)
            keys = self._as_in_the_table(values.keys, described["keyType"], kind.key_type)
            items = self._as_in_the_table(values.items, described["valueType"], kind.item_type)
            return pa.MapArray.from_arrays(offsets, keys, items, mask=mask)
        return values.cast(kind, safe=not pa.types.is_timestamp(kind))


def delta_table(root: str) -> "DeltaTable":
    from deltalake import DeltaTable  # imported late, as few inputs need it

    # Arrow accepts an http:// endpoint from the environment as it is, but delta-rs needs allow_http.
    plain_http = (uris.s3_endpoint() or "").startswith("http://")
    return DeltaTable(root, storage_options={"allow_http": "true"} if plain_http else None)


def delta_files(root: str) -> dict[str, PartitionValues]:
    """The files of the current version, each with its partition values."""
    try:
        table = delta_table(root)
        features, partition_columns = table.protocol().reader_features or (), table.metadata().partition_columns
        mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none")
        kept = dict(_rows_kept(table)) if "deletionVectors" in features else {}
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
    if unknown := kept.keys() - set(paths):  # its rows would come back
        raise InputError(f"The Delta table {root} has deleted rows in {min(unknown)}, which its log does not list.")
    are_all_changed = mapping != "none" or any(feature.startswith("typeWidening") for feature in features)
    files = [
        InputFile(path).having(scan=DeltaFile(path, columns, types, mapping == "id", kept.get(path)))
        if are_all_changed or path in kept
        else path
        for path in paths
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


def _rows_kept(table: "DeltaTable") -> Iterator[tuple[str, bytes]]:
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for uri, bits in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
            # Rows past the vector's end are kept, so ones pad it.
            yield storage.absolute(unquote(uri)), (~np.packbits(~bits.values.to_numpy(zero_copy_only=False))).tobytes()
