"""Comparing the candidates, and gathering each cluster's suitors into one row."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from groupcheck.features.cluster_pairs import compare_clusters
from groupcheck.features.pairs import Pairs
from groupcheck.features.state import FeatureState
from groupcheck.spark import tables
from groupcheck.spark.joins.candidates import candidate_pairs
from groupcheck.spark.joins.members import fields_of
from groupcheck.store import schemas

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
) -> DataFrame:
    """Return a row of schemas.SUITORS for each `wanted` cluster that has any. `members` should be a stored table."""
    context = members.sparkSession.sparkContext
    shared = context.broadcast(features)
    buckets = max(-(-record_count // BUCKET_RECORDS), context.defaultParallelism)
    pairs = candidate_pairs(members, links, shared, buckets)
    # By both clusters, so that their pairs stay together, and a cluster with many suitors is spread over the buckets.
    pairs = scratch.keep(pairs.withColumn("bucket", F.pmod(F.xxhash64("a_cluster", "b_cluster"), buckets)))
    needed = pairs.select("bucket", F.explode(F.array("a", "b")).alias("node")).distinct().toDF("place", "node")
    records = members.withColumn("wanted", wanted(F.col("cluster"))).join(needed, "node")

    def compare(own_pairs: pa.Table, own_records: pa.Table) -> pa.Table:
        return _compare(own_pairs, own_records, shared.value)

    partitions = min(buckets, max(4 * context.defaultParallelism, buckets // 10))
    by_pair, by_record = (
        frame.repartition(partitions, key).groupBy(key) for frame, key in ((pairs, "bucket"), (records, "place"))
    )
    compared = by_pair.cogroup(by_record).applyInArrow(compare, tables.for_spark(schemas.CLUSTER_PAIRS))
    return _gathered(compared, wanted)


def _compare(pairs: pa.Table, records: pa.Table, features: FeatureState) -> pa.Table:
    pairs, records = pairs.sort_by([("a", "ascending"), ("b", "ascending")]), records.sort_by("node")
    a, b = (np.searchsorted(records["node"].to_numpy(), pairs[end].to_numpy()) for end in "ab")
    wanted = records["wanted"].to_numpy()
    kept = wanted[a] | wanted[b]
    if not kept.any():
        return schemas.CLUSTER_PAIRS.empty_table()
    used, ends = np.unique(np.r_[a[kept], b[kept]], return_inverse=True)
    records, (linked, scores) = records.take(used), (pairs[name].to_numpy()[kept] for name in ("linked", "score"))
    return compare_clusters(
        records, fields_of(records, features), Pairs(*ends.reshape(2, -1)), linked, scores, features
    )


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
