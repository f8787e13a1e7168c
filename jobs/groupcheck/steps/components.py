"""Connected components by randomised contraction (Bögeholz, Brand and Todor, ICDE 2020).

In the paper, each round renames every vertex to the member of its neighbourhood with the smallest random key. That
leaves at most 3/4 of the vertices on average, whatever the graph's shape, so the rounds are logarithmic.

Here a task holds the neighbourhoods of many vertices, and renames whole connected pieces of what it holds, with
scipy. That can only merge more. The first round skips the shuffle and contracts the partitions as they lie, which
breaks up a giant star before its edges could all meet in one task. A small enough remainder finishes in one task.

Keys only choose among real ids, so a collision of hashes cannot change the result.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from scipy.sparse import coo_array, csgraph

from groupcheck.console import log
from groupcheck.steps.tables import Scratch

# The most edges that a task holds at once.
TASK_EDGES = 2_000_000


def connected_components(
    edges: DataFrame,
    scratch: Scratch,
    partitions: int,
    single_task_edges: int = TASK_EDGES,
    task_edges: int = TASK_EDGES,
) -> DataFrame:
    """`source`, `target` to `vertex`, `component`: every id that an edge names, and the smallest id connected to it."""
    edges = edges.select("source", "target")
    renamings: list[DataFrame] = []
    while (remaining := edges.count()) > single_task_edges:
        log.info(f"contraction round {len(renamings) + 1}: {remaining:,} links")
        if renamings:
            reverse = edges.select(F.col("target").alias("source"), F.col("source").alias("target"))
            edges = edges.union(reverse).repartition(partitions, "source")
        renaming, edges = _contract(edges, len(renamings), scratch, task_edges)
        renamings.append(renaming)

    labels = edges.coalesce(1).mapInArrow(_finish, "vertex string, component string")
    if not renamings:
        return labels
    for renaming in reversed(renamings):
        later = labels.toDF("name", "component")
        labels = renaming.join(later, "name", "left").select(
            "vertex", F.coalesce("component", "name").alias("component")
        )
    labels = scratch.keep(labels)
    smallest = labels.groupBy("component").agg(F.min("vertex").alias("smallest"))
    return labels.join(smallest, "component").select("vertex", F.col("smallest").alias("component"))


def _contract(edges: DataFrame, seed: int, scratch: Scratch, task_edges: int) -> tuple[DataFrame, DataFrame]:
    """Each vertex's new name, and the edges between the new names."""
    keyed = edges.select("*", *(F.xxhash64(F.lit(seed), end).alias(f"{end}_key") for end in ("source", "target")))
    pieces = keyed.mapInArrow(partial(_pieces, task_edges), "vertex string, piece string, is_source boolean")
    # A vertex may lie in pieces of several tasks. It takes its name from the task that holds its neighbourhood,
    # and its other pieces become edges to that name.
    preference = Window.partitionBy("vertex").orderBy(F.desc("is_source"), "piece")
    named = scratch.keep(
        pieces.select(
            "vertex",
            "piece",
            F.first("piece").over(preference).alias("name"),
            (F.row_number().over(preference) == 1).alias("is_first"),
        )
    )
    contracted = named.where(F.col("piece") != F.col("name")).select(
        F.least("piece", "name").alias("source"), F.greatest("piece", "name").alias("target")
    )
    return named.where("is_first").select("vertex", "name"), scratch.keep(contracted.distinct())


def _pieces(task_edges: int, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for edges in _chunks(batches, task_edges):
        vertices, ends, piece = _local_components(edges)
        keys = np.empty(len(vertices), np.int64)
        keys[ends] = np.stack([edges["source_key"].to_numpy(), edges["target_key"].to_numpy()])
        is_source = np.zeros(len(vertices), bool)
        is_source[ends[0]] = True
        names = _first_of_piece(vertices, piece, np.argsort(keys))
        yield from _batches({"vertex": vertices, "piece": names, "is_source": is_source})


def _finish(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    if held := list(batches):
        vertices, _, piece = _local_components(pa.Table.from_batches(held))
        # Arrow orders strings by their UTF-8 bytes, as Spark does.
        names = _first_of_piece(vertices, piece, pc.sort_indices(vertices).to_numpy())
        yield from _batches({"vertex": vertices, "component": names})


def _local_components(edges: pa.Table) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """The distinct ids; the edges as 2 x n positions among them; and each id's piece."""
    ids = pa.chunked_array(edges["source"].chunks + edges["target"].chunks).cast(pa.large_string())
    encoded = ids.combine_chunks().dictionary_encode()
    ends, count = encoded.indices.to_numpy().reshape(2, -1), len(encoded.dictionary)
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(count, count))
    return encoded.dictionary, ends, csgraph.connected_components(graph, directed=False)[1]


def _first_of_piece(vertices: pa.Array, piece: np.ndarray, order: np.ndarray) -> pa.Array:
    """For each vertex, the member of its piece that comes first in `order`."""
    first = np.unique(piece[order], return_index=True)[1]
    return vertices.take(order[first][piece])


def _chunks(batches: Iterator[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        for start in range(0, len(batch), size):
            held.append(batch.slice(start, size))
            rows += len(held[-1])
            if rows >= size:
                yield pa.Table.from_batches(held)
                held, rows = [], 0
    if held:
        yield pa.Table.from_batches(held)


def _batches(columns: dict[str, pa.Array | np.ndarray]) -> Iterator[pa.RecordBatch]:
    table = pa.table(columns)
    narrow = pa.schema(
        field.with_type(pa.string()) if field.type == pa.large_string() else field for field in table.schema
    )
    for batch in table.to_batches(max_chunksize=100_000):
        yield pa.concat_batches([batch]).cast(narrow)
