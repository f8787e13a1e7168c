"""One rank's share of a dataset, in batches. A share that does not fit its buffer streams through it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch

from groupcheck.training.pieces import Piece
from groupcheck.training.prefetch import Prefetcher
from groupcheck.training.process_group import Ranks

# A buffer holds the window in use, the next one, and the copies that sorting it takes.
WINDOWS_A_BUFFER = 4
BALANCED_STEPS = 128
_WEIGHED_AT_ONCE = 16  # steps whose weights the ranks add up in one exchange


class Window(NamedTuple):
    """Rows in memory, sorted so that the order of rows and files cannot reach the model."""

    rows: pa.RecordBatch
    arrays: Any  # with `batch` and `weights` for any choice of the rows, as GroupArrays has

    @classmethod
    def read(
        cls, pieces: Sequence[Piece], schema: pa.Schema, key: str, arrays: Callable[[pa.RecordBatch], Any]
    ) -> "Window":
        # Large offsets, as one column may pass 2 GiB.
        wide = pa.schema(field.with_type(pa.large_binary()) if field.type == pa.binary() else field for field in schema)
        table = pa.concat_tables([wide.empty_table(), *(piece.read().cast(wide) for piece in pieces)]).sort_by(key)
        rows = pa.record_batch([column.combine_chunks() for column in table.columns], schema=wide)
        return cls(rows, arrays(rows))


class Shard:
    def __init__(
        self, pieces: Sequence[Piece], read_window: Callable[[Sequence[Piece]], Window], buffer_bytes: int
    ) -> None:
        self._pieces, self._read_window, self._window_bytes = pieces, read_window, buffer_bytes // WINDOWS_A_BUFFER
        fits = sum(piece.bytes for piece in pieces) <= buffer_bytes // 2
        self._whole = read_window(pieces) if fits else None

    def __len__(self) -> int:
        return sum(piece.rows for piece in self._pieces)

    @property
    def streams(self) -> bool:
        return self._whole is None

    def steps_an_epoch(self, batch_size: int, ranks: Ranks) -> int:
        return ranks.max(max(-(-len(self) // batch_size), 1))

    def windows(self) -> Iterator[Window]:
        """Every row, always in the same order."""
        return self._read_ahead([pieces for pieces, _ in self._plan(self._pieces, len(self))])

    def in_order(self, batch_size: int) -> Iterator[Any]:
        """At least one batch, empty if need be."""
        for rows, arrays in self.windows():
            yield from map(arrays.batch, np.array_split(np.arange(len(rows)), max(-(-len(rows) // batch_size), 1)))

    def epoch(
        self, steps: int, shuffle: np.random.Generator, skip: int = 0, balanced: bool = False
    ) -> Iterator[tuple[Any, np.ndarray]]:
        """The rows of each batch after the first `skip`. There are exactly `steps`, empty if need be, as every rank
        must take the same number. A stream shuffles its pieces, and then the rows within each window.
        """
        pieces = [self._pieces[at] for at in shuffle.permutation(len(self._pieces))] if self.streams else self._pieces
        plan = [
            (own, part, shuffle.spawn(1)[0] if self.streams else shuffle) for own, part in self._plan(pieces, steps)
        ]
        while plan and skip >= plan[0][1]:
            skip -= plan.pop(0)[1]
        for window, (_, part, own) in zip(self._read_ahead([pieces for pieces, *_ in plan]), plan, strict=False):
            batches = np.array_split(own.permutation(len(window.rows)), part)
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
        with Prefetcher((partial(self._read_window, pieces) for pieces in plan), 1, 1) as windows:
            yield from windows


def batch_jobs(
    shard: Shard, steps_an_epoch: int, done: int, seed: int, ranks: Ranks, balanced: bool = False
) -> Iterator[Callable[[], Any]]:
    """What makes each batch after step `done`, epoch after epoch. A batch knows its weight over all ranks."""
    finished, skip = divmod(done, steps_an_epoch)
    for epoch in count(finished + 1):
        choices = shard.epoch(steps_an_epoch, np.random.default_rng([seed, ranks.rank, epoch]), skip, balanced)
        while ahead := list(islice(choices, _WEIGHED_AT_ONCE)):
            own = torch.tensor(np.array([arrays.weights(chosen) for arrays, chosen in ahead]))
            for (arrays, chosen), total in zip(ahead, ranks.gather(own).cpu().numpy().sum(0), strict=True):
                yield partial(arrays.batch, chosen, total)
        skip = 0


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
