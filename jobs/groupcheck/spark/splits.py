"""Which groups train, validate and test. It is a hash, so it is the same on every run."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.spark.components.rounds import connected_components
from groupcheck.spark.tables import Scratch

SPLITS = ("train", "validation", "test")


def assign_splits(records: DataFrame, scratch: Scratch, partitions: int) -> DataFrame:
    """`group_id`, `split_by` to `group_id`, `split`, 80 : 10 : 10.

    A group that holds two values of splitBy ties them together, as neither may straddle two splits. Tied values
    all take the hash of the smallest. A group with no value takes the hash of its id.
    """
    keys = records.groupBy("group_id").agg(F.min("split_by").alias("key"))
    ties = records.join(keys, "group_id").where(F.col("split_by") != F.col("key"))
    ties = scratch.keep(ties.select(F.col("key").alias("source"), F.col("split_by").alias("target")).distinct())
    smallest = connected_components(ties, scratch, partitions).toDF("key", "smallest")
    tenth = F.pmod(F.xxhash64(F.coalesce("smallest", "key", "group_id")), 10)
    split = F.when(tenth == 0, "test").when(tenth == 1, "validation").otherwise("train")
    return keys.join(smallest, "key", "left").select("group_id", split.alias("split"))
