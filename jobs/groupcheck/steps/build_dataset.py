"""groups/ to groupDataset/: one row for each group of two or more, with its graph, features, label and split."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck import storage
from groupcheck.config import Config, parse_config
from groupcheck.console import log
from groupcheck.features import state
from groupcheck.features.dataset import LABELS, group_rows, pair_feature_names
from groupcheck.features.encoder import Encoder
from groupcheck.features.state import FeatureState
from groupcheck.features.structure import NODE_FEATURES
from groupcheck.models.file import ModelFile
from groupcheck.params import Arguments
from groupcheck.steps import tables
from groupcheck.steps.session import Session
from groupcheck.steps.splits import SPLITS, assign_splits
from groupcheck.steps.summarize import summarize
from groupcheck.workdir import DATASET, GROUPS, INPUTS

PARTITION_RECORDS = 100_000
# Groups go to Python in buckets: large enough for vectorised work to pay, small enough to bound its memory.
BUCKET_RECORDS = (500, 10_000)


def run(session: Session, arguments: Arguments) -> None:
    work = session.work
    manifest = work.manifest(GROUPS)
    work.check_same_build(INPUTS)
    config = parse_config(manifest["config"], work.path(GROUPS))
    features = None if arguments["model"] is None else ModelFile.load(arguments["model"]).features
    if features:
        features.check_fits(config)
    work.check_replaceable(DATASET)

    spark, record_count = session.spark, manifest["records"]
    records = tables.checked_records(spark, work.root, config.field_types)
    links = tables.checked_links(spark, work.root)
    all_groups = tables.read(spark, work.path(GROUPS), tables.GROUPS)
    groups = tables.within_limits(all_groups, work.root, manifest)
    partitions = session.partitions(record_count, PARTITION_RECORDS)
    features = features or fit_features(records, config, record_count)
    located = features.with_encoders_of(config)
    summary, quotes = summarize(all_groups, records, links, config)

    with work.scratch() as folder:
        scratch = tables.Scratch(folder)
        several = groups.groupBy("group_id").count().where("count > 1")
        records = with_entity_sizes(records).join(groups.join(several, "group_id", "left_semi"), "record_id")
        splits = assign_splits(scratch.keep(records.select("group_id", "split_by")), scratch, partitions)
        rows = dataset_rows(records.join(splits, "group_id"), links, groups, located, record_count, partitions)

        staged = f"{folder}/{DATASET.name}"
        counts = count_groups(tables.write(rows, staged, tables.DATASET, tables.STREAMED_ROW_GROUP_BYTES))
        storage.write(f"{staged}/{state.FILE_NAME}", features.to_bytes())
        details = {
            "build": manifest["build"],
            "config": manifest["config"],
            "groups": counts,
            "features": features.fingerprint(),
            "profiles": features.profiles,
            "nodeFeatures": NODE_FEATURES,
            "pairFeatures": pair_feature_names(features),
            "dataSummary": summary,
            "commonValues": quotes,
        }
        work.publish(folder, {DATASET: details})
    for split, by_label in counts.items():
        log.info(f"{split}: " + ", ".join(f"{by_label[label]:,} {label}" for label in LABELS))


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
    return by_bucket[0].cogroup(by_bucket[1]).applyInArrow(build, tables.for_spark(tables.DATASET))


def count_groups(dataset: DataFrame) -> dict[str, dict[str, int]]:
    counts = {label: F.count_if(F.col("label") == label) for label in LABELS}
    counts["agreeing"] = F.count_if((F.col("label") == "unknown") & (F.col("labelled") > 1))
    found = {split: own for split, *own in dataset.groupBy("split").agg(*counts.values()).collect()}
    return {split: dict(zip(counts, found.get(split, [0] * len(counts)), strict=True)) for split in SPLITS}
