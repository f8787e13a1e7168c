"""Putting each record and link beside its group, and adding them up by group. Later queries then need no join."""

from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.compute.spark.reuse import digest_of
from groupcheck.compute.spark.tables import Scratch
from groupcheck.config import Config
from groupcheck.store.schemas import DIGEST, LINKS, field_column


class GroupTallies(NamedTuple):
    members: DataFrame  # record_id, group_id, label and split_by
    links: DataFrame  # schemas.LINKS and group_id
    # group_id, size, links, in each field's column how many records have a value, and a digest of records and links
    by_group: DataFrame


def tally_groups(
    groups: DataFrame, records: DataFrame, links: DataFrame, config: Config, scratch: Scratch | None = None
) -> GroupTallies:
    """With a `scratch`, each of the tables is computed once."""
    keep = scratch.keep if scratch else lambda frame: frame
    fields, groups = list(map(field_column, config.field_types)), groups.select("record_id", "group_id")
    about = [name for name in ("record_id", "label", "split_by") if name in records.columns]
    is_filled = (F.col(name).isNotNull().alias(name) for name in fields)
    narrow = records.select(*about, *is_filled, digest_of(records, ["record_id", *fields]).alias(DIGEST))
    members = keep(narrow.join(groups, "record_id"))
    links = keep(links.join(groups.toDF("source", "group_id"), "source"))

    filled = (F.count_if(name).alias(name) for name in fields)
    of_records = members.groupBy("group_id").agg(F.count("*").alias("size"), *filled, F.bit_xor(DIGEST).alias(DIGEST))
    of_links = links.groupBy("group_id").agg(
        F.count("*").alias("links"), F.bit_xor(digest_of(links, LINKS.names)).alias("of_links")
    )
    by_group = of_records.join(of_links, "group_id", "left").withColumn(DIGEST, F.xxhash64(DIGEST, "of_links"))
    return GroupTallies(members.select(*about, "group_id"), links, keep(by_group.drop("of_links")))
