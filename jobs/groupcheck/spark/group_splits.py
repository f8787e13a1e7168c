"""Splitting the scored groups on the executors, and finding their close calls in the same pass."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from groupcheck.config.flags import Arguments
from groupcheck.features.dataset import as_lists
from groupcheck.resolve.doubts import DOUBTS, doubts_in
from groupcheck.resolve.entities import REPAIRED_SCHEMA, repair_rows
from groupcheck.spark import reuse, tables
from groupcheck.spark.knowledge import labels_only, with_labels
from groupcheck.spark.session import Session
from groupcheck.store import schemas
from groupcheck.store.outputs import GROUP_SPLITS, GROUPS, KNOWLEDGE, PAIR_SCORES
from groupcheck.store.schemas import DIGEST

SCHEMA = pa.schema([*REPAIRED_SCHEMA, ("size", pa.int64()), ("doubts", pa.list_(pa.struct(DOUBTS)))])


class Splits(NamedTuple):
    rows: DataFrame  # of SCHEMA, stored
    details: dict[str, str | int]  # for the manifest


def write_splits(
    session: Session, arguments: Arguments, cuts: tuple[float, float], votes: pa.Table, scratch: tables.Scratch
) -> Splits:
    """Stage groupSplits/. `cuts` are the cut and the bolder cut."""
    work, scoring = session.work, session.work.manifest(PAIR_SCORES)
    scores, knowledge = tables.read_groups(session.spark, work, PAIR_SCORES, digest=True), work.path(KNOWLEDGE)
    basis = reuse.basis_of(scoring.get(reuse.BASIS), cuts)
    details: dict[str, str | int] = {reuse.BASIS: basis}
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
        changed, reused, count = reuse.divide(wanted, earlier, scratch)
        rows = _split(with_labels(scores.drop(DIGEST).join(changed, "group_id"), knowledge), cuts, votes)
        rows, details[reuse.REUSED] = rows.unionByName(reused), count
        reuse.report("splits", count, scoring["groups"])
    path = work.staged(scratch.folder, GROUP_SPLITS)
    return Splits(tables.write(rows, path, schemas.with_digest(SCHEMA)), details)


def _digests_of_votes(session: Session, votes: pa.Table) -> DataFrame | None:
    if not len(votes):
        return None
    groups = tables.read(session.spark, session.work.path(GROUPS), schemas.GROUPS)
    found = session.spark.createDataFrame(votes)
    for end in ("source", "target"):
        found = groups.toDF(end, f"{end}_group").join(F.broadcast(found), end)
    inside = found.where("source_group = target_group").groupBy(F.col("source_group").alias("group_id"))
    return inside.agg(F.xxhash64(F.sort_array(F.collect_list(F.struct("source", "target", "vote")))).alias("votes"))


def _split(scores: DataFrame, cuts: tuple[float, float], votes: pa.Table) -> DataFrame:
    shared, schema = scores.sparkSession.sparkContext.broadcast(votes), schemas.with_digest(SCHEMA)

    def split(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for rows in batches:
            repaired = repair_rows(rows, *cuts, shared.value)
            doubts = pa.Table.from_batches(doubts_in(rows, *cuts, shared.value), DOUBTS)
            yield pa.record_batch(
                [*repaired.columns, rows["size"], _by_group(doubts, rows), rows[DIGEST]], schema=schema
            )

    return scores.mapInArrow(split, tables.for_spark(schema))


def _by_group(doubts: pa.Table, rows: pa.RecordBatch) -> pa.Array:
    place = pc.index_in(doubts["source"], rows["record_ids"].flatten()).to_numpy()
    group = np.cumsum(rows["record_ids"].value_lengths().to_numpy()).searchsorted(place, "right")
    offsets = np.cumulative_sum(np.bincount(group, minlength=len(rows)), include_initial=True)
    columns = [column.combine_chunks() for column in doubts.take(np.argsort(group, kind="stable")).columns]
    return as_lists(offsets, pa.StructArray.from_arrays(columns, fields=list(DOUBTS)))
