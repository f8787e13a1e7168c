"""Which rows of a Parquet folder fall to a rank, as pieces that can each be read alone."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from groupcheck.compute.arrow import with_columns
from groupcheck.store import schemas
from groupcheck.store.parquet import open_part


class Piece(NamedTuple):
    rows: int
    bytes: int  # in memory, roughly
    read: Callable[[], pa.Table]


class Selection(NamedTuple):
    """Which rows of a table to take."""

    condition: pc.Expression | None
    columns: list[str]  # all the stored columns that are needed to decide
    refine: Callable[[pa.Table], pa.Table] = lambda rows: rows  # may add columns to the rows that pass, and drop more
    count: Callable[[pa.Table], int] = len  # how many examples the selected rows will make

    def apply(self, rows: pa.Table) -> pa.Table:
        return self.refine(rows if self.condition is None else rows.filter(self.condition))


def own_pieces(files: Sequence[str], selection: Selection, rank: int, rank_count: int) -> Iterator[Piece]:
    """List this rank's pieces. Each rank takes an equal stretch of all the files, so a file may be divided."""
    start, end = Fraction(rank * len(files), rank_count), Fraction((rank + 1) * len(files), rank_count)
    for number, file in enumerate(files):
        if start < number + 1 and number < end:
            yield from _pieces_of(file, selection, start - number, end - number)


def _pieces_of(file: str, selection: Selection, start: Fraction, end: Fraction) -> Iterator[Piece]:
    """Make a piece of each row group, from the rows between the fractions `start` and `end` of the file."""
    with open_part(file) as parquet:
        passed = 0
        first, last = (int(fraction * parquet.metadata.num_rows) for fraction in (start, end))
        for number in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(number)
            own = slice(*np.clip([first - passed, last - passed], 0, group.num_rows).tolist())
            passed += group.num_rows
            if own.start == own.stop:
                continue
            if len(rows := selection.apply(parquet.read_row_group(number, selection.columns)[own])):
                read = partial(_read, file, parquet.metadata, number, own, selection)
                yield Piece(selection.count(rows), group.total_byte_size * len(rows) // group.num_rows, read)


def _read(file: str, footer: pq.FileMetaData, row_group: int, own: slice, selection: Selection) -> pa.Table:
    with open_part(file, footer) as parquet:
        rows = parquet.read_row_group(row_group, use_threads=False)
    return selection.apply(rows[own])


def by_values(rows: pa.Table) -> pa.Table:
    """Name each group by a hash of its values, so that ids decide no order and no sample. Older datasets have none."""
    return (
        with_columns(rows, {"group_id": rows[schemas.VALUES_HASH.name]})
        if schemas.VALUES_HASH.name in rows.column_names
        else rows
    )
