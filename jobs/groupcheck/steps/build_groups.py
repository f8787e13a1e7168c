"""Records and links to groups/. Later steps read the input from checkedInput/, so it cannot change under them."""

import uuid

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.config import load_config
from groupcheck.console import log
from groupcheck.models.file import ModelFile
from groupcheck.params import Arguments
from groupcheck.steps import cleaning, tables
from groupcheck.steps.components import TASK_EDGES, connected_components
from groupcheck.steps.inputs import Inputs
from groupcheck.steps.session import Session
from groupcheck.workdir import GROUPS, INPUTS


def run(session: Session, arguments: Arguments) -> None:
    work = session.work
    config = load_config(arguments["config"])
    only_scoring = arguments["model"] is not None
    if only_scoring:
        ModelFile.load(arguments["model"]).features.check_fits(config)
    inputs = Inputs(config, labels_optional=only_scoring)
    work.check_inputs_are_safe(config)

    with work.scratch() as folder:
        scratch = tables.Scratch(folder)
        raw = inputs.read(session.spark, scratch)
        staged_input, staged_groups = f"{folder}/{INPUTS.name}", f"{folder}/{GROUPS.name}"
        schema = tables.records_schema(config.field_types)
        records = tables.write(cleaning.clean_records(raw.records, config), f"{staged_input}/records", schema)
        record_count = cleaning.check_records(records, raw.records.count(), config)
        links = cleaning.clean_links(raw.links, records, config, scratch)
        links = tables.write(links, f"{staged_input}/links", tables.LINKS)
        link_count = links.count()

        if config.groups:
            assert raw.members is not None
            groups = groups_as_given(records, cleaning.clean_members(raw.members, records, config))
        else:
            edges = links.select("source", "target")
            if raw.members is not None:
                edges = edges.union(links_within_groups(raw.members))
            # Edges go both ways in a round, and partitions should stay well inside what a task holds.
            partitions = session.partitions(link_count, TASK_EDGES // 4)
            groups = groups_from_components(records, connected_components(edges, scratch, partitions))
        groups = tables.write(groups, staged_groups, tables.GROUPS)

        sizes = groups.groupBy("group_id").count()
        counts = {"records": record_count, "links": link_count} | cleaning.aggregate(
            sizes, {"groups": F.count_if(F.col("count") > 1), "largestGroup": F.max("count")}
        )
        details = {"build": uuid.uuid4().hex, "config": config.model_dump(), **counts}
        work.publish(folder, {INPUTS: details, GROUPS: details})
    log.info(
        "{records:,} records and {links:,} distinct links make {groups:,} groups of two or more; "
        "the largest has {largestGroup:,} records".format(**counts)
    )


def groups_from_components(records: DataFrame, components: DataFrame) -> DataFrame:
    found = records.join(components.toDF("record_id", "group_id"), "record_id", "left")
    return found.select("record_id", F.coalesce("group_id", "record_id").alias("group_id"))


def links_within_groups(members: DataFrame) -> DataFrame:
    """Links that hold each group together, so that groups which share a record become one."""
    first = members.groupBy("group_id").agg(F.min("record_id").alias("source"))
    return members.join(first, "group_id").select("source", F.col("record_id").alias("target"))


def groups_as_given(records: DataFrame, members: DataFrame) -> DataFrame:
    """A record in no group is its own, under its id. Where a given group has that id, it gets a prefix."""
    alone = records.join(members, "record_id", "left_anti").select("record_id", F.col("record_id").alias("group_id"))
    taken = members.select("group_id")
    while not (clashing := alone.join(taken, "group_id", "left_semi")).isEmpty():
        members = members.unionByName(alone.join(taken, "group_id", "left_anti"))
        taken = members.select("group_id")
        alone = clashing.withColumn("group_id", F.concat(F.lit("record:"), "group_id"))
    return members.unionByName(alone)
