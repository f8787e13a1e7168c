"""Finding the records that verdicts name, and applying what resolve.binding decides for them.

The driver collects only what the verdicts touch, and their number is limited.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from groupcheck.config.verdicts import VerdictSource
from groupcheck.console import log
from groupcheck.inputs.verdicts import Verdict, read_verdicts, spellings_of, with_record_ids
from groupcheck.resolve.binding import Cluster, Join, bind_clusters, bind_records
from groupcheck.resolve.verdicts import NO_VERDICTS, Settled, records_of, settle
from groupcheck.spark import tables
from groupcheck.spark.joins.trees import EDGES
from groupcheck.spark.queries import as_dict
from groupcheck.spark.session import Session
from groupcheck.store import schemas, storage
from groupcheck.store.outputs import CONFLICTS, GROUPS

_DEPTH = 3  # of a tree of joins: two by the model, and one by labels
_FLOAT_ENDING = r"\.0+$"


def about(frame: DataFrame, values: Iterable[str], column: str = "record_id") -> DataFrame:
    """Keep the rows that have one of these values in `column`."""
    wanted = tables.from_rows(frame.sparkSession, zip(values), pa.schema({column: pa.string()}))
    return frame.join(F.broadcast(wanted), column, "left_semi")


def settled_verdicts(session: Session, source: VerdictSource | None) -> Settled:
    if not (given := read_verdicts(source, session.work.root)):
        return NO_VERDICTS
    if not storage.exists(path := session.work.path(GROUPS)):  # a dataset may be trained on by itself
        return settle(given, records_of(given))
    verdicts = settled_among(tables.read(session.spark, path, schemas.GROUPS), given)
    if reasons := Counter(own.reason for own in verdicts.conflicts):
        counts = ", ".join(f"{count:,} {reason}" for reason, count in sorted(reasons.items()))
        log.warning(f"warning: some verdicts cannot be honoured: {counts}. Repair lists them in {CONFLICTS.name}/.")
    return verdicts


def settled_among(groups: DataFrame, given: Sequence[Verdict]) -> Settled:
    named = records_of(given)
    loosely = groups.withColumn("loose", F.regexp_replace("record_id", _FLOAT_ENDING, ""))
    spellings = {spelling for own in named for spelling in spellings_of(own)}
    ids = {own for (own,) in about(loosely, spellings, "loose").select("record_id").collect()}
    ids |= {own for (own,) in about(groups, named - ids).select("record_id").collect()} if named - ids else set()
    return settle(with_record_ids(given, ids), ids)


class Touched(NamedTuple):
    """The records that verdicts name, and the clusters that splitting left them in."""

    cluster_of: dict[str, str]
    group_of: dict[str, str]
    clusters: dict[str, Cluster]


NOTHING_TOUCHED = Touched({}, {}, {})


class Binder:
    """`clustered` has record_id, group_id, fit and entity_id, which names the cluster. `edges` are trees.EDGES."""

    def __init__(self, verdicts: Settled, clustered: DataFrame, labels: DataFrame, edges: DataFrame) -> None:
        self._verdicts, self._spark, self.touched = verdicts, clustered.sparkSession, NOTHING_TOUCHED
        self._joins: set[Join] = set()
        if not verdicts.standing:
            return
        found = about(clustered, records_of(verdicts.standing)).select("record_id", "entity_id", "group_id").collect()
        cluster_of, group_of = ({row[0]: row[place] for row in found} for place in (1, 2))
        reached = newest = set(cluster_of.values())
        for _ in range(_DEPTH):
            above = about(edges, newest, "child").select(*Join._fields).collect() if newest else []
            self._joins |= {Join(*row) for row in above}
            newest = {join.parent for join in self._joins} - reached
            reached = reached | newest
        self.touched = Touched(cluster_of, group_of, self._described(clustered, labels, reached, cluster_of))

    def with_verdicts(self, edges: DataFrame) -> DataFrame:
        """Add the joins that verdicts make, and drop those that they rule out."""
        if not self._verdicts.decisive:
            return edges
        carriers, dropped = bind_clusters(self._verdicts, self.touched.cluster_of, self.touched.clusters, self._joins)
        ends = pa.schema(map(EDGES.field, ("child", "parent")))
        dropped_ends = tables.from_rows(self._spark, (join[:2] for join in dropped), ends)
        return edges.join(F.broadcast(dropped_ends), ends.names, "left_anti").unionByName(self._edges(carriers))

    def with_records_moved(self, entities: DataFrame, scratch: tables.Scratch) -> tuple[DataFrame, DataFrame]:
        """Move the records that a verdict still speaks against. Also returns the EDGES that drew them."""
        decisive = self._verdicts.decisive
        if not decisive:
            return entities, self._edges([])
        entities = scratch.keep(entities)
        entity_of = as_dict(about(entities, records_of(decisive)).select("record_id", "entity_id"))
        sizes = as_dict(about(entities, set(entity_of.values()), "entity_id").groupBy("entity_id").count())
        if moves := bind_records(self._verdicts, entity_of, sizes):
            schema = pa.schema({"record_id": pa.string(), "moved_to": pa.string()})
            moved = entities.join(
                F.broadcast(tables.from_rows(self._spark, moves.items(), schema)), "record_id", "left"
            )
            smallest = F.min("record_id").over(Window.partitionBy(F.coalesce("moved_to", "entity_id")))
            entities = moved.withColumn("entity_id", smallest).select(entities.columns)
        return entities, self._edges(
            own for own in decisive if own.vote > 0 and len({*map(entity_of.get, own.pair)}) > 1
        )

    def _edges(self, verdicts: Iterable[Verdict]) -> DataFrame:
        parts = self.touched.group_of, self.touched.cluster_of
        rows = ((*own.pair, 1.0, "verdict", *(part[end] for part in parts for end in own.pair)) for own in verdicts)
        return tables.from_rows(self._spark, rows, EDGES)

    def _described(
        self, clustered: DataFrame, labels: DataFrame, clusters: set[str], named: Iterable[str]
    ) -> dict[str, Cluster]:
        schema = pa.schema({"record_id": pa.string(), "is_named": pa.bool_()})
        marks = F.broadcast(tables.from_rows(self._spark, ((own, True) for own in named), schema))
        members = (
            about(clustered, clusters, "entity_id").join(marks, "record_id", "left").join(labels, "record_id", "left")
        )
        spare = F.max(F.when(F.col("is_named").isNull(), F.struct("fit", "record_id")))["record_id"]
        # An oversized group was never compared. With a label of its own, it cannot be welded to another like it.
        label = F.when(F.count("fit") == 0, F.concat(F.lit("~oversized:"), "entity_id")).otherwise(F.min("label"))
        rows = members.groupBy("entity_id").agg(F.count("*"), label, spare).collect()
        return {row[0]: Cluster(*row) for row in rows}
