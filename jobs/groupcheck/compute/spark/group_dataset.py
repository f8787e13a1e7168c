"""Computing the features of groupDataset/ on the executors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from groupcheck.compute.spark import tables
from groupcheck.config import Config
from groupcheck.drift.data_summary import DataSummary, Quotes
from groupcheck.features import state
from groupcheck.features.dataset import feature_rows
from groupcheck.features.state import FeatureState
from groupcheck.store import schemas
from groupcheck.store.formats import Stored

PARTITION_RECORDS = 100_000
# Groups go to Python in buckets: large enough for vectorised work to pay, small enough to bound its memory.
BUCKET_RECORDS = (500, 10_000)


class WrittenDataset(NamedTuple):
    """What the manifests need to know of a dataset that has been staged."""

    features: FeatureState
    buckets: int
    counts: dict[str, dict[str, int]]  # of the groups, by split and label
    summary: DataSummary
    quotes: Quotes
    reuse: Stored


def fit_features(records: DataFrame, config: Config, record_count: int) -> FeatureState:
    """Count tokens on the executors. Only the most common tokens reach the driver, and their number is capped."""
    fields, real = config.field_types, config.not_placeholders

    def count(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (state.count_tokens(batch, fields, real) for batch in batches)

    counts = records.mapInArrow(count, "token long, count long").groupBy("token").agg(F.sum("count").alias("count"))
    common = counts.where(F.col("count") > state.UNLISTED_COUNT).orderBy(F.desc("count"), "token")
    # A second sort keeps the top-k merge on an executor; as the last operator, it would run on the driver.
    return state.fitted(config, record_count, common.limit(state.MAX_TOKENS).sortWithinPartitions("token").toArrow())


def bucket_count(record_count: int, partitions: int) -> int:
    return -(-record_count // int(np.clip(record_count // (8 * partitions), *BUCKET_RECORDS)))


def bucket_of_group(buckets: int) -> Column:
    # The hash has another seed than that of the splits, so that every file holds groups of every split.
    return F.pmod(F.xxhash64(F.lit("bucket"), "group_id"), buckets)


def dataset_rows(
    records: DataFrame, links: DataFrame, groups: DataFrame, features: FeatureState, record_count: int, partitions: int
) -> DataFrame:
    """Compute the rows of groupDataset/. `records` must have group_id and split, and may have the group's digest.

    `groups` is needed only if the links lack their group_id.
    """
    has_digest = schemas.DIGEST in records.columns
    shared = records.sparkSession.sparkContext.broadcast(features)

    def build(bucket: tuple[pa.Scalar, ...], bucket_records: pa.Table, bucket_links: pa.Table) -> pa.Table:
        rows = feature_rows(bucket_records, bucket_links, shared.value)
        rows = rows.append_column("bucket", pa.repeat(bucket[0], len(rows)))
        if not has_digest:
            return rows
        first = pc.index_in(rows["group_id"], bucket_records["group_id"])
        return rows.append_column(schemas.DIGEST, bucket_records[schemas.DIGEST].take(first))

    if "group_id" not in links.columns:
        # toDF makes new columns. Spark refuses a cogroup whose two sides hold the very same column.
        links = links.join(groups.select("record_id", "group_id").toDF("source", "group_id"), "source")
    bucket = bucket_of_group(bucket_count(record_count, partitions))
    by_bucket = [
        frame.withColumn("bucket", bucket).repartition(partitions, "bucket").groupBy("bucket")
        for frame in (records, links)
    ]
    schema = schemas.with_digest(schemas.DATASET) if has_digest else schemas.DATASET
    return by_bucket[0].cogroup(by_bucket[1]).applyInArrow(build, tables.for_spark(schema))


def in_bucket_order(rows: DataFrame, partitions: int) -> DataFrame:
    """Bring each bucket's rows together, or a batch of them would need the facts of every bucket."""
    return rows.repartition(partitions, "bucket").sortWithinPartitions("bucket", "group_id")
