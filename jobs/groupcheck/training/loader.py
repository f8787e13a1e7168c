"""One rank's share of groupDataset/, in batches. A share that does not fit its buffer streams through it."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck import storage
from groupcheck.features.dataset import SCHEMA
from groupcheck.features.state import FeatureState
from groupcheck.models.batch import GroupArrays, GroupBatch
from groupcheck.training.pieces import Piece, Selection, own_pieces
from groupcheck.training.prefetch import Prefetcher

# A buffer holds the window in use, the next one, and the copies that sorting it takes.
WINDOWS_A_BUFFER = 4
BALANCED_STEPS = 128
# Large offsets, as one column may pass 2 GiB.
_WIDE = pa.schema(field.with_type(pa.large_binary()) if field.type == pa.binary() else field for field in SCHEMA)


class Window(NamedTuple):
    """Groups in memory, sorted by id so that the order of rows and files cannot reach the model."""

    rows: pa.RecordBatch
    arrays: GroupArrays

    @classmethod
    def read(cls, pieces: Sequence[Piece], features: FeatureState) -> "Window":
        table = pa.concat_tables([_WIDE.empty_table(), *(piece.read().cast(_WIDE) for piece in pieces)])
        table = table.sort_by("group_id")
        rows = pa.record_batch([column.combine_chunks() for column in table.columns], schema=_WIDE)
        return cls(rows, GroupArrays(rows, features))


class Share:
    def __init__(self, pieces: Sequence[Piece], features: FeatureState, buffer_bytes: int) -> None:
        self.features = features
        self._pieces, self._window_bytes = pieces, buffer_bytes // WINDOWS_A_BUFFER
        fits = sum(piece.bytes for piece in pieces) <= buffer_bytes // 2
        self._whole = Window.read(pieces, features) if fits else None

    @classmethod
    def of(cls, rows: pa.Table, features: FeatureState) -> "Share":
        return cls([Piece(len(rows), 0, lambda: rows)], features, 0)

    @classmethod
    def read(
        cls, folder: str, split: str, rank: int, rank_count: int, features: FeatureState, buffer_bytes: int
    ) -> "Share":
        """A split's groups that have labels to compare. There may be none."""
        selection = Selection((pc.field("split") == split) & (pc.field("labelled") > 1), ["split", "labelled"])
        return cls(list(own_pieces(storage.data_files(folder), selection, rank, rank_count)), features, buffer_bytes)

    def __len__(self) -> int:
        return sum(piece.rows for piece in self._pieces)

    @property
    def streams(self) -> bool:
        return self._whole is None

    def windows(self) -> Iterator[Window]:
        """Every group, always in the same order."""
        return self._read_ahead([pieces for pieces, _ in self._plan(self._pieces, len(self))])

    def in_order(self, batch_size: int) -> Iterator[GroupBatch]:
        """At least one batch, empty if need be."""
        for rows, arrays in self.windows():
            yield from map(arrays.batch, np.array_split(np.arange(len(rows)), max(-(-len(rows) // batch_size), 1)))

    def epoch(
        self, steps: int, shuffle: np.random.Generator, skip: int = 0, balanced: bool = False
    ) -> Iterator[tuple[GroupArrays, np.ndarray]]:
        """The groups of each batch after the first `skip`. There are exactly `steps`, empty if need be, as every rank
        must take the same number. A stream shuffles its pieces, and then the groups within each window.
        """
        pieces = [self._pieces[at] for at in shuffle.permutation(len(self._pieces))] if self.streams else self._pieces
        plan = [
            (own, count, shuffle.spawn(1)[0] if self.streams else shuffle) for own, count in self._plan(pieces, steps)
        ]
        while plan and skip >= plan[0][1]:
            skip -= plan.pop(0)[1]
        for window, (_, count, own) in zip(self._read_ahead([pieces for pieces, *_ in plan]), plan, strict=False):
            batches = np.array_split(own.permutation(len(window.rows)), count)
            if balanced:
                batches = list(_evened_out(batches, window.arrays.pair_counts))
            yield from ((window.arrays, chosen) for chosen in batches[skip:])
            skip = 0

    def _plan(self, pieces: Sequence[Piece], steps: int) -> list[tuple[Sequence[Piece], int]]:
        """The pieces of each window, and its part of the steps, which is never none."""
        plan: list[tuple[Sequence[Piece], int]] = []
        start = held = rows = given = 0
        total = len(self)
        for end, piece in enumerate(pieces[:-1] if self.streams else [], 1):
            held, rows = held + piece.bytes, rows + piece.rows
            due = rows * steps // total
            if held + pieces[end].bytes > self._window_bytes and due > given:
                plan.append((pieces[start:end], due - given))
                start, held, given = end, 0, due
        return [*plan, (pieces[start:], steps - given)]

    def _read_ahead(self, plan: list[Sequence[Piece]]) -> Iterator[Window]:
        if self._whole:
            yield self._whole
            return
        with Prefetcher((partial(Window.read, pieces, self.features) for pieces in plan), 1, 1) as windows:
            yield from windows


def _evened_out(batches: list[np.ndarray], costs: np.ndarray) -> Iterator[np.ndarray]:
    """A step lasts as long as its slowest rank. So each rank deals the groups of its next batches out again, the
    costliest first, each to the lightest batch. What stays uneven is sorted, so that the ranks' heavy steps meet.
    """
    for start in range(0, len(batches), BALANCED_STEPS):
        block = batches[start : start + BALANCED_STEPS]
        groups = np.concatenate(block)
        groups = groups[np.argsort(-costs[groups], kind="stable")]
        loads, owners = np.zeros(len(block), np.int64), np.empty(len(groups), np.int64)
        for at in range(0, len(groups), len(block)):
            hand = groups[at : at + len(block)]
            owners[at : at + len(hand)] = lightest = np.argsort(loads, kind="stable")[: len(hand)]
            loads[lightest] += costs[hand]
        yield from (groups[owners == owner] for owner in np.argsort(loads, kind="stable"))
