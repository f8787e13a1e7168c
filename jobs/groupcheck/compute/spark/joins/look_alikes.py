"""Sampling the candidate pairs between whole groups. Most are false, and a self-taught model learns that from them."""

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.compute.spark import tables
from groupcheck.compute.spark.joins.candidates import candidate_pairs
from groupcheck.compute.spark.joins.members import fields_of, members_of
from groupcheck.compute.spark.joins.suitors import BUCKET_RECORDS
from groupcheck.compute.spark.session import Session
from groupcheck.config import Config
from groupcheck.features.compare import compare
from groupcheck.features.dataset import matrix_rows
from groupcheck.features.pairs import Pairs
from groupcheck.features.state import FeatureState
from groupcheck.store import schemas
from groupcheck.store.formats import Stored

SAMPLE_SIZE = 40_000
_BUCKETS = 4  # of the sample, for comparing it


def look_alikes(
    session: Session, groups: DataFrame, config: Config, features: FeatureState, built: Stored, scratch: tables.Scratch
) -> DataFrame:
    """Return rows of schemas.LOOK_ALIKES. `built` is the manifest of groups/."""
    spark, root = session.spark, session.work.root
    if not features.fields:
        return tables.from_rows(spark, [], schemas.LOOK_ALIKES)
    records = tables.checked_records(spark, root, config.field_types, bool(config.within))
    whole = groups.withColumns(dict.fromkeys(("entity_id", "whole_id"), F.col("group_id")))
    no_labels = records.select("record_id", "label", F.lit(0).cast("long").alias("entity_size")).limit(0)
    members = scratch.keep(members_of(whole, records, no_labels, features))

    shared = spark.sparkContext.broadcast(features)
    buckets = max(-(-built["records"] // BUCKET_RECORDS), spark.sparkContext.defaultParallelism)
    pairs = candidate_pairs(members, tables.strong_and_weak_links(spark, root, built), shared, buckets)
    pairs = pairs.orderBy(F.xxhash64("a", "b")).limit(SAMPLE_SIZE)
    pairs = scratch.keep(pairs.select("a", "b", "linked", F.pmod("a", _BUCKETS).alias("bucket")))
    needed = pairs.select("bucket", F.explode(F.array("a", "b"))).distinct().toDF("place", "node")

    def compared(own_pairs: pa.Table, own_records: pa.Table) -> pa.Table:
        own_records = own_records.sort_by("node")
        ends = (np.searchsorted(own_records["node"].to_numpy(), own_pairs[end].to_numpy()) for end in "ab")
        matrix = compare(fields_of(own_records, shared.value), Pairs(*ends)).T
        return pa.table(
            [own_pairs["linked"], matrix_rows(np.arange(len(matrix) + 1), matrix)], schema=schemas.LOOK_ALIKES
        )

    by_bucket = pairs.groupBy("bucket").cogroup(members.drop("cluster").join(needed, "node").groupBy("place"))
    return by_bucket.applyInArrow(compared, tables.for_spark(schemas.LOOK_ALIKES))
