"""Assigning groups to the training, validation and test splits. A hash decides, so every run gives the same result."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.compute.spark.components.rounds import connected_components
from groupcheck.compute.spark.tables import Scratch
from groupcheck.resolve.truth import LARGE_GROUP

SPLITS = ("train", "validation", "test")
LARGEST_HELD_OUT = 0.25  # as a share of the records
LABEL_KEY = "~label:"  # before a label that ties groups, to tell it from a value of splitBy


def assign_splits(records: DataFrame, scratch: Scratch, partitions: int, by_label: bool = False) -> DataFrame:
    """Return each group's `split`, in the ratio 80 : 10 : 10, from records with `group_id` and `split_by`.

    No value of splitBy may straddle two splits, so a group that holds two values ties them together. All tied values
    use the hash of the smallest. A group with no value uses the hash of its id. With `by_label`, the records' `label`
    ties groups in the same way, so that no entity straddles two splits either.

    Tied groups that hold over a quarter of the records always go to training, which would have too little without them.
    """
    values = F.array("split_by", F.concat(F.lit(LABEL_KEY), "label")) if by_label else F.array("split_by")
    keys = records.groupBy("group_id").agg(F.min(F.array_min(values)).alias("key"), F.count("*").alias("size"))
    records = records.select("group_id", F.explode(values).alias("split_by"))
    ties = records.join(keys, "group_id").where(F.col("split_by") != F.col("key"))
    ties = scratch.keep(ties.select(F.col("key").alias("source"), F.col("split_by").alias("target")).distinct())
    smallest = connected_components(ties, scratch, partitions).toDF("key", "smallest")
    tied = keys.join(smallest, "key", "left").withColumn("tie", F.coalesce("smallest", "key", "group_id"))
    least = keys.agg(F.greatest(LARGEST_HELD_OUT * F.sum("size"), F.lit(LARGE_GROUP)).alias("least"))
    sizes = tied.groupBy("tie").agg(F.sum("size").alias("records")).crossJoin(F.broadcast(least))
    dominant = sizes.where("records > least").select("tie", F.lit(True).alias("dominates"))
    tied, tenth = tied.join(F.broadcast(dominant), "tie", "left"), F.pmod(F.xxhash64("tie"), 10)
    split = F.when(F.col("dominates") | (tenth > 1), "train").when(tenth == 0, "test").otherwise("validation")
    return tied.select("group_id", split.alias("split"))
