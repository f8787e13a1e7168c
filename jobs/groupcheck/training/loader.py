"""Reads one rank's shard of a dataset in batches. A shard too large for the buffer is streamed in windows."""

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
_WEIGHED_AT_ONCE = 16  # the number of steps whose loss weights the ranks add up in one exchange


class Window(NamedTuple):
    """Rows held in memory. They are sorted, so that the order of rows and files cannot affect the model."""

    rows: pa.RecordBatch
    arrays: Any  # offers `batch` and `weights` for any subset of the rows, like GroupArrays

    @classmethod
    def read(
        cls, pieces: Sequence[Piece], schema: pa.Schema, key: str, arrays: Callable[[pa.RecordBatch], Any]
    ) -> "Window":
        # Use 64-bit offsets, because one column may exceed 2 GiB.
        wide = pa.schema(field.with_type(pa.large_binary()) if field.type == pa.binary() else field for field in schema)
        table = pa.concat_tables([wide.empty_table(), *(piece.read().cast(wide) for piece in pieces)]).sort_by(key)
        rows = pa.record_batch([column.combine_chunks() for column in table.columns], schema=wide)
        return cls(rows, arrays(rows))


class Shard:
    """One rank's part of a split. It stays in memory if it fits in half the buffer, and is streamed otherwise."""

    def __init__(
        self, pieces: Sequence[Piece], read_window: Callable[[Sequence[Piece]], Window], buffer_bytes: int
    ) -> None:
        self._pieces, self._read_window, self._window_bytes = pieces, read_window, buffer_bytes // WINDOWS_A_BUFFER
        self.bytes = sum(piece.bytes for piece in pieces)
        self._in_memory = read_window(pieces) if self.bytes <= buffer_bytes // 2 else None

    def __len__(self) -> int:
        return sum(piece.rows for piece in self._pieces)

    @property
    def streams(self) -> bool:
        return self._in_memory is None

    def steps_an_epoch(self, batch_size: int, ranks: Ranks) -> int:
        return ranks.max(max(-(-len(self) // batch_size), 1))

    def windows(self) -> Iterator[Window]:
        """Yield windows that cover every row, always in the same order."""
        return self._read_ahead([pieces for pieces, _ in self._plan(self._pieces, len(self))])

    def in_order(self, batch_size: int, one_in: int = 1) -> Iterator[Any]:
        """Yield every row, or an even sample, in unshuffled batches. An empty shard yields one empty batch."""
        for rows, arrays in self.windows():
            chosen = np.arange(0, len(rows), one_in)
            yield from map(arrays.batch, np.array_split(chosen, max(-(-len(chosen) // batch_size), 1)))

    def epoch(
        self, steps: int, shuffle: np.random.Generator, skip: int = 0, balanced: bool = False
    ) -> Iterator[tuple[Any, np.ndarray]]:
        """Yield the arrays and row numbers of each batch of one epoch, leaving out the first `skip`.

        An epoch has exactly `steps` batches, some empty if need be, because every rank must take the same number of
        steps. A streamed shard shuffles its pieces, and then the rows within each window.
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
        """Group the pieces into windows, and divide `steps` among the windows so that each gets at least one."""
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
        if self._in_memory:
            yield self._in_memory
            return
        with Prefetcher((partial(self._read_window, pieces) for pieces in plan), 1, 1) as windows:
            yield from windows


def batch_jobs(
    shard: Shard, steps_an_epoch: int, done: int, seed: int, ranks: Ranks, balanced: bool = False
) -> Iterator[Callable[[], Any]]:
    """Yield a function that makes the batch of each step after step `done`, epoch after epoch.

    Each batch carries the step's total loss weight over all ranks.
    """
    finished, skip = divmod(done, steps_an_epoch)
    for epoch in count(finished + 1):
        choices = shard.epoch(steps_an_epoch, np.random.default_rng([seed, ranks.rank, epoch]), skip, balanced)
        while ahead := list(islice(choices, _WEIGHED_AT_ONCE)):
            weights = torch.tensor(np.array([arrays.weights(chosen) for arrays, chosen in ahead]))
            for (arrays, chosen), total in zip(ahead, ranks.gather(weights).cpu().numpy().sum(0), strict=True):
                yield partial(arrays.batch, chosen, total)
        skip = 0


def _evened_out(batches: list[np.ndarray], costs: np.ndarray) -> Iterator[np.ndarray]:
    """Redistribute the groups so that batches cost about the same, because a step lasts as long as its slowest rank.

    Within each block of batches, the groups are dealt out again, the costliest first and to the lightest batches. The
    batches are then sorted by cost, so that the ranks take their heavy steps at the same time.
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
