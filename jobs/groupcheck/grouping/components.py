"""Connected components by randomised contraction (Bögeholz, Brand and Todor, ICDE 2020).

In the paper, each round renames every vertex to the member of its neighbourhood with the smallest random key. That
leaves at most 3/4 of the vertices on average, whatever the graph's shape, so O(log n) rounds are enough.

Here a task holds the neighbourhoods of many vertices, and renames whole connected pieces of what it holds, with
scipy. That merges at least as much as the paper's rule. The first round contracts the input partitions without a
shuffle, which shrinks a giant star before its edges could all meet in one task. It also numbers the pieces, so that
later rounds move integers and not ids. Once few enough edges remain, one task finishes them.

Hashes only choose partitions and names, so a collision cannot change the result.
"""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import components, first_of_each, grouped, smallest_of
from groupcheck.compute.hashing import mix
from groupcheck.compute.job import Job
from groupcheck.compute.stage import PartitionNumber, Routed, Shuffled, Table, View, by_key
from groupcheck.console import log

TASK_EDGES = 2_000_000  # between ids: the most that one task finishes by itself
_NUMBERED_EDGES_EACH = 4  # those between integers take less memory
_PIECE_BITS = 40  # a piece's number has a counter in these low bits, and its task's partition above them


def connected_components(job: Job, edges: Table, count: int) -> Shuffled:
    """Label each id in about `count` edges (source, target) with the smallest id connected to it.

    The result has `vertex` and `component`, and is keyed by the vertex.
    """
    if count <= TASK_EDGES:
        return _solved(job, edges)
    log.info(f"contraction round 1: {count:,} links")
    roots = job.keep(_roots(job, job.map(_first_pieces, edges, PartitionNumber()), 2))
    smallest = job.keep(job.aggregate(roots, ["component"], {"smallest": ("vertex", "min")}))
    named = job.lookup(roots, smallest, "component", {"component": {"component": "smallest"}})
    return job.shuffle(named, "vertex")


def _roots(job: Job, pieces: Shuffled, next_round: int) -> View:
    """Give each vertex of these pieces a number that it shares with the others of its component."""
    names, edges = job.map(_settle, pieces)
    if (remaining := edges.rows // 2) <= _NUMBERED_EDGES_EACH * TASK_EDGES:
        later = _solved(job, View(lambda both_ways: both_ways.filter(pc.less(*both_ways.columns)), edges))
    else:
        log.info(f"contraction round {next_round}: {remaining:,} links")
        later = job.keep(_roots(job, job.map(partial(_later_pieces, next_round), edges), next_round + 1))

    def rooted(rows: pa.Table) -> pa.Table:  # a name with no edges left is its own root
        return pa.table({"vertex": rows["vertex"], "component": pc.coalesce(rows["root"], rows["name"])})

    return View(rooted, job.lookup(names, later, "vertex", {"name": {"root": "component"}}))


def _solved(job: Job, edges: Table) -> Shuffled:
    def solve(rows: pa.Table) -> Routed:
        vertices, _, piece = _pieces(rows)
        return by_key(pa.table({"vertex": vertices, "component": smallest_of(vertices, piece)}), "vertex")

    return job.map(solve, job.map(lambda rows: Routed(rows.select(["source", "target"]), 0), edges))


def _first_pieces(edges: pa.Table, partition: int) -> Routed:
    vertices, _, piece = _pieces(edges)
    found = {"vertex": vertices, "piece": (partition << _PIECE_BITS) + piece, "is_source": np.zeros(len(piece), bool)}
    return by_key(pa.table(found), "vertex")


def _later_pieces(seed: int, edges: pa.Table) -> Routed:
    """Name each piece after its vertex with the smallest random key."""
    vertices, ends, piece = _pieces(edges)
    is_source = np.bincount(ends[0], minlength=len(vertices)) > 0
    names = vertices.take(first_of_each(piece, mix(mix(vertices.to_numpy()) + np.uint64(seed)), 1)[piece])
    return by_key(pa.table({"vertex": vertices, "piece": names, "is_source": is_source}), "vertex")


def _settle(found: pa.Table) -> tuple[Routed, Routed]:
    """Give each vertex one name for the next round, though it may lie in pieces of several tasks.

    It takes its name from the task that holds its neighbourhood, and its other pieces become edges to that name.
    """
    encoded, piece = found["vertex"].combine_chunks().dictionary_encode(), found["piece"].to_numpy()
    vertex = encoded.indices.to_numpy()
    names = piece[first_of_each(vertex, 1 - found["is_source"].to_numpy(), 1)]
    ends = np.sort([names[vertex], piece], axis=0)
    distinct = grouped(pa.table(list(ends[:, ends[0] != ends[1]]), ["a", "b"]), ["a", "b"], {})
    a, b = (end.to_numpy() for end in distinct.columns)
    edges = pa.table({"source": np.r_[a, b], "target": np.r_[b, a]})
    return Routed(pa.table({"vertex": encoded.dictionary, "name": names})), by_key(edges, "source")


def _pieces(edges: pa.Table) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """Return the distinct vertices, the edges as a 2 x n array of places among them, and each vertex's piece."""
    ends = pa.chunked_array(edges["source"].chunks + edges["target"].chunks, edges["source"].type)
    encoded = ends.combine_chunks().dictionary_encode()
    places = encoded.indices.to_numpy().reshape(2, -1)
    return encoded.dictionary, places, components(places[0], places[1], len(encoded.dictionary))
