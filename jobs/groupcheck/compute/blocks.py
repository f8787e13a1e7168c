"""The file in which a task leaves rows for the next stage: one Arrow block for each partition that gets any.

A block holds thousands of rows, so whatever moves it only copies bytes.
"""

import uuid
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from groupcheck.compute.hashing import offsets_of
from groupcheck.store import storage

_BLOCK_BYTES = 2**23  # more rows for one partition make several blocks, so that Spark never holds a large value


class BlockFile(NamedTuple):
    path: str
    index_at: int  # where the blocks end. Their partitions and lengths follow.
    lowest: int  # of those partitions
    highest: int

    def blocks(self, partition: int | None = None) -> Iterator[tuple[int, pa.Buffer]]:
        """Yield each block with its partition, or only the blocks of one partition."""
        with storage.open_file(self.path) as file:
            file.seek(self.index_at)
            partitions, lengths = np.frombuffer(file.read(), np.int64).reshape(2, -1)
            starts = offsets_of(lengths)
            for at in range(len(lengths)) if partition is None else np.flatnonzero(partitions == partition):
                file.seek(starts[at])
                yield int(partitions[at]), file.read_buffer(lengths[at])


def write_blocks(folder: str, rows: pa.Table, partitions: np.ndarray) -> BlockFile:
    """Row i goes to `partitions[i]`. The name is new, so a task that runs twice cannot spoil its other attempt."""
    if (partitions[1:] < partitions[:-1]).any():
        rows = rows.take(np.argsort(partitions.astype(np.min_scalar_type(partitions.max())), kind="stable"))
    path, index = f"{folder}/blocks-{uuid.uuid4().hex}", []
    rows_each = max(_BLOCK_BYTES * len(rows) // max(rows.get_total_buffer_size(), 1), 1)
    with storage.create_file(path) as file:
        for partition, (start, end) in enumerate(pairwise(offsets_of(np.bincount(partitions)).tolist())):
            for batch in rows[start:end].to_batches(rows_each) if start < end else ():
                index.append((partition, file.write(batch.serialize())))
        index_at = file.tell()
        file.write(np.array(index, np.int64).T.tobytes())
    return BlockFile(path, index_at, index[0][0], index[-1][0])


def table_of_blocks(blocks: Iterable[pa.Buffer | bytes], schema: pa.Schema) -> pa.Table:
    batches = [pa.ipc.read_record_batch(block, schema) for block in blocks]
    return pa.Table.from_batches(batches).combine_chunks() if batches else schema.empty_table()
