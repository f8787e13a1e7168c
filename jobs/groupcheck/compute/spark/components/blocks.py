"""Shuffling Arrow tables in blocks: many rows in one binary value, addressed to a partition.

Spark spends microseconds on each row that it shuffles, sorts or joins. With thousands of rows in one value, it only
copies bytes, and NumPy does the rest.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.compute.spark.tables import for_spark

SCHEMA = pa.schema({"to": pa.int32(), "kind": pa.string(), "rows": pa.int64(), "body": pa.binary()})
# Blocks must be small, because Parquet's writer checks a row group's size only once per hundred values.
BLOCK_BYTES = 2**19

Blocks = Iterator[pa.RecordBatch]


class Block(NamedTuple):
    kind: str
    rows: pa.Table


def pack(kind: str, columns: dict[str, pa.Array | np.ndarray], addresses: np.ndarray) -> Blocks:
    """Pack rows into blocks, so that row i goes to the partition `addresses[i]`."""
    order = np.argsort(addresses.astype(np.min_scalar_type(addresses.max(initial=0))), kind="stable")
    table = pa.record_batch(columns).take(order)
    most = max(BLOCK_BYTES * len(table) // max(table.nbytes, 1), 1)
    bounds = np.cumulative_sum(np.bincount(addresses), include_initial=True).tolist()
    for address, (first, end) in enumerate(pairwise(bounds)):
        for start in range(first, end, most):
            rows, sink = table[start : min(start + most, end)], pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, rows.schema) as writer:
                writer.write_batch(rows)
            yield pa.record_batch([[address], [kind], [len(rows)], [sink.getvalue().to_pybytes()]], schema=SCHEMA)


def unpack(batches: Blocks) -> Iterator[Block]:
    for batch in batches:
        for kind, body in zip(batch["kind"].to_pylist(), batch["body"], strict=True):
            yield Block(kind, pa.ipc.open_stream(body.as_py()).read_all())


def by_kind(blocks: Iterable[Block]) -> dict[str, dict[str, pa.Array]]:
    """Concatenate the blocks of each kind, and return their columns by kind and then by name."""
    tables: dict[str, list[pa.Table]] = {}
    for kind, rows in blocks:
        tables.setdefault(kind, []).append(rows)
    whole = {kind: pa.concat_tables(parts) for kind, parts in tables.items()}
    return {kind: {name: rows[name].combine_chunks() for name in rows.column_names} for kind, rows in whole.items()}


def of_kind(blocks: DataFrame, kind: str) -> DataFrame:
    return blocks.where(F.col("kind") == kind)


def deliver(
    blocks: DataFrame,
    partitions: int,
    handle: Callable[[Iterator[Block]], Iterator[pa.RecordBatch]],
    result: pa.Schema = SCHEMA,
    ordered: bool = False,
) -> DataFrame:
    """Shuffle the blocks to their partitions, and call `handle` on each partition's blocks.

    If `ordered` is set, they arrive in a fixed order, so a retried task sees the same input.
    """
    delivered = blocks.repartitionById(partitions, F.col("to"))
    if ordered:
        delivered = delivered.sortWithinPartitions("body")
    return delivered.mapInArrow(lambda batches: handle(unpack(batches)), for_spark(result))
