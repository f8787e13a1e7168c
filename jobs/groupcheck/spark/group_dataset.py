"""Computing the features of groupDataset/ on the executors."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.config import Config
from groupcheck.features import state
from groupcheck.features.dataset import LABELS, group_rows
from groupcheck.features.encoder import Encoder
from groupcheck.features.state import FeatureState
from groupcheck.spark import tables
from groupcheck.spark.splits import SPLITS
from groupcheck.store import schemas

PARTITION_RECORDS = 100_000
# Groups go to Python in buckets: large enough for vectorised work to pay, small enough to bound its memory.
BUCKET_RECORDS = (500, 10_000)


def fit_features(records: DataFrame, config: Config, record_count: int) -> FeatureState:
    """Count tokens on the executors. Only the most common reach the driver, and their number is capped."""
    fields, real = config.field_types, config.not_placeholders

    def count(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (state.count_tokens(batch, fields, real) for batch in batches)

    counts = records.mapInArrow(count, "token long, count long").groupBy("token").agg(F.sum("count").alias("count"))
    common = counts.where(F.col("count") > state.UNLISTED_COUNT).orderBy(F.desc("count"), "token")
    # A second sort keeps the top-k merge on an executor; as the last operator, it would run on the driver.
    table = common.limit(state.MAX_TOKENS).sortWithinPartitions("token").toArrow().sort_by("token")
    rarity = record_count, table["token"].to_numpy(), table["count"].to_numpy()
    encoders = {name: Encoder.at(source) for name, source in config.encoders.items()}
    profiles = config.model.name == "gat-lstm"
    return FeatureState(fields, config.evidence, *rarity, encoders, profiles, real)


def with_entity_sizes(records: DataFrame) -> DataFrame:
    """How many records share each one's label, in any group: recall is measured against that."""
    sizes = records.where(F.col("label").isNotNull()).groupBy("label").agg(F.count("*").alias("entity_size"))
    return records.join(sizes, "label", "left").fillna({"entity_size": 0})


def dataset_rows(
    records: DataFrame, links: DataFrame, groups: DataFrame, features: FeatureState, record_count: int, partitions: int
) -> DataFrame:
    shared = records.sparkSession.sparkContext.broadcast(features)

    def build(own_records: pa.Table, own_links: pa.Table) -> pa.Table:
        return group_rows(own_records, own_links, shared.value)

    # New columns by toDF: Spark refuses a cogroup whose two sides hold the very same column.
    links = links.join(groups.select("record_id", "group_id").toDF("source", "group_id"), "source")
    buckets = -(-record_count // int(np.clip(record_count // (8 * partitions), *BUCKET_RECORDS)))
    # Another seed than the split's, so that every file holds every split.
    bucket = F.pmod(F.xxhash64(F.lit("bucket"), "group_id"), buckets)
    by_bucket = [
        frame.withColumn("bucket", bucket).repartition(partitions, "bucket").groupBy("bucket")
        for frame in (records, links)
    ]
    return by_bucket[0].cogroup(by_bucket[1]).applyInArrow(build, tables.for_spark(schemas.DATASET))


def count_groups(dataset: DataFrame) -> dict[str, dict[str, int]]:
    counts = {label: F.count_if(F.col("label") == label) for label in LABELS}
    counts["agreeing"] = F.count_if((F.col("label") == "unknown") & (F.col("labelled") > 1))
    found = {split: own for split, *own in dataset.groupBy("split").agg(*counts.values()).collect()}
    return {split: dict(zip(counts, found.get(split, [0] * len(counts)), strict=True)) for split in SPLITS}
