"""Comparing the candidates, and gathering each cluster's suitors into one row."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import Broadcast
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from groupcheck.compute.spark import tables
from groupcheck.compute.spark.joins.candidates import candidate_pairs
from groupcheck.compute.spark.joins.comparisons import StoredComparisons
from groupcheck.compute.spark.joins.members import fields_of
from groupcheck.features.cluster_pairs import compare_clusters
from groupcheck.features.pairs import Pairs
from groupcheck.features.state import FeatureState
from groupcheck.store import schemas
from groupcheck.store.schemas import DIGEST

MOST_SUITORS = 64
# Records go to Python in buckets of about this many, with their candidates.
BUCKET_RECORDS = 10_000

Wanted = Callable[[Column], Column]  # of a schemas.CLUSTER


def suitor_rows(
    members: DataFrame,
    links: DataFrame,
    features: FeatureState,
    wanted: Wanted,
    record_count: int,
    scratch: tables.Scratch,
    stored: StoredComparisons | None = None,
) -> DataFrame:
    """Return a row of schemas.SUITORS for each `wanted` cluster that has any. `members` should be a stored table."""
    context = members.sparkSession.sparkContext
    shared = context.broadcast(features)
    buckets = max(-(-record_count // BUCKET_RECORDS), context.defaultParallelism)
    pairs = candidate_pairs(members, links, shared, buckets)
    # By both clusters, so that their pairs stay together, and a cluster with many suitors is spread over the buckets.
    pairs = pairs.withColumn("bucket", F.pmod(F.xxhash64("a_cluster", "b_cluster"), buckets))
    members = members.withColumn("wanted", wanted(F.col("cluster")))
    partitions = min(buckets, max(4 * context.defaultParallelism, buckets // 10))

    def compare(own: DataFrame) -> DataFrame:
        return _compared(own, members, shared, partitions)

    compared = stored.write(pairs, members, features, compare) if stored else compare(scratch.keep(pairs))
    return _gathered(compared, wanted)


def _compared(pairs: DataFrame, members: DataFrame, features: Broadcast[FeatureState], partitions: int) -> DataFrame:
    """Return rows of schemas.CLUSTER_PAIRS, with the digest of their pairs if those have one."""
    needed = pairs.select("bucket", F.explode(F.array("a", "b")).alias("node")).distinct().toDF("place", "node")
    by_pair, by_record = (
        frame.repartition(partitions, key).groupBy(key)
        for frame, key in ((pairs, "bucket"), (members.join(needed, "node"), "place"))
    )

    def compare(own_pairs: pa.Table, own_records: pa.Table) -> pa.Table:
        return _compare(own_pairs, own_records, features.value)

    schema = schemas.with_digest(schemas.CLUSTER_PAIRS) if DIGEST in pairs.columns else schemas.CLUSTER_PAIRS
    return by_pair.cogroup(by_record).applyInArrow(compare, tables.for_spark(schema))


def _compare(pairs: pa.Table, records: pa.Table, features: FeatureState) -> pa.Table:
    pairs, records = pairs.sort_by([("a", "ascending"), ("b", "ascending")]), records.sort_by("node")
    a, b = (np.searchsorted(records["node"].to_numpy(), pairs[end].to_numpy()) for end in "ab")
    wanted = records["wanted"].to_numpy()
    kept = wanted[a] | wanted[b]
    if not kept.any():
        return schemas.CLUSTER_PAIRS.empty_table()
    used, ends = np.unique(np.r_[a[kept], b[kept]], return_inverse=True)
    records, pairs, (a, b) = records.take(used), pairs.filter(kept), ends.reshape(2, -1)
    linked, scores = (pairs[name].to_numpy() for name in ("linked", "score"))
    rows = compare_clusters(records, fields_of(records, features), Pairs(a, b), linked, scores, features)
    if DIGEST not in pairs.column_names:
        return rows
    source, target = (pc.index_in(rows[end], records["record_id"]).to_numpy() for end in ("source", "target"))
    carriers = np.searchsorted(a * len(records) + b, source.astype(np.int64) * len(records) + target)
    return rows.append_column(DIGEST, pairs[DIGEST].take(carriers))


def _gathered(compared: DataFrame, wanted: Wanted) -> DataFrame:
    names = schemas.CLUSTER_PAIRS.names
    reverse = F.struct(*(F.col(schemas.REVERSED.get(name, name)).alias(name) for name in names))
    both = compared.select(F.inline(F.array(F.struct(*names), reverse))).where(wanted(F.col("own")))
    most_pairs_first = Window.partitionBy("cluster_id").orderBy(F.desc("pairs"), F.desc("other.size"), "other.id")
    both = both.withColumn("cluster_id", F.col("own.id")).withColumn("place", F.row_number().over(most_pairs_first))
    # Sorted, so that a row does not depend on the order in which its suitors arrived.
    suitors = F.sort_array(F.collect_list(F.struct(*(field.name for field in schemas.SUITOR))))
    kept = both.where(F.col("place") <= MOST_SUITORS).groupBy("cluster_id")
    rows = kept.agg(F.first("own").alias("own"), suitors.alias("suitors"))
    return rows.withColumn("split", F.col("own.split")).select(schemas.SUITORS.names)
