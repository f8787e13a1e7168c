"""A table of records with all its columns, those of key=value folders too, beside the ones that the run read."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import pyarrow as pa

from groupcheck.config import Config, column_key
from groupcheck.config.tables import Table
from groupcheck.outputs.export.json_values import as_written
from groupcheck.outputs.export.record_places import SEVERAL
from groupcheck.tables.file_splits import pieces_of, whole_file
from groupcheck.tables.json_lines import read_as_written
from groupcheck.tables.json_types import type_of
from groupcheck.tables.openaire import documents
from groupcheck.tables.raw_batches import Findings, RawColumns, Rows
from groupcheck.tables.required_columns import COMPONENT_COLUMNS, find_source, wanted_columns
from groupcheck.tables.table_formats import delta_schema
from groupcheck.tables.wanted_columns import match_column


class GivenColumn(NamedTuple):
    name: str
    values: pa.Array
    json_type: pa.DataType | None = None  # for JSON, whose values may be kept as text
    is_unnamed: bool = False  # a CSV column, whose `name` is the one that a config would use


class Records(NamedTuple):
    file: str  # with its table's name, as two may be sheets of one file
    columns: list[GivenColumn]
    raw: pa.RecordBatch  # the configured columns


class RecordReader:
    def __init__(self, config: Config, key: str, table: Table, is_stacked: bool) -> None:
        """One of several tables `is_stacked` if it gets the config's names, and the column that names the table."""
        wanted = wanted_columns(config, labels_optional=True)
        self.table, self.name = table, key.removeprefix(SEVERAL)
        self.source = find_source(config, key, table, wanted)
        self.wanted = self.source.as_named_here(wanted[key.partition(".")[0]])
        self._is_stacked = is_stacked and key.startswith(SEVERAL)
        self._own_names = config.record_source.tables[self.name].columns if self._is_stacked else {}
        self._holds_components = key == "components"
        self._partition_columns = self.source.partition_columns()
        logged = next((file for file, values in self.source.logged.items() if values), None)
        self._delta_types = (
            {field.name: field.type for field in delta_schema(self.source.path, logged)} if logged else {}
        )

    def __iter__(self) -> Iterator[Records]:
        if self._holds_components:
            return self._components()
        return chain.from_iterable(map(self._file, self.source.files))

    def column_names(self) -> Iterator[str]:
        """The names, with repeats, from as little of the table as the caller needs."""
        has_header = not self._holds_components and self.source.format != "JSON lines"
        firsts = (next(self._file(file), None) for file in self.source.files)
        return (column.name for rows in (firsts if has_header else self) if rows for column in rows.columns)

    def _file(self, file: str) -> Iterator[Records]:
        folders = {
            name: value
            for name, value in self.source.partition_values(file).items()
            if name not in self.source.constants
        }
        configured = {column_key(want.name) for want in self.wanted if want.name}
        added = [name for name in folders if name in self._partition_columns or column_key(name) in configured]
        for rows in whole_file(self.source, file).read_all(self.wanted):
            columns = _columns_of(rows, is_json=self.source.format == "JSON lines")
            present = {column_key(column.name) for column in columns}
            columns += [
                GivenColumn(name, pa.repeat(self._typed(name, folders[name]), len(rows.raw)))
                for name in added
                if column_key(name) not in present
            ]
            if (names := [column.name for column in columns]) and self._delta_types.keys() >= set(names):
                columns = [columns[names.index(name)] for name in self._delta_types if name in names]
            yield Records(f"{self.name}: {file}", self._stacked(columns, len(rows.raw)), rows.raw)

    def _stacked(self, columns: list[GivenColumn], rows: int) -> list[GivenColumn]:
        if not self._is_stacked:
            return columns
        own = {
            name: match_column(own, [column.name for column in columns], self.source.path)
            for name, own in self._own_names.items()
            if own
        }
        renamed = []
        for column in columns:
            # A column that only has the name of one of the config's must not be mixed with that.
            other = f"{self.name}_{column.name}" if column_key(column.name) in self.source.own_names else column.name
            names = [name for name in own if own[name] == column.name]
            renamed += [column._replace(name=name, is_unnamed=False) for name in names] or [column._replace(name=other)]
        present = {column_key(column.name) for column in renamed}
        constants = {name: value for name, value in self.source.constants.items() if column_key(name) not in present}
        return [GivenColumn(name, pa.repeat(value, rows)) for name, value in constants.items()] + renamed

    def _typed(self, name: str, text: str | None) -> pa.Scalar:
        """A partition value. Only a Delta table says what type it has."""
        value = pa.scalar(text, pa.string())
        with suppress(pa.ArrowException):
            return value.cast(self._delta_types.get(name, pa.string()))
        return value

    def _components(self) -> Iterator[Records]:
        path = self.source.path
        columns = RawColumns(self.wanted, f"docs in {path}", {}, Findings())
        for piece in pieces_of(self.source):
            for lines in piece.read(COMPONENT_COLUMNS, Findings()):
                texts = lines["docs"].to_pylist()
                if objects := [record for text in texts for record in documents(text, "docs", path, read_as_written)]:
                    rows = Rows(columns.of_rows(objects), objects)
                    yield Records(columns.origin, _columns_of(rows, is_json=True), rows.raw)


def _columns_of(rows: Rows, is_json: bool) -> list[GivenColumn]:
    if isinstance(rows.written, list):
        keys = dict.fromkeys(chain.from_iterable(rows.written))
        names = as_written(list(keys)).to_pylist()  # a key too may hold half of a surrogate pair
        cells = ([record.get(key) for record in rows.written] for key in keys)
        return [GivenColumn(name, as_written(each), type_of(each)) for name, each in zip(names, cells, strict=True)]
    return [
        GivenColumn(field.name, rows.written[place], field.type if is_json else None, place in rows.unnamed)
        for place, field in enumerate(rows.written.schema)
    ]
