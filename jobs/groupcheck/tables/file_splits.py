"""Cutting a table's files into pieces for parallel tasks, and reading each piece with the reader for its format."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from groupcheck.errors import InputError
from groupcheck.tables import csv_files, json_lines, parquet
from groupcheck.tables.csv_cuts import cut_between
from groupcheck.tables.delta import DeltaFile
from groupcheck.tables.input_files import can_be_split, described
from groupcheck.tables.partitions import PartitionValues
from groupcheck.tables.raw_batches import Findings, RawColumns, Rows
from groupcheck.tables.required_columns import check_csv_header
from groupcheck.tables.table_files import Format, TableFiles
from groupcheck.tables.totals import without_totals
from groupcheck.tables.wanted_columns import WantedColumn

PIECE_BYTES = 32 * 2**20


class FilePiece(NamedTuple):
    """A unit of reading: some row groups of a Parquet file, a byte range of JSON lines or CSV, or a whole file."""

    file: str
    format: Format
    escape: str | None
    partition_values: PartitionValues
    part: int
    parts: int
    piece_bytes: int

    def read(self, wanted: Sequence[WantedColumn], findings: Findings) -> Iterator[pa.RecordBatch]:
        """Yield raw batches of the wanted columns."""
        return (rows.raw for rows in self._rows(wanted, findings, all_columns=False))

    def read_all(self, wanted: Sequence[WantedColumn]) -> Iterator[Rows]:
        """Yield every column as the file has it, beside what `read` gives."""
        return self._rows(wanted, Findings(), all_columns=True)

    def _rows(self, wanted: Sequence[WantedColumn], findings: Findings, all_columns: bool) -> Iterator[Rows]:
        columns = RawColumns(wanted, self.file, self.partition_values, findings)
        if self.format == "Parquet":
            return parquet.read_rows(self.file, columns, self.part, self.parts, all_columns)
        if self.format == "CSV":
            return _csv_rows_or_first_error(self, columns)
        end = (self.part + 1) * self.piece_bytes if self.part + 1 < self.parts else None
        return json_lines.read_rows(self.file, columns, self.part * self.piece_bytes, end, all_columns)


def whole_file(source: TableFiles, file: str) -> FilePiece:
    return FilePiece(file, source.format, source.escape, source.partition_values(file), 0, 1, 0)


def pieces_of(source: TableFiles) -> list[FilePiece]:
    """Cut the files into pieces of up to about PIECE_BYTES.

    Compressed text cannot be cut, nor text in another encoding. Nor can CSV with escapes, where one stray quote changes
    how all later text is read.
    """
    pieces = []
    for file, (size, *_) in zip(source.files, source.stamps, strict=True):
        parts = size // PIECE_BYTES + 1 if size >= PIECE_BYTES and _can_be_cut(source, file) else 1
        whole = whole_file(source, file)
        pieces += [whole._replace(part=part, parts=parts, piece_bytes=size // parts) for part in range(parts)]
    return pieces


def _can_be_cut(source: TableFiles, file: str) -> bool:
    if source.format == "Parquet":
        return isinstance(described(file).scan, DeltaFile | None)
    return not (source.format == "CSV" and source.escape) and can_be_split(file)


def _csv_rows_or_first_error(piece: FilePiece, columns: RawColumns) -> Iterator[Rows]:
    try:
        yield from _csv_rows(piece, columns)
    except InputError:
        # Only reading from the top gives line numbers, and a fault in an earlier piece may be the cause of this one.
        if piece.parts > 1:
            deque(_csv_rows(piece._replace(part=0, parts=1), columns), maxlen=0)
        raise


def _csv_rows(piece: FilePiece, columns: RawColumns) -> Iterator[Rows]:
    if (found := check_csv_header(piece.file, columns.wanted, columns.outer)) is None:
        return
    header, positions = found
    if (span := _csv_span(piece, header)) is None:
        return
    positions = [at if at is not None and at < len(header.names) else None for at in positions]
    ids = [at for at, want in zip(positions, columns.wanted, strict=True) if want.role == "id" and at is not None]
    read = partial(csv_files.read_batches, piece.file, header, piece.escape)
    names, unnamed = header.addressable_names(), [at for at, name in enumerate(header.names) if not name]
    for batch in without_totals(read, *span, ids, piece.file, columns.findings):
        raw = columns.batch([None if at is None else batch[at] for at in positions], len(batch))
        yield Rows(raw, pa.record_batch(batch.columns[: len(names)], names=names), unnamed)


def _csv_span(piece: FilePiece, header: csv_files.Header) -> tuple[int, int | None] | None:
    """Return the bytes at which a piece starts and ends. If it has no safe start, an earlier one has its rows."""
    size = piece.piece_bytes
    cuts = (
        cut_between(piece.file, header, (part - 1) * size, part * size) if part else 0
        for part in range(piece.part, piece.parts)
    )
    return None if (start := next(cuts)) is None else (start, next(filter(None, cuts), None))
