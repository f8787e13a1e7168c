"""Joining clusters into entities. Each join hangs one cluster below another, so an entity is a shallow tree."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from groupcheck.compute.arrow import first_of_each, grouped, key_codes, ranks_within, with_columns
from groupcheck.compute.job import Job
from groupcheck.compute.stage import Routed, Shuffled, Table, View, by_key
from groupcheck.features.members import of_cluster
from groupcheck.features.state import FeatureState
from groupcheck.grouping.components import connected_components
from groupcheck.resolve.doubts import DOUBTS, log_odds
from groupcheck.resolve.joining import Suitors, reaches
from groupcheck.store.schemas import JOIN_KEY, JOINS

# The cluster of `source` joins that of `target`.
EDGES = pa.schema(
    [*(field for field in JOINS if field.name != "entity_id"), ("child", pa.string()), ("parent", pa.string())]
)
# Each cluster's likeliest suitor, whether or not it reaches the join cut.
CHOICES = pa.schema([*EDGES, ("is_made", pa.bool_()), *(DOUBTS.field(name) for name in DOUBTS.names[-3:])])


class Joiner(NamedTuple):
    """A model's join network."""

    features: FeatureState
    judge: Callable[[pa.RecordBatch], tuple[Suitors, np.ndarray, np.ndarray]]  # gives their logits and confidence
    cut: float
    undoes_splits: bool  # whether it may join two parts of one group

    def choose(self, rows: pa.Table) -> pa.Table:
        """Return the CHOICES for these rows of schemas.SUITORS."""
        batches = []
        for found, logits, confidence in map(self.judge, filter(len, rows.to_batches())):
            best = found.best(confidence, found.may_join(True) & (self.undoes_splits | ~found.agree_on("group_id")))
            ends = (found.entries.field(end).take(best) for end in ("source", "target"))
            sides = (side.field(name).take(best) for name in ("group_id", "id") for side in (found.own, found.other))
            edges = [*ends, expit(logits[best]), pa.repeat("model", len(best)), *sides]
            is_made, margin = reaches(confidence[best], self.cut), log_odds(confidence[best]) - log_odds(self.cut)
            batches.append(pa.record_batch([*edges, is_made, margin, *found.both("size")[:, best]], schema=CHOICES))
        return pa.Table.from_batches(batches, CHOICES)


def without_chains(job: Job, choices: Table) -> View:
    """The EDGES that are made, but for those that would lie more than two below the top of their tree.

    Otherwise A like B, B like C and so on could chain records that have nothing in common.
    """

    def made(rows: pa.Table) -> pa.Table:
        return rows.filter(rows["is_made"]).select(EDGES.names)

    parents = job.shuffle(View(lambda rows: made(rows).select(["child", "parent"]), choices), "child")
    edges = job.lookup(View(made, choices), parents, "child", {"parent": {"second": "parent"}})
    edges = job.lookup(edges, parents, "child", {"second": {"third": "parent"}})
    return View(lambda rows: rows.filter(pc.field("third").is_null()).select(EDGES.names), edges)


def labelled_clusters(members: pa.Table) -> Routed:
    """For `joins_by_labels`: each cluster with each of its labels, and its first record that has that one."""
    described = {name: of_cluster(members, name) for name in ("id", "group_id", "size", "order")}
    rows = with_columns(members.select(["record_id", "label", JOIN_KEY]), described).drop_null()
    return by_key(grouped(rows, rows.column_names[1:], {"source": ("record_id", "min")}), "label", JOIN_KEY)


def joins_by_labels(clusters: pa.Table) -> pa.Table:
    """Return the EDGES from every labelled cluster to the largest one with that label and the same join key."""
    entity = key_codes(clusters, ["label", JOIN_KEY])
    largest = clusters.take(
        first_of_each(entity, ranks_within(clusters, ["label", JOIN_KEY], ["-size", "order"]), 1)[entity]
    )
    sides = [side[name] for name in ("source", "group_id", "id") for side in (clusters, largest)]
    edges = pa.table([*sides[:2], np.ones(len(clusters)), pa.repeat("label", len(clusters)), *sides[2:]], schema=EDGES)
    return edges.filter(pc.field("child") != pc.field("parent"))


def joined(job: Job, clustered: Table, edges: Shuffled) -> Table:
    """Replace each record's entity_id, which names its cluster, with the smallest one of the cluster's tree."""
    if not edges.rows:
        return clustered
    ends = View(lambda rows: rows.select(["child", "parent"]).rename_columns(["source", "target"]), edges)
    found = job.lookup(
        clustered, connected_components(job, ends, edges.rows), "vertex", {"entity_id": {"tree": "component"}}
    )
    return View(
        lambda rows: with_columns(rows, {"entity_id": pc.coalesce(rows["tree"], rows["entity_id"])}).drop_columns(
            "tree"
        ),
        found,
    )
