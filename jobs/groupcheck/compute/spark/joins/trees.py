"""Joining clusters into entities. Each join hangs one cluster below another, so an entity is a shallow tree."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from scipy.special import expit

from groupcheck.compute.spark import tables
from groupcheck.compute.spark.components.rounds import connected_components
from groupcheck.models.file import ModelFile
from groupcheck.resolve.doubts import DOUBTS, log_odds
from groupcheck.resolve.joining import reaches
from groupcheck.store.schemas import JOIN_KEY, JOINS

# The cluster of `source` joins that of `target`.
EDGES = pa.schema(
    [*(field for field in JOINS if field.name != "entity_id"), ("child", pa.string()), ("parent", pa.string())]
)
# Each cluster's likeliest suitor, whether or not it reaches the join cut.
CHOICES = pa.schema([*EDGES, ("is_made", pa.bool_()), *(DOUBTS.field(name) for name in DOUBTS.names[-3:])])


def choices_of_model(suitors: DataFrame, model: ModelFile, join_cut: float) -> DataFrame:
    """Return the CHOICES of the network for these rows of schemas.SUITORS."""
    model_bytes = suitors.sparkSession.sparkContext.broadcast(model.to_bytes())

    def choose(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        import torch  # here, so that only executors load it

        from groupcheck.models.join_batch import JoinArrays
        from groupcheck.models.join_network import join_logits, restore_join

        torch.set_num_threads(1)  # Spark already runs a task on every core
        own = ModelFile.from_bytes(model_bytes.value, "the model")
        network = restore_join(own)
        for rows in batches:
            arrays = JoinArrays(rows, own.features)
            found, logits = arrays.suitors, join_logits(network, arrays, torch.device("cpu"))[1]
            confidence = found.confidence(logits, network.size_caution)
            best = found.best(confidence, found.may_join(True) & ~(found.agree_on("group_id") & own.is_self_taught))
            carriers = (found.entries.field(end).take(best) for end in ("source", "target"))
            sides = (side.field(name).take(best) for name in ("group_id", "id") for side in (found.own, found.other))
            edges = [*carriers, expit(logits[best]), np.full(len(best), "model"), *sides]
            is_made, margin = reaches(confidence[best], join_cut), log_odds(confidence[best]) - log_odds(join_cut)
            yield pa.record_batch([*edges, is_made, margin, *found.both("size")[:, best]], schema=CHOICES)

    return suitors.mapInArrow(choose, tables.for_spark(CHOICES))


def without_chains(edges: DataFrame) -> DataFrame:
    """Drop the joins that are more than two below the top of their tree.

    Otherwise A like B, B like C and so on could chain records that have nothing in common.
    """
    above = edges.select("child", "parent").toDF("parent", "grandparent")
    has_parent = edges.select("child").toDF("grandparent")
    return edges.join(above, "parent", "left").join(has_parent, "grandparent", "left_anti").select(edges.columns)


def joins_by_labels(members: DataFrame) -> DataFrame:
    """Return the EDGES from every labelled cluster to the largest one with that label and the same join key."""
    labelled = members.where(F.col("label").isNotNull() & F.col(JOIN_KEY).isNotNull())
    clusters = labelled.groupBy(
        "label", JOIN_KEY, F.col("cluster.id").alias("child"), "cluster.group_id", "cluster.size"
    )
    own = clusters.agg(F.min("record_id").alias("source"))
    largest = F.min(F.struct(-F.col("size"), "child", "group_id", "source")).over(Window.partitionBy("label", JOIN_KEY))
    edges = own.withColumn("to", largest).withColumns(
        {
            "target": F.col("to.source"),
            "p_same": F.lit(1.0),
            "reason": F.lit("label"),
            "source_group_id": F.col("group_id"),
            "target_group_id": F.col("to.group_id"),
            "parent": F.col("to.child"),
        }
    )
    return edges.where("child != parent").select(EDGES.names)


def joined(clustered: DataFrame, edges: DataFrame, scratch: tables.Scratch, partitions: int) -> DataFrame:
    """Replace each record's entity_id, which names its cluster, with the smallest one of the cluster's tree."""
    trees = connected_components(edges.select("child", "parent").toDF("source", "target"), scratch, partitions)
    found = clustered.join(trees.toDF("entity_id", "tree"), "entity_id", "left")
    return found.withColumn("entity_id", F.coalesce("tree", "entity_id")).select(clustered.columns)
