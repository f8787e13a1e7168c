"""What one task does in each stage of `rounds.connected_components`.

A piece is a connected component of the edges that one task holds. A vertex's home is the partition that it hashes to.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import TaskContext
from scipy.sparse import coo_array, csgraph

from groupcheck.compute.spark.components.blocks import Block, Blocks, by_kind, pack
from groupcheck.features.hashing import mix

LABELS = pa.schema({"vertex": pa.string(), "component": pa.string()})
# The kinds of block, with their columns. A row goes to the home of its first column, except in the last two kinds.
PIECES = "pieces"  # vertex, piece, is_source: a task found the vertex in that piece
RENAMINGS = "renamings"  # name, vertex: what the vertex is called in the next round
EDGES = "edges"  # source, target: an edge of the next round, sent in both directions
ROOTS = "roots"  # vertex, root: what the vertex is called after the last round
CANDIDATES = "candidates"  # root, smallest, sender: the smallest id that one task has for the root
MEMBERS = "members"  # root, vertex: stays in the partition that made it, to wait for ELECTED
ELECTED = "elected"  # root, smallest: the component's smallest id, returned to each sender of a candidate
_PIECE_BITS = 40  # a piece's number has a counter in these low bits, and its task's partition above them
_ROWS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Contraction:
    """The stages that depend on the number of partitions, or on how many edges a task may hold at once."""

    partitions: int
    task_edges: int

    def first_pieces(self, batches: Iterator[pa.RecordBatch]) -> Blocks:
        """Find and number the pieces of an input partition, and tell each vertex's home which piece it is in."""
        first = _partition() << _PIECE_BITS
        for edges in _chunks(map(pa.table, batches), self.task_edges):
            vertices, ends, piece = _local_components(edges)
            homes = np.empty(len(vertices), np.int64)
            homes[ends] = [edges["source_home"].to_numpy(), edges["target_home"].to_numpy()]
            found = {"vertex": vertices, "piece": first + piece, "is_source": np.zeros(len(piece), bool)}
            yield from pack(PIECES, found, homes)
            first += len(piece)

    def later_pieces(self, seed: int, blocks: Iterator[Block]) -> Blocks:
        """Find the pieces in a later round, and name each after its vertex with the smallest random key."""
        for edges in _chunks((block.rows for block in blocks), self.task_edges):
            vertices, ends, piece = _local_components(edges)
            is_source = np.zeros(len(vertices), bool)
            is_source[ends[0]] = True
            keys = mix(mix(vertices.to_numpy()) + np.uint64(seed))
            names = vertices.take(_first_of_each(piece, np.argsort(keys))[piece])
            yield from self._send(PIECES, vertex=vertices, piece=names, is_source=is_source)

    def settle(self, blocks: Iterator[Block]) -> Blocks:
        """Give each vertex one name for the next round, though it may lie in pieces of several tasks.

        It takes its name from the task that holds its neighbourhood, and its other pieces become edges to that name.
        """
        for found in by_kind(blocks).values():
            vertices, vertex = _encode(found["vertex"])
            piece, is_source = found["piece"].to_numpy(), found["is_source"].to_numpy(zero_copy_only=False)
            names = piece[_first_of_each(vertex, np.argsort(~is_source, kind="stable"))]
            yield from self._send(RENAMINGS, name=names, vertex=vertices)
            ends = np.sort([names[vertex], piece], axis=0)
            ends = ends[:, ends[0] != ends[1]]
            distinct = pa.table(list(ends), ["a", "b"]).group_by(["a", "b"], use_threads=False).aggregate([])
            a, b = (end.to_numpy() for end in distinct.columns)
            yield from self._send(EDGES, source=np.r_[a, b], target=np.r_[b, a])

    def finish(self, blocks: Iterator[Block]) -> Blocks:
        """Solve the remaining edges in one task, and send each vertex its root."""
        edges = pa.concat_tables(block.rows.filter(pc.less(*block.rows.columns)) for block in blocks)
        vertices, _, piece = _local_components(edges)
        roots = vertices.take(_first_of_each(piece, np.argsort(vertices.to_numpy()))[piece])
        yield from self._send(ROOTS, vertex=vertices, root=roots)

    def hand_down(self, blocks: Iterator[Block]) -> Blocks:
        """Pass the roots back by one round: each vertex gets the root of the name that it was given."""
        if found := _with_roots(blocks):
            yield from self._send(ROOTS, vertex=found[0], root=found[1])

    def propose(self, blocks: Iterator[Block]) -> Blocks:
        """Propose this task's smallest id in each component as the component's label.

        Only these candidates are gathered in one place, since a whole component may be too large for one task.
        """
        if found := _with_roots(blocks):
            (ids, roots), here = found, _partition()
            yield from pack(MEMBERS, {"root": roots, "vertex": ids}, np.full(len(ids), here))
            distinct, smallest = _smallest_ids(roots, ids)
            yield from self._send(CANDIDATES, root=distinct, smallest=smallest, sender=np.full(len(distinct), here))

    def _send(self, kind: str, **columns: pa.Array | np.ndarray) -> Blocks:
        hashes = mix(np.asarray(next(iter(columns.values()))))
        return pack(kind, columns, (hashes % np.uint64(self.partitions)).astype(np.int64))


def elect(blocks: Iterator[Block]) -> Blocks:
    """Pick the smallest candidate id for each root, and send it back to every task that proposed one."""
    for found in by_kind(blocks).values():
        distinct, smallest = _smallest_ids(found["root"], found["smallest"])
        elected = smallest.take(pc.index_in(found["root"], distinct))
        yield from pack(ELECTED, {"root": found["root"], "smallest": elected}, found["sender"].to_numpy())


def label(blocks: Iterator[Block]) -> Iterator[pa.RecordBatch]:
    """Label each vertex with the id that was elected for its root."""
    if found := by_kind(blocks):
        members, elected = found[MEMBERS], found[ELECTED]
        yield from _labels(members["vertex"], elected["smallest"].take(pc.index_in(members["root"], elected["root"])))


def solve_alone(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Label a graph that is small enough for one task, with no rounds."""
    if held := list(batches):
        vertices, _, piece = _local_components(pa.Table.from_batches(held))
        yield from _labels(vertices, _smallest_ids(pa.array(piece), vertices)[1].take(piece))


def _with_roots(blocks: Iterator[Block]) -> tuple[pa.Array, pa.Array] | None:
    """Return the vertices of a round, and their roots. A name with no edges left is its own root."""
    found = by_kind(blocks)
    if RENAMINGS not in found:
        return None
    vertices, roots = found[RENAMINGS]["vertex"], found[RENAMINGS]["name"]
    if later := found.get(ROOTS):
        roots = pc.coalesce(later["root"].take(pc.index_in(roots, later["vertex"])), roots)
    return vertices, roots


def _local_components(edges: pa.Table) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """Return the distinct vertices, the edges as a 2 x n array of indexes into them, and each vertex's piece."""
    ends = pa.chunked_array(edges["source"].chunks + edges["target"].chunks)
    vertices, places = _encode((ends if ends.type == pa.int64() else ends.cast(pa.large_string())).combine_chunks())
    places = places.reshape(2, -1)
    graph = coo_array((np.ones(len(edges), bool), tuple(places)), shape=(len(vertices),) * 2)
    return vertices, places, csgraph.connected_components(graph, directed=False)[1].astype(np.int64)


def _encode(values: pa.Array) -> tuple[pa.Array, np.ndarray]:
    encoded = values.dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy()


def _first_of_each(owners: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return, for each owner from 0 up, the index of its row that comes first in `order`."""
    turns = np.full(owners.max() + 1, len(order))
    np.minimum.at(turns, owners[order], np.arange(len(order)))
    return order[turns]


def _smallest_ids(keys: pa.Array, ids: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return the sorted keys, and the smallest id of each. Arrow orders strings by UTF-8 bytes, as Spark does."""
    found = pa.table({"key": keys, "id": ids}).group_by("key", use_threads=False).aggregate([("id", "min")])
    found = found.sort_by("key")
    return found["key"].combine_chunks(), found["id_min"].combine_chunks()


def _chunks(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    rows = 0
    for table in tables:
        for start in range(0, len(table), size):
            held.append(table.slice(start, size))
            rows += len(held[-1])
            if rows >= size:
                yield pa.concat_tables(held)
                held, rows = [], 0
    if held:
        yield pa.concat_tables(held)


def _labels(vertices: pa.Array, components: pa.Array) -> Iterator[pa.RecordBatch]:
    for batch in pa.table([vertices, components], LABELS.names).to_batches(_ROWS_AT_ONCE):
        yield pa.concat_batches([batch]).cast(LABELS)


def _partition() -> int:
    context = TaskContext.get()
    assert context
    return context.partitionId()
