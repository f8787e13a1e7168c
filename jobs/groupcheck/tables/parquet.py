"""Reading Parquet, whichever program wrote it.

Spark needs a column to have one type in all files, fails on a logical type that it does not support even in an unused
column, and drops a timestamp's zone. So Arrow reads each file with that file's schema, and reads only the wanted
columns.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.tables.arrow_text import joined_bytes
from groupcheck.tables.cells import NO_EXPONENT, text_of
from groupcheck.tables.identifiers import id_text
from groupcheck.tables.input_files import described
from groupcheck.tables.parquet_files import BATCH_ROWS, MOST_ROWS, batches_of, opened, share_of
from groupcheck.tables.raw_batches import RawColumns, Rows, field_of, raw_type
from groupcheck.tables.wanted_columns import WantedColumn, match_column

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)


def schema_of(file: str) -> pa.Schema:
    if scan := described(file).scan:
        return scan.schema()
    with opened(file) as parquet:
        return parquet.schema_arrow


def is_list(kind: pa.DataType) -> bool:
    kind = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
    return isinstance(kind, _LISTS) and not pa.types.is_map(kind)


def decoded(array: pa.Array) -> pa.Array:
    """The values themselves, without a dictionary or an extension type other than UUID."""
    if isinstance(array, pa.DictionaryArray):
        array = array.dictionary_decode()
    return array.storage if isinstance(array, pa.ExtensionArray) and array.type != pa.uuid() else array


def column_paths(kind: pa.DataType) -> dict[str, list[str]]:
    """Map each column's dotted name to the field names that lead to it, through structs and lists of structs."""
    if is_list(kind) and isinstance(kind, _LISTS):
        return column_paths(kind.value_type)
    fields = list(kind) if pa.types.is_struct(kind) else []
    paths = {field.name: [field.name] for field in fields}
    for field in fields:
        for name, parts in column_paths(field.type).items():
            paths.setdefault(f"{field.name}.{name}", [field.name, *parts])
    return paths


def read_rows(file: str, columns: RawColumns, part: int, parts: int, all_columns: bool) -> Iterator[Rows]:
    """Read one of `parts` shares of the rows."""

    def names_in(schema: pa.Schema) -> list[str] | None:
        needed = dict.fromkeys(path[0] for path in _wanted_paths(schema, columns) if path)
        return None if all_columns else list(needed)

    if scan := described(file).scan:  # whose types may differ from batch to batch
        batches = scan.batches(names_in(scan.schema()), part, parts)
        yield from (Rows(pick(batch, columns), batch) for batch in batches if len(batch))
        return
    # Unless it is read in small steps, a whole row group would be held, with however many columns.
    with opened(file, **({"buffer_size": 2**16, "pre_buffer": False} if all_columns else {})) as parquet:
        paths, most_rows = _wanted_paths(parquet.schema_arrow, columns), 3 * BATCH_ROWS if all_columns else MOST_ROWS
        for batch in batches_of(parquet, share_of(parquet, part, parts), most_rows, names_in(parquet.schema_arrow)):
            yield Rows(_picked(batch, paths, columns), batch)


def pick(batch: pa.RecordBatch, columns: RawColumns) -> pa.RecordBatch:
    """Convert the wanted columns of an Arrow batch to a raw batch."""
    return _picked(batch, _wanted_paths(batch.schema, columns), columns)


def _wanted_paths(schema: pa.Schema, columns: RawColumns) -> list[list[str] | None]:
    paths = column_paths(pa.struct(schema))
    columns.list_names(paths)

    def path_of(name: str) -> list[str] | None:
        found = match_column(name, schema.names, columns.origin) or match_column(name, list(paths), columns.origin)
        return None if found is None else paths[found]

    return [None if want.name is None else path_of(want.name) for want in columns.wanted]


def _picked(batch: pa.RecordBatch, paths: list[list[str] | None], columns: RawColumns) -> pa.RecordBatch:
    found = [
        path and _raw(batch[path[0]], path[1:], want, columns) for want, path in zip(columns.wanted, paths, strict=True)
    ]
    return columns.batch(found, len(batch))


def _raw(array: pa.Array, path: list[str], want: WantedColumn, columns: RawColumns) -> pa.Array:
    if want.role == "documents":
        return columns.of_cells(array.to_pylist(), want)
    found = _leaves(array, path, want, columns)
    return found if found.type in (pa.string(), raw_type(want)) else columns.of_cells(found.to_pylist(), want)


def _leaves(
    array: pa.Array, path: list[str], want: WantedColumn, columns: RawColumns, listed: bool = False
) -> pa.Array:
    """Return the values at the end of `path` as text, keeping any lists that enclose them."""
    array = decoded(array)
    if is_list(array.type):
        lengths = pc.list_value_length(array).fill_null(0).to_numpy()
        items = _leaves(array.flatten(), path, want, columns, listed=True)
        offsets = np.cumulative_sum(lengths, dtype=np.int32, include_initial=True)
        return pa.ListArray.from_arrays(offsets, items, mask=array.is_null())
    if path:
        return _leaves(array.flatten()[array.type.get_field_index(path[0])], path[1:], want, columns, listed)
    if pa.types.is_nested(array.type):
        raise columns.holds_objects(want, array.type[0].name if pa.types.is_struct(array.type) else None)
    if listed and field_of(want).type == "vector" and pa.types.is_floating(array.type):
        return array.cast(pa.float64())  # converting vectors to text would be slow
    return _as_text(array, want)


def _as_text(array: pa.Array, want: WantedColumn) -> pa.Array:
    """Convert a column to the same text that `cells.text_of` gives for each of its values."""
    kind, is_number = array.type, field_of(want).type == "number"
    if pa.types.is_floating(kind) and not is_number:
        numbers = array.to_numpy(zero_copy_only=False)  # unlike to_pylist, this keeps a float32 a float32
        return pa.array(
            [id_text(number, want.key) if want.role else text_of(number) for number in numbers], pa.string()
        )
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        local = pc.local_timestamp(array) if pa.types.is_timestamp(kind) else array
        return pc.replace_substring_regex(local.cast(pa.string()), r"\.0*$|(\.\d*[1-9])0*$", r"\1")
    if pa.types.is_decimal(kind) or "binary" in str(kind) or kind == pa.uuid():
        text = pa.array(map(text_of, array.to_pylist()), pa.string())
    else:
        text = array.cast(pa.string())
        text.validate(full=True)
    if is_number and (pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
        return pc.if_else(_is_plain_fraction(array, text), pc.binary_join_element_wise(text, NO_EXPONENT, ""), text)
    return text


def _is_plain_fraction(numbers: pa.Array, text: pa.Array) -> pa.Array:
    """Say which numbers are written with a point and no exponent. A search of the text is many times as slow."""
    if numbers.type == pa.float64() and b"e" not in joined_bytes(text):
        return pc.and_(pc.is_finite(numbers), pc.not_equal(numbers, pc.trunc(numbers)))
    return pc.and_not(pc.match_substring(text, "."), pc.match_substring(text, "e"))
