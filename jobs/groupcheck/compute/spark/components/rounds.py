"""Connected components by randomised contraction (Bögeholz, Brand and Todor, ICDE 2020).

In the paper, each round renames every vertex to the member of its neighbourhood with the smallest random key. That
leaves at most 3/4 of the vertices on average, whatever the graph's shape, so O(log n) rounds are enough.

Here a task holds the neighbourhoods of many vertices, and renames whole connected pieces of what it holds, with
scipy. That merges at least as much as the paper's rule. The first round contracts the input partitions without a
shuffle, which shrinks a giant star before its edges could all meet in one task. It also numbers the pieces, so that
later rounds move integers and not ids. Once few enough edges remain, one task finishes them. The final names are then
passed back through the rounds to the original ids.

Hashes only choose partitions and names, so a collision cannot change the result.
"""

from functools import partial

from pyspark.sql import DataFrame, Observation
from pyspark.sql import functions as F

from groupcheck.compute.spark.components import blocks, contraction
from groupcheck.compute.spark.components.blocks import deliver, of_kind
from groupcheck.compute.spark.components.contraction import CANDIDATES, EDGES, LABELS, MEMBERS, RENAMINGS, Contraction
from groupcheck.compute.spark.tables import Scratch, for_spark
from groupcheck.console import log

# The most edges between string ids that a task holds at once.
TASK_EDGES = 2_000_000
# Edges between integers take less memory, so the finishing task may hold this many times more.
NUMBERED_EDGES_EACH = 4


def connected_components(
    edges: DataFrame,
    scratch: Scratch,
    partitions: int,
    single_task_edges: int = TASK_EDGES,
    task_edges: int = TASK_EDGES,
) -> DataFrame:
    """Label every id in the edges with the smallest id connected to it.

    `edges` has the columns `source` and `target`, and the result has `vertex` and `component`.
    """
    edges = edges.select("source", "target")
    if (remaining := edges.count()) <= single_task_edges:
        return edges.coalesce(1).mapInArrow(contraction.solve_alone, for_spark(LABELS))

    tasks = Contraction(partitions, task_edges)
    edges = edges.withColumns({f"{end}_home": F.pmod(F.xxhash64(end), partitions) for end in ("source", "target")})
    # Written to scratch, because a retried task might number its pieces differently.
    pieces = scratch.keep_blocks(edges.mapInArrow(tasks.first_pieces, for_spark(blocks.SCHEMA)))
    rounds: list[DataFrame] = []
    while not rounds or remaining > NUMBERED_EDGES_EACH * single_task_edges:
        log.info(f"contraction round {len(rounds) + 1}: {remaining:,} links")
        if rounds:
            find = partial(tasks.later_pieces, len(rounds))
            pieces = deliver(of_kind(rounds[-1], EDGES), partitions, find, ordered=True)
        settled, counted = deliver(pieces, partitions, tasks.settle), Observation()
        both_ways = F.sum(F.when(F.col("kind") == EDGES, F.col("rows")).otherwise(0))
        rounds.append(scratch.keep_blocks(settled.observe(counted, both_ways.alias("ends"))))
        remaining = (counted.get["ends"] or 0) // 2

    roots = of_kind(rounds[-1], EDGES)
    if remaining:
        roots = deliver(roots.withColumn("to", F.lit(0)), 1, tasks.finish)
    for later in reversed(rounds[1:]):
        roots = deliver(roots.union(of_kind(later, RENAMINGS)), partitions, tasks.hand_down)
    members = scratch.keep_blocks(deliver(roots.union(of_kind(rounds[0], RENAMINGS)), partitions, tasks.propose))
    elected = deliver(of_kind(members, CANDIDATES), partitions, contraction.elect)
    return deliver(elected.union(of_kind(members, MEMBERS)), partitions, contraction.label, LABELS)
