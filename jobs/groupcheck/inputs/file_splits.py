"""Cutting a table's files into pieces for parallel tasks, and reading each piece with the reader for its format."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from groupcheck.inputs import csv_files, json_lines, parquet
from groupcheck.inputs.partitions import PartitionValues
from groupcheck.inputs.raw_batches import Findings, RawColumns, in_batches
from groupcheck.inputs.required_columns import check_csv_header
from groupcheck.inputs.table_files import Format, TableFiles, WantedColumn
from groupcheck.inputs.totals import without_totals
from groupcheck.store import storage

PIECE_BYTES = 32 * 2**20


class FilePiece(NamedTuple):
    """A unit of reading: some row groups of a Parquet file, a byte range of JSON lines, or a whole file."""

    file: str
    format: Format
    escape: str | None
    partition_values: PartitionValues
    part: int
    parts: int
    piece_bytes: int

    def read(self, wanted: Sequence[WantedColumn], findings: Findings) -> Iterator[pa.RecordBatch]:
        columns = RawColumns(wanted, self.file, self.partition_values, findings)
        if self.format == "Parquet":
            return parquet.read_batches(self.file, columns, self.part, self.parts)
        if self.format == "CSV":
            return _csv_batches(self.file, self.escape, columns)
        end = (self.part + 1) * self.piece_bytes if self.part + 1 < self.parts else None
        return json_lines.read_batches(self.file, columns, self.part * self.piece_bytes, end)


def pieces_of(source: TableFiles) -> list[FilePiece]:
    """Cut the files into pieces of up to about PIECE_BYTES. CSV and compressed JSON lines cannot be cut."""
    pieces = []
    for file, (size, *_) in zip(source.files, source.stamps or storage.stamps(source.files), strict=True):
        splits = source.format == "Parquet" or (source.format == "JSON lines" and json_lines.can_be_split(file))
        parts = size // PIECE_BYTES + 1 if splits else 1
        common = file, source.format, source.escape, source.partition_values(file)
        pieces += [FilePiece(*common, part, parts, size // parts) for part in range(parts)]
    return pieces


def _csv_batches(file: str, escape: str | None, columns: RawColumns) -> Iterator[pa.RecordBatch]:
    if (found := check_csv_header(file, columns.wanted, columns.outer)) is None:
        return
    header, positions = found
    positions = [at if at is not None and at < len(header.names) else None for at in positions]
    ids = [at for at, want in zip(positions, columns.wanted, strict=True) if want.role == "id" and at is not None]
    skipped = partial(columns.findings.update, [("totals", "", "")])
    rows = without_totals(partial(csv_files.read_rows, file, header, escape), ids, file, skipped)
    for batch in in_batches((row, sum(map(len, row))) for row in rows):
        cells = [None if at is None else pa.array([row[at] or None for row in batch], pa.string()) for at in positions]
        yield columns.batch(cells, len(batch))
