"""Which rows of a Parquet folder fall to a rank, as pieces that can each be read alone."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from groupcheck.store.manifests import open_part


class Piece(NamedTuple):
    rows: int
    bytes: int  # in memory, roughly
    read: Callable[[], pa.Table]


class Selection(NamedTuple):
    condition: pc.Expression
    columns: list[str]  # all that the condition needs


def own_pieces(files: Sequence[str], selection: Selection, rank: int, rank_count: int) -> Iterator[Piece]:
    """The files lie end to end and each rank takes an equal stretch, so they need not divide evenly."""
    start, end = Fraction(rank * len(files), rank_count), Fraction((rank + 1) * len(files), rank_count)
    for number, file in enumerate(files):
        if start < number + 1 and number < end:
            yield from _pieces_of(file, selection, start - number, end - number)


def _pieces_of(file: str, selection: Selection, start: Fraction, end: Fraction) -> Iterator[Piece]:
    """One for each row group, of the rows between those two shares of the file."""
    with open_part(file) as parquet:
        passed = 0
        first, last = (int(share * parquet.metadata.num_rows) for share in (start, end))
        for number in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(number)
            own = slice(*np.clip([first - passed, last - passed], 0, group.num_rows).tolist())
            passed += group.num_rows
            if own.start == own.stop:
                continue
            if rows := len(parquet.read_row_group(number, selection.columns)[own].filter(selection.condition)):
                read = partial(_read, file, parquet.metadata, number, own, selection.condition)
                yield Piece(rows, group.total_byte_size * rows // group.num_rows, read)


def _read(file: str, footer: pq.FileMetaData, row_group: int, own: slice, condition: pc.Expression) -> pa.Table:
    with open_part(file, footer) as parquet:
        rows = parquet.read_row_group(row_group, use_threads=False)
    return rows[own].filter(condition)
