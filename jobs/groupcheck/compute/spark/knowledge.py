"""Writing the table of what is known, and joining it to a DataFrame of groups."""

from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from groupcheck.compute.spark import tables
from groupcheck.compute.spark.group_dataset import bucket_of_group
from groupcheck.compute.spark.splits import SPLITS
from groupcheck.resolve.knowledge import ROW_GROUP_BYTES, Knowledge
from groupcheck.resolve.truth import FROM_LABEL_COLUMN, LABELS, LARGE_GROUP, UNKNOWN, with_record_truth
from groupcheck.store import schemas

_NOT_NEEDED_FOR_LABELS = (
    "pair_a",
    "pair_b",
    "pair_linked",
    "p_same",
    "node_features",
    "node_profiles",
    "pair_features",
)


def facts_from_labels(records: DataFrame) -> DataFrame:
    """A fact for every record that has a label, also if it is alone in its group. Each keeps its group_id."""
    labelled = with_entity_sizes(records.select("record_id", "group_id", "label").where(F.col("label").isNotNull()))
    about_no_pair = {"other_id": F.lit(None).cast("string"), "same": F.lit(None).cast("boolean")}
    return labelled.withColumns(about_no_pair | {"origin": F.lit(FROM_LABEL_COLUMN), "weight": F.lit(1).cast("float")})


def with_entity_sizes(records: DataFrame) -> DataFrame:
    """Add how many records have the same label, in all groups. Recall is measured against that number."""
    sizes = records.where(F.col("label").isNotNull()).groupBy("label").agg(F.count("*").alias("entity_size"))
    return records.join(sizes, "label", "left").fillna({"entity_size": 0})


def write_knowledge(facts: DataFrame, buckets: int, path: str) -> None:
    """Store each fact in the bucket of its record's group. `buckets` must be the dataset's number of them."""
    placed = facts.withColumn("bucket", bucket_of_group(buckets))
    tables.write(placed.orderBy("bucket"), path, schemas.KNOWLEDGE, ROW_GROUP_BYTES)


def with_labels(groups: DataFrame, knowledge_path: str) -> DataFrame:
    """Add schemas.RECORD_TRUTH to rows of groupDataset/ or pairScores/, unless they already hold labels."""
    if "record_entities" in groups.columns:
        return groups

    def join(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        knowledge = Knowledge(knowledge_path)
        return (with_record_truth(rows, knowledge.about(rows)) for rows in batches)

    return groups.mapInArrow(join, StructType([*groups.schema, *tables.for_spark(schemas.RECORD_TRUTH)]))


def labels_only(groups: DataFrame, knowledge_path: str) -> DataFrame:
    """Like `with_labels`, but drop the pairs and features first, so that they need not pass through Python."""
    return with_labels(groups.drop(*_NOT_NEEDED_FOR_LABELS), knowledge_path)


def with_labels_prove(groups: DataFrame) -> DataFrame:
    """Add labels_prove, which says whether the labels prove a group correct or wrong. The rows must hold labels."""
    known = F.array_remove("record_entities", UNKNOWN)
    proof = F.when(F.array_min(known) != F.array_max(known), "wrong").when(F.size(known) == F.col("size"), "correct")
    return groups.withColumn("labels_prove", proof.otherwise("unknown"))


def count_groups(dataset: DataFrame) -> dict[str, dict[str, int]]:
    """Count the groups of each split by their label. `agreeing` are the unknown ones that have two or more labels.

    `largeWrong` are the wrong ones with so many labels that they are trained on in parts.
    """
    counts = {label: F.count_if(F.col("label") == label) for label in LABELS}
    counts["agreeing"] = F.count_if((F.col("label") == "unknown") & (F.col("labelled") > 1))
    counts["largeWrong"] = F.count_if((F.col("label") == "wrong") & (F.col("labelled") > LARGE_GROUP))
    found = {split: figures for split, *figures in dataset.groupBy("split").agg(*counts.values()).collect()}
    return {split: dict(zip(counts, found.get(split, [0] * len(counts)), strict=True)) for split in SPLITS}
