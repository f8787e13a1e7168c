"""Finding what the verdicts touch, and applying what resolve.binding decides for it.

Only that reaches the driver, and the number of verdicts is limited.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import first_within, looked_up, table_of, tuples_in, with_columns
from groupcheck.compute.job import Job
from groupcheck.compute.stage import Shuffled, Table, View
from groupcheck.resolve.binding import Cluster, Join, bind_clusters, bind_records
from groupcheck.resolve.entries import Verdict
from groupcheck.resolve.trees import EDGES
from groupcheck.resolve.verdicts import Settled, records_of

_DEPTH = 3  # of a tree of joins: two by the model, and one by labels


class Touched(NamedTuple):
    """The records that verdicts name, and the clusters that splitting left them in."""

    cluster_of: dict[str, str]
    group_of: dict[str, str]
    clusters: dict[str, Cluster]


class Binder:
    """`clustered` has entities.CLUSTERED, and `labels` has record_id and label beside it. `edges` are trees.EDGES."""

    def __init__(self, job: Job, verdicts: Settled, clustered: Table, labels: Table, edges: Shuffled) -> None:
        self._job, self._verdicts, self._edges, self.touched = job, verdicts, edges, Touched({}, {}, {})
        self._joins: set[Join] = set()
        if not verdicts.standing:
            return
        found = job.about(clustered, records_of(verdicts.standing))
        cluster_of, group_of = (dict(tuples_in(found, ["record_id", name])) for name in ("entity_id", "group_id"))
        reached = newest = set(cluster_of.values())
        for _ in range(_DEPTH):
            if newest and edges.rows:
                self._joins |= set(map(Join._make, tuples_in(job.about(edges, newest, "child"), Join._fields)))
            newest = {join.parent for join in self._joins} - reached
            reached = reached | newest
        self.touched = Touched(cluster_of, group_of, self._described(clustered, labels, reached, cluster_of))

    def edges_with_verdicts(self) -> Shuffled:
        """Add the joins that verdicts make, and drop those that they rule out."""
        if not self._verdicts.decisive:
            return self._edges
        joining, dropped = bind_clusters(self._verdicts, self.touched.cluster_of, self.touched.clusters, self._joins)
        children = pa.array([join.child for join in dropped], pa.string())  # the model gives a cluster one join at most
        is_dropped = pc.field("child").isin(children) & (pc.field("reason") != "label")
        return self._job.keep(self._with_edges(View(lambda rows: rows.filter(~is_dropped), self._edges), joining))

    def with_records_moved(self, entities: Table, edges: Table) -> tuple[Table, Table]:
        """Move the records that a verdict still speaks against, and add the EDGES that drew them."""
        job, decisive = self._job, self._verdicts.decisive
        if not decisive:
            return entities, edges
        entities = job.keep(entities)
        entity_of = dict(tuples_in(job.about(entities, records_of(decisive)), ["record_id", "entity_id"]))
        sizes = self._of_entities(entities, entity_of.values(), ("record_id", "count"))
        if moves := bind_records(self._verdicts, entity_of, sizes):
            entities = View(partial(_renamed, "record_id", moves), entities)
            changed = [*moves.values(), *map(entity_of.__getitem__, moves)]
            entities = View(
                partial(_renamed, "entity_id", self._of_entities(entities, changed, ("record_id", "min"))), entities
            )
        across = (verdict for verdict in decisive if verdict.vote > 0 and len({*map(entity_of.get, verdict.pair)}) > 1)
        return entities, self._with_edges(edges, across)

    def _with_edges(self, edges: Table, verdicts: Iterable[Verdict]) -> View:
        parts = self.touched.group_of, self.touched.cluster_of
        added = table_of(
            ((*each.pair, 1.0, "verdict", *(part[end] for part in parts for end in each.pair)) for each in verdicts),
            EDGES,
        )
        first_partition = [added, *[added[:0]] * (self._job.partitions - 1)]
        return View(lambda *tables: pa.concat_tables(tables), edges, first_partition)

    def _of_entities(self, entities: Table, names: Iterable[str], figure: tuple[str, str]) -> dict:
        wanted = pc.field("entity_id").isin(pa.array(set(names), pa.string()))
        found = self._job.aggregate(View(lambda rows: rows.filter(wanted), entities), ["entity_id"], {"figure": figure})
        return dict(tuples_in(self._job.collect(found)))

    def _described(
        self, clustered: Table, labels: Table, clusters: set[str], named: Iterable[str]
    ) -> dict[str, Cluster]:
        job, is_wanted = self._job, pc.field("entity_id").isin(pa.array(clusters, pa.string()))
        is_named = pc.field("record_id").isin(pa.array(named, pa.string()))

        def with_labels(rows: pa.Table, known: pa.Table) -> pa.Table:
            return with_columns(
                rows := rows.filter(is_wanted), looked_up(rows["record_id"], known, "record_id", {"label": "label"})
            )

        members = job.keep(View(with_labels, clustered, labels))
        typical = job.best(
            members, lambda rows: first_within(rows.filter(~is_named), ["entity_id"], ["-fit", "-record_id"])
        )
        spares = dict(tuples_in(typical, ["entity_id", "record_id"]))
        figures = {"size": ("record_id", "count"), "compared": ("fit", "count"), "label": ("label", "min")}
        # An oversized group was never compared. With a label of its own, it cannot be welded to another like it.
        return {
            name: Cluster(name, size, label if compared else f"~oversized:{name}", spares.get(name))
            for name, size, compared, label in tuples_in(job.collect(job.aggregate(members, ["entity_id"], figures)))
        }


def _renamed(key: str, names: dict[str, str], entities: pa.Table) -> pa.Table:
    """Give a new entity_id to the rows whose `key` is in `names`."""
    table = table_of(names.items(), pa.schema({"key": pa.string(), "name": pa.string()}))
    found = looked_up(entities[key], table, "key", {"name": "name"})["name"]
    return with_columns(entities, {"entity_id": pc.coalesce(found, entities["entity_id"])})
