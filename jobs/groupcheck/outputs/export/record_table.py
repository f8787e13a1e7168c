"""The user's record table on the local disk, with one set of columns however its files differ."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from groupcheck.config import column_key
from groupcheck.console import log
from groupcheck.outputs.export import json_values
from groupcheck.outputs.export.reading import GivenColumn, Records
from groupcheck.outputs.export.spool import Spool
from groupcheck.outputs.export.texts import as_text

CHUNK_BYTES = 32 * 2**20
_AS_READ = "as read"  # their key in the spool


@dataclass
class Column:
    name: str
    is_unnamed: bool
    is_json: bool = False  # then a text stands for a value as it was written, and only a Parquet file gets the type
    types_seen: dict[pa.DataType, None] = field(default_factory=dict)
    type: pa.DataType = field(default_factory=pa.string)

    def converted(self, values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        """The values in the column's type."""
        if values.type == self.type:
            return values
        if self.is_json:
            return json_values.typed(as_text(values), self.type)
        return as_text(values) if self.type == pa.string() else values.cast(self.type)


class RecordTable:
    """`add` all rows, then call `settle_types`, and then read `chunks`."""

    def __init__(self, spool: Spool) -> None:
        self.columns: list[Column] = []
        self.rows = self.bytes = 0
        self.spool = spool
        self._file, self._places = "", dict[tuple[str, int], int]()  # by the file's name for it, and its repeat

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def add(self, rows: Records) -> None:
        if rows.file != self._file:
            self._file, self._places = rows.file, {}
        arrays = {"": pa.nulls(len(rows.raw))}  # which keeps the number of rows if they are all {}
        repeats, names = Counter[str](), {given.name for given in rows.columns}
        for given in rows.columns:
            repeats[given.name] += 1
            if (key := (given.name, repeats[given.name])) not in self._places:
                self._places[key] = self._place_for(given, names)
            place, values = self._places[key], given.values.cast(_workable(given.values.type))
            self.columns[place].is_json |= given.json_type is not None
            self.columns[place].types_seen[values.type if given.json_type is None else given.json_type] = None
            arrays[str(place)] = values
        self.spool.add(_AS_READ, table := pa.table(arrays))
        self.rows, self.bytes = self.rows + len(table), self.bytes + table.nbytes

    def _place_for(self, given: GivenColumn, names_in_file: set[str]) -> int:
        """As in the run, a name means the same column in every file, whatever its letter case and spacing."""
        taken = set(self._places.values())
        free = [(place, column.name) for place, column in enumerate(self.columns) if place not in taken]
        found = [place for place, name in free if name == given.name] or [
            place for place, name in free if name not in names_in_file and column_key(name) == column_key(given.name)
        ]
        if not found:
            self.columns.append(Column(given.name, given.is_unnamed))
        return found[0] if found else len(self.columns) - 1

    def settle_types(self) -> None:
        """Give each column the one type that holds all its values, or else text."""
        for place, column in enumerate(self.columns):
            try:
                column.type = _common_type(column)
                widened = len(column.types_seen.keys() - {pa.null()}) > 1
                for table in self.spool.tables(_AS_READ) if widened else ():
                    if str(place) in table.column_names:
                        column.converted(table[str(place)])  # raises if a value would be rounded
            except (pa.ArrowException, OverflowError):
                column.type = pa.string()
                if not column.is_json:
                    log.warning(
                        f'warning: "{column.name}" has different types in different files or rows, so it becomes text'
                    )

    def chunks(self, json_as_text: bool) -> Iterator[tuple[int, pa.Table]]:
        """The rows in their order, about CHUNK_BYTES at a time, with the number of each chunk's first row."""
        start, held, size = 0, [], 0
        for table in self.spool.tables(_AS_READ):
            held.append(self._with_all_columns(table, json_as_text))
            if (size := size + held[-1].nbytes) >= CHUNK_BYTES:
                chunk, held, size = pa.concat_tables(held), [], 0
                yield start, chunk
                start += len(chunk)
        if held:
            yield start, pa.concat_tables(held)

    def _with_all_columns(self, table: pa.Table, json_as_text: bool) -> pa.Table:
        present, arrays = dict(zip(table.column_names, table.columns, strict=True)), {}
        for place, column in enumerate(self.columns):
            values = present[str(place)] if str(place) in present else pa.nulls(len(table), column.type)
            arrays[str(place)] = as_text(values) if column.is_json and json_as_text else column.converted(values)
        return pa.table(arrays)


def _workable(kind: pa.DataType) -> pa.DataType:
    """A layout whose rows Arrow can pick from several files. Parquet stores it just as it stores `kind`."""
    if pa.types.is_dictionary(kind):  # together, the files may have more categories than pandas's 8 bits can number
        return pa.dictionary(pa.int32(), _workable(kind.value_type), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct([inner.with_type(_workable(inner.type)) for inner in kind])
    if pa.types.is_map(kind):
        return pa.map_(*_workable(pa.struct([kind.key_field, kind.item_field])), kind.keys_sorted)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        items = kind.value_field.with_type(_workable(kind.value_type))
        return pa.list_(items) if pa.types.is_list(kind) else pa.large_list(items)
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)


def _common_type(column: Column) -> pa.DataType:
    kinds = [kind for kind in column.types_seen if kind != pa.null()] or [pa.string()]
    if len(kinds) == 1:
        return kinds[0]
    common = pa.unify_schemas([pa.schema({"": kind}) for kind in kinds], promote_options="permissive")[0].type
    if pa.types.is_floating(common) and any(map(pa.types.is_decimal, kinds)):
        raise pa.ArrowTypeError("Arrow would round the decimals without a word")
    return common
