"""One rank's rows for a table or sequence network: its shard of networkDataset/, or an endless stream."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.hashing import utf8_bytes
from groupcheck.store import storage
from groupcheck.store.outputs import TABULAR_DATASET
from groupcheck.store.workdir import WorkDir
from groupcheck.tabular.plan import SCHEMA, SPLITS, TabularPlan
from groupcheck.tabular.stacks import TableBatch
from groupcheck.tabular.streams import STREAMS
from groupcheck.tabular.transform import Transform, number_type
from groupcheck.training.loader import Shard, Window, batch_jobs
from groupcheck.training.pieces import Piece, Selection, own_pieces
from groupcheck.training.process_group import Ranks

_ROWS_AT_ONCE = 1000  # the batch size outside training steps, such as in evaluation
# How many rows a stream draws for each split. The "train" rows are used only to fit the standardisation.
_DRAWN = {"train": 2000, "validation": 2000, "test": 10_000}


class TableArrays:
    """Rows of networkDataset/ as one matrix, from which a batch of any of the rows can be made."""

    def __init__(self, rows: pa.RecordBatch, transform: Transform, dtype: np.dtype) -> None:
        width = sum(column.length or 1 for column in transform.columns.values())
        self._matrix, self._transform = utf8_bytes(rows["values"])[0].view(dtype).reshape(len(rows), width), transform

    def weights(self, chosen: np.ndarray) -> np.ndarray:
        return np.array([len(chosen)])

    def batch(self, chosen: np.ndarray, total_weights: np.ndarray | None = None) -> TableBatch:
        total = len(chosen) if total_weights is None else int(total_weights[0])
        return TableBatch.of(self._transform.split(self._matrix[chosen]), self._transform, self._matrix.dtype, total)


class TableExamples:
    def __init__(self, plan: TabularPlan, ranks: Ranks) -> None:
        self._plan, self._ranks = plan, ranks
        files, self._shards = storage.data_files(WorkDir(plan.working_path).path(TABULAR_DATASET)), {}
        for split in SPLITS:
            pieces = own_pieces(files, Selection(pc.field("split") == split, ["split"]), ranks.rank, ranks.count)
            self._shards[split] = Shard(list(pieces), self._read_window, plan.training.buffer_mb * 2**20)
        self.steps_an_epoch: int | None = self._shards["train"].steps_an_epoch(plan.training.batch_size, ranks)

    def batches(self, done: int) -> Iterator[Callable[[], TableBatch]]:
        assert self.steps_an_epoch
        return batch_jobs(self._shards["train"], self.steps_an_epoch, done, self._plan.training.seed, self._ranks)

    def in_order(self, split: str) -> Iterator[TableBatch]:
        return self._shards[split].in_order(_ROWS_AT_ONCE)

    def _read_window(self, pieces: Sequence[Piece]) -> Window:
        arrays = partial(TableArrays, transform=self._plan.transform, dtype=number_type(self._plan.config))
        return Window.read(pieces, SCHEMA, "key", arrays)


class StreamExamples:
    """Batches from a generated stream.

    Every rank draws the same rows and takes its slice, so a step's rows do not depend on how they are divided among
    ranks.
    """

    steps_an_epoch: int | None = None

    def __init__(self, plan: TabularPlan, ranks: Ranks) -> None:
        self._plan, self._ranks, self._stream = plan, ranks, STREAMS[str(plan.config.data.stream)]

    def batches(self, done: int) -> Iterator[Callable[[], TableBatch]]:
        rows = self._plan.training.batch_size * self._ranks.count
        return (partial(self._draw, 0, step, rows) for step in count(done))

    def in_order(self, split: str) -> Iterator[TableBatch]:
        draws = range(_DRAWN[split] // _ROWS_AT_ONCE)
        return (self._draw(1 + SPLITS.index(split), number, _ROWS_AT_ONCE) for number in draws)

    def _draw(self, purpose: int, number: int, rows: int) -> TableBatch:
        drawn = self._stream(np.random.default_rng([self._plan.training.seed, purpose, number]), rows)
        local = {
            name: column.reshape(rows, -1)[self._ranks.rank :: self._ranks.count] for name, column in drawn.items()
        }
        return TableBatch.of(local, self._plan.transform, number_type(self._plan.config), rows)


# `batches` yields, without end, a function that makes the batch of each step after step `done`.
# `in_order` makes one pass over a split.
Examples = TableExamples | StreamExamples
