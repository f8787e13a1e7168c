"""Finding the records that verdicts name, and applying what resolve.binding decides for them.

The driver collects only what the verdicts touch, and their number is limited.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from groupcheck.compute.spark import tables
from groupcheck.compute.spark.joins.trees import EDGES
from groupcheck.compute.spark.queries import as_dict
from groupcheck.compute.spark.session import Session
from groupcheck.config.verdicts import VerdictSource
from groupcheck.console import log
from groupcheck.curation.samples import Records
from groupcheck.curation.verdict_sources import read_entries, spellings_of, with_record_ids
from groupcheck.errors import InputError
from groupcheck.resolve.binding import Cluster, Join, bind_clusters, bind_records
from groupcheck.resolve.entries import Entry, Verdict
from groupcheck.resolve.stand_ins import Member, new_stand_ins, still_needed
from groupcheck.resolve.verdicts import NO_VERDICTS, Settled, moves_among, records_of, settle, used_stand_ins
from groupcheck.store import manifests, schemas, storage
from groupcheck.store.outputs import CONFLICTS, ENTITIES, GROUPS

_DEPTH = 3  # of a tree of joins: two by the model, and one by labels
_MOST_MEMBERS = 1000  # of each part of an entity, among which a stand-in is chosen
_FLOAT_ENDING = r"\.0+$"


def about(frame: DataFrame, values: Iterable[str], column: str = "record_id") -> DataFrame:
    """Keep the rows that have one of these values in `column`."""
    wanted = tables.from_rows(frame.sparkSession, zip(values), pa.schema({column: pa.string()}))
    return frame.join(F.broadcast(wanted), column, "left_semi")


def settled_verdicts(session: Session, source: VerdictSource | None) -> Settled:
    work = session.work
    paths = [work.root, *session.working_paths[1:]]
    if not (entries := read_entries(source, paths, Records.of_run(work.root), keep_as=work.access)):
        return NO_VERDICTS
    if not storage.exists(path := work.path(GROUPS)):  # a dataset may be trained on by itself
        return settle(given := [entry.said for entry in entries], records_of(given))
    verdicts = settled_among(tables.read(session.spark, path, schemas.GROUPS), entries, session.working_paths[-1])
    if reasons := Counter(own.reason for own in verdicts.conflicts):
        counts = ", ".join(f"{count:,} {reason}" for reason, count in sorted(reasons.items()))
        log.warning(f"warning: some verdicts cannot be honoured: {counts}. Repair lists them in {CONFLICTS.name}/.")
    return verdicts


def settled_among(groups: DataFrame, entries: Sequence[Entry], last_run: str | None = None) -> Settled:
    """`last_run` is the working path whose entities, if it has any, show which records were with a deleted one."""
    named = records_of(said := [entry.said for entry in entries])
    loosely = groups.withColumn("loose", F.regexp_replace("record_id", _FLOAT_ENDING, ""))
    ids = _ids_in(about(loosely, {spelling for record in named for spelling in spellings_of(record)}, "loose"))
    ids |= _ids_in(about(groups, named - ids)) if named - ids else set()
    given = with_record_ids(said, ids)
    entries = [entry._replace(said=verdict) for entry, verdict in zip(entries, given, strict=True)]
    stand_ins = _stand_ins(groups, entries, ids, last_run) if last_run else []
    ids |= _ids_in(about(groups, records_of(stand_ins))) if stand_ins else set()
    verdicts = settle(given, ids, stand_ins)
    return verdicts._replace(moves=moves_among(entries, verdicts))


def _ids_in(frame: DataFrame) -> set[str]:
    return {record for (record,) in frame.select("record_id").collect()}


def _stand_ins(groups: DataFrame, entries: Sequence[Entry], ids: set[str], last_run: str) -> list[Verdict]:
    same = [entry.said for entry in entries if entry.said.vote > 0]
    if records_of(same) <= ids:
        return []
    try:
        manifests.verify(last_run, ENTITIES)
    except InputError:  # there is no earlier run, or a damaged one that this run is to replace
        return []
    kept: list[Verdict] = []
    with suppress(InputError):
        kept = still_needed(used_stand_ins(last_run), same, ids)
    entities = tables.read(groups.sparkSession, f"{last_run}/{ENTITIES.name}", schemas.ENTITIES)
    columns, present = ("record_id", "entity_id", "group_id"), groups.select("record_id")
    were_there = about(entities, records_of(same + kept) - ids).join(present, "record_id", "left_anti")
    if not (gone := [Member(*row) for row in were_there.select(*columns).collect()]):
        return kept
    remaining = about(entities, {record.entity for record in gone}, "entity_id").join(present, "record_id", "left_semi")
    order = F.desc("fit"), "record_id"
    rank = F.row_number().over(Window.partitionBy("entity_id", "group_id").orderBy(*order))
    typical = remaining.withColumn("rank", rank).where(F.col("rank") <= _MOST_MEMBERS).orderBy(*order)
    members = defaultdict(list)
    for row in typical.select(*columns).collect():
        members[row.entity_id].append(Member(*row))
    joins = [entry.said for entry in entries if entry.kind == "join" and entry.said.vote > 0]
    return kept + new_stand_ins(same + kept, joins, gone, members)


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
