"""Groups that the input itself gives, as `groups` or as `components`."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.compute.spark.queries import examples, is_blank
from groupcheck.config import Config
from groupcheck.grouping import faults


def clean_members(raw: DataFrame, records: DataFrame, config: Config) -> DataFrame:
    """Check the table of groups against the records, and return its distinct rows that name a group.

    A record with an empty group, or with no row, stays alone.
    """
    unknown = raw.select("record_id").join(records, "record_id", "left_anti").distinct()
    if not unknown.isEmpty():
        raise faults.unknown_members(examples(unknown), config)
    members = raw.where(~is_blank("group_id")).distinct()
    in_several = members.groupBy("record_id").count().where("count > 1").select("record_id")
    if not in_several.isEmpty():
        raise faults.members_of_several_groups(examples(in_several), config)
    return members


def links_within_groups(members: DataFrame) -> DataFrame:
    """Link each group's smallest id to all its members, so that groups which share a record become one component."""
    first = members.groupBy("group_id").agg(F.min("record_id").alias("source"))
    return members.join(first, "group_id").select("source", F.col("record_id").alias("target"))


def groups_as_given(records: DataFrame, members: DataFrame) -> DataFrame:
    """Give every record a group.

    A record in no group gets one of its own, named by the record's id, with the prefix "record:" if that name is taken.
    """
    alone = records.join(members, "record_id", "left_anti").select("record_id", F.col("record_id").alias("group_id"))
    taken = members.select("group_id")
    while not (clashing := alone.join(taken, "group_id", "left_semi")).isEmpty():
        members = members.unionByName(alone.join(taken, "group_id", "left_anti"))
        taken = members.select("group_id")
        alone = clashing.withColumn("group_id", F.concat(F.lit("record:"), "group_id"))
    return members.unionByName(alone)
