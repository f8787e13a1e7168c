"""Assigning groups to the training, validation and test splits. A hash decides, so every run gives the same result."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.spark.components.rounds import connected_components
from groupcheck.spark.tables import Scratch

SPLITS = ("train", "validation", "test")


def assign_splits(records: DataFrame, scratch: Scratch, partitions: int) -> DataFrame:
    """Return each group's `split`, in the ratio 80 : 10 : 10, from records with `group_id` and `split_by`.

    No value of splitBy may straddle two splits, so a group that holds two values ties them together. All tied values
    use the hash of the smallest. A group with no value uses the hash of its id.
    """
    keys = records.groupBy("group_id").agg(F.min("split_by").alias("key"))
    ties = records.join(keys, "group_id").where(F.col("split_by") != F.col("key"))
    ties = scratch.keep(ties.select(F.col("key").alias("source"), F.col("split_by").alias("target")).distinct())
    smallest = connected_components(ties, scratch, partitions).toDF("key", "smallest")
    tenth = F.pmod(F.xxhash64(F.coalesce("smallest", "key", "group_id")), 10)
    split = F.when(tenth == 0, "test").when(tenth == 1, "validation").otherwise("train")
    return keys.join(smallest, "key", "left").select("group_id", split.alias("split"))
