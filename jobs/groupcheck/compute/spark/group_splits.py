"""Splitting the scored groups on the executors, and finding their close calls in the same pass."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from groupcheck.compute.spark import reuse, tables
from groupcheck.compute.spark.knowledge import labels_only, with_labels
from groupcheck.compute.spark.session import Session
from groupcheck.config.flags import Arguments
from groupcheck.features.dataset import as_lists
from groupcheck.resolve.doubts import DOUBTS, doubts_in
from groupcheck.resolve.entities import REPAIRED_SCHEMA, repair_rows
from groupcheck.store import schemas
from groupcheck.store.outputs import GROUP_SPLITS, GROUPS, KNOWLEDGE, PAIR_SCORES
from groupcheck.store.schemas import DIGEST

SCHEMA = pa.schema([*REPAIRED_SCHEMA, ("size", pa.int64()), ("doubts", pa.list_(pa.struct(DOUBTS)))])


def write_splits(
    session: Session, arguments: Arguments, cuts: tuple[float, float], votes: pa.Table, basis: str, folder: str
) -> dict[str, int]:
    """Stage groupSplits/, at the cut and the bolder cut. Returns, for the manifest, how many groups were reused."""
    work, details = session.work, {}
    scores, knowledge = tables.read_groups(session.spark, work, PAIR_SCORES, digest=True), work.path(KNOWLEDGE)
    votes_by_group = _digests_of_votes(session, votes)

    def with_digests(labelled: DataFrame) -> DataFrame:
        inputs: list[Column | str] = [F.lit(basis), DIGEST, "record_entities"]
        if votes_by_group is not None:
            labelled, inputs = labelled.join(F.broadcast(votes_by_group), "group_id", "left"), [*inputs, "votes"]
        return labelled.withColumn(DIGEST, F.when(F.col(DIGEST).isNotNull(), F.xxhash64(*inputs)))

    if (earlier := reuse.earlier_rows(session, arguments, GROUP_SPLITS, SCHEMA, basis)) is None:
        rows = _split(with_digests(with_labels(scores, knowledge)), cuts, votes)
    else:
        wanted = with_digests(labels_only(scores, knowledge)).select(reuse.KEYS)
        changed, reused, count = reuse.divide(wanted, earlier, tables.Scratch(f"{folder}/reuse"))
        rows = _split(with_labels(scores.drop(DIGEST).join(changed, "group_id"), knowledge), cuts, votes)
        rows, details[reuse.REUSED] = rows.unionByName(reused), count
        reuse.report("splits", count, work.manifest(PAIR_SCORES)["groups"])
    tables.write(rows, work.staged(folder, GROUP_SPLITS), schemas.with_digest(SCHEMA))
    return details


def _digests_of_votes(session: Session, votes: pa.Table) -> DataFrame | None:
    if not len(votes):
        return None
    groups = tables.read(session.spark, session.work.path(GROUPS), schemas.GROUPS)
    found = session.spark.createDataFrame(votes)
    for end in ("source", "target"):
        found = groups.toDF(end, f"{end}_group").join(F.broadcast(found), end)
    inside = found.where("source_group = target_group").groupBy(F.col("source_group").alias("group_id"))
    return inside.agg(
        F.xxhash64(F.sort_array(F.collect_list(F.struct("source", "target", F.col("vote").cast("long"))))).alias(
            "votes"
        )
    )


def _split(scores: DataFrame, cuts: tuple[float, float], votes: pa.Table) -> DataFrame:
    shared = scores.sparkSession.sparkContext.broadcast(votes)

    def split(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (split_rows(rows, cuts, shared.value) for rows in batches)

    return scores.mapInArrow(split, tables.for_spark(schemas.with_digest(SCHEMA)))


def split_rows(rows: pa.RecordBatch, cuts: tuple[float, float], votes: pa.Table) -> pa.RecordBatch:
    doubts = _by_group(pa.Table.from_batches(doubts_in(rows, *cuts, votes), DOUBTS), rows)
    columns = [*repair_rows(rows, *cuts, votes).columns, rows["size"], doubts, rows[DIGEST]]
    return pa.record_batch(columns, schema=schemas.with_digest(SCHEMA))


def _by_group(doubts: pa.Table, rows: pa.RecordBatch) -> pa.Array:
    place = pc.index_in(doubts["source"], rows["record_ids"].flatten()).to_numpy()
    group = np.cumsum(rows["record_ids"].value_lengths().to_numpy()).searchsorted(place, "right")
    offsets = np.cumulative_sum(np.bincount(group, minlength=len(rows)), include_initial=True)
    columns = [column.combine_chunks() for column in doubts.take(np.argsort(group, kind="stable")).columns]
    return as_lists(offsets, pa.StructArray.from_arrays(columns, fields=list(DOUBTS)))
