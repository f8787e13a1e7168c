"""Reading every column of the record table, beside the configured ones as the run's own readers give them."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa

from groupcheck.config import Config, column_key
from groupcheck.errors import InputError
from groupcheck.outputs.export.json_values import JsonReader, type_of
from groupcheck.store import storage
from groupcheck.tables import csv_files, parquet
from groupcheck.tables.file_splits import pieces_of
from groupcheck.tables.openaire import documents
from groupcheck.tables.raw_batches import BATCH_BYTES, BATCH_ROWS, RawColumns, in_batches
from groupcheck.tables.required_columns import COMPONENT_COLUMNS, check_csv_header, wanted_columns
from groupcheck.tables.table_files import TableFiles
from groupcheck.tables.table_formats import delta_schema
from groupcheck.tables.totals import without_totals


class OwnColumn(NamedTuple):
    name: str
    values: pa.Array
    json_type: pa.DataType | None = None  # for JSON, whose values are kept as text
    is_unnamed: bool = False  # a CSV column, whose `name` is the one that a config would use


class Rows(NamedTuple):
    file: str
    own: list[OwnColumn]
    raw: pa.RecordBatch  # the configured columns


class RecordReader:
    def __init__(self, config: Config, moved_to: str | None = None) -> None:
        key, records = next(iter(config.tables)), config.record_source
        self.source = TableFiles.find(moved_to or records.path, key, records.escape)
        self.wanted = wanted_columns(config, labels_optional=True)[key]
        self._holds_components = key == "components"
        self._partition_columns = self.source.partition_columns()
        logged = next((file for file, values in self.source.logged.items() if values), None)
        self._delta_types = {own.name: own.type for own in delta_schema(self.source.path, logged)} if logged else {}

    def __iter__(self) -> Iterator[Rows]:
        if self._holds_components:
            return self._components()
        return chain.from_iterable(map(self._file, self.source.files))

    def column_names(self) -> Iterator[str]:
        """The names, with repeats, from as little of the table as the caller needs."""
        has_header = not self._holds_components and self.source.format != "JSON lines"
        firsts = (next(self._file(file), None) for file in self.source.files)
        return (column.name for rows in (firsts if has_header else self) if rows for column in rows.own)

    def _file(self, file: str) -> Iterator[Rows]:
        folders = self.source.partition_values(file)
        configured = {column_key(want.name) for want in self.wanted if want.name}
        added = [name for name in folders if name in self._partition_columns or column_key(name) in configured]
        read = {"CSV": self._csv, "Parquet": _parquet, "JSON lines": _json_lines}[self.source.format]
        for rows in read(RawColumns(self.wanted, file, folders, Counter())):
            present = {column_key(column.name) for column in rows.own}
            rows.own.extend(
                OwnColumn(name, pa.repeat(self._typed(name, folders[name]), len(rows.raw)))
                for name in added
                if column_key(name) not in present
            )
            if (names := [column.name for column in rows.own]) and self._delta_types.keys() >= set(names):
                rows.own[:] = [rows.own[names.index(name)] for name in self._delta_types if name in names]
            yield rows

    def _typed(self, name: str, text: str | None) -> pa.Scalar:
        """A partition value. Only a Delta table says what type it has."""
        value = pa.scalar(text, pa.string())
        with suppress(pa.ArrowException):
            return value.cast(self._delta_types.get(name, pa.string()))
        return value

    def _csv(self, columns: RawColumns) -> Iterator[Rows]:
        file = columns.origin
        if (found := check_csv_header(file, self.wanted, columns.outer)) is None:
            return
        header, positions = found
        positions = [at if at is not None and at < len(header.names) else None for at in positions]
        ids = [at for at, want in zip(positions, self.wanted, strict=True) if want.role == "id" and at is not None]
        rows = without_totals(partial(csv_files.read_rows, file, header, self.source.escape), ids, file, lambda: None)
        for batch in in_batches((row, sum(map(len, row)) + 8 * len(row)) for row in rows):
            own = [
                OwnColumn(name, pa.array([row[at] or None for row in batch], pa.string()), None, not header.names[at])
                for at, name in enumerate(header.addressable_names())
            ]
            yield Rows(
                file, own, columns.batch([None if at is None else own[at].values for at in positions], len(batch))
            )

    def _components(self) -> Iterator[Rows]:
        path, reader = self.source.path, JsonReader()
        columns = RawColumns(self.wanted, f"docs in {path}", {}, Counter())
        for piece in pieces_of(self.source):
            for lines in piece.read(COMPONENT_COLUMNS, Counter()):
                texts = lines["docs"].to_pylist()
                if records := [own for text in texts for own in documents(text, "docs", path, reader.read_object)]:
                    yield _of_objects(records, reader, columns)


def _parquet(columns: RawColumns) -> Iterator[Rows]:
    with parquet.opened(columns.origin, buffer_size=2**16, pre_buffer=False) as file:
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            rows = min(max(BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1), 1), BATCH_ROWS)
            for batch in file.iter_batches(rows, [number], use_threads=False):
                own = list(map(OwnColumn, batch.schema.names, batch.columns))
                yield Rows(columns.origin, own, parquet.pick(batch, columns))


def _json_lines(columns: RawColumns) -> Iterator[Rows]:
    reader, file = JsonReader(), columns.origin
    for batch in in_batches((reader.read_object(line, file), len(line)) for line in _lines(file) if line.strip()):
        yield _of_objects(batch, reader, columns)


def _lines(file: str) -> Iterator[str]:
    try:
        with io.TextIOWrapper(storage.open_stream(file), encoding="utf-8") as text:
            while line := text.readline(csv_files.MAX_LINE + 1):
                csv_files.check_line(len(line), file)
                yield line.removeprefix("\ufeff")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {file}: {error}") from None


def _of_objects(objects: Sequence[dict[str, Any]], reader: JsonReader, columns: RawColumns) -> Rows:
    own = []
    for key in dict.fromkeys(chain.from_iterable(objects)):
        cells = [record.get(key) for record in objects]
        own.append(OwnColumn(str(key), reader.as_text(cells), type_of(cells)))
    return Rows(columns.origin, own, columns.of_rows(objects))
