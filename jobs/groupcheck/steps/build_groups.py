"""Records and links to groups/. Later steps read the input from checkedInput/, so it cannot change under them."""

import uuid

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.config import Config, load_config
from groupcheck.console import log
from groupcheck.models.file import ModelFile
from groupcheck.params import Arguments
from groupcheck.steps import cleaning, link_cleaning, tables
from groupcheck.steps.components import TASK_EDGES, connected_components
from groupcheck.steps.inputs import Inputs
from groupcheck.steps.session import Session
from groupcheck.workdir import GROUPS, INPUTS, OVERSIZED, REJECTS

SUMMARY = (
    "{records:,} records and {links:,} distinct links make {groups:,} groups of two or more; "
    "the largest has {largestGroup:,} records"
)
_DROPPED = {
    "selfLinks": "dropped {:,} links from a record to itself",
    "repeatedLinks": "merged {:,} repeats of a link, keeping the highest score",
    "rejectedLinks": "set aside {:,} links with an empty or unknown end",
}


def run(session: Session, arguments: Arguments) -> None:
    work = session.work
    config, inputs = open_inputs(arguments)
    work.check_inputs_are_safe(config)

    with work.scratch() as folder:
        build = Build(session, config, inputs, folder)
        counts = {"records": cleaning.check_records(build.records, build.raw.records.count(), config)}
        if not config.set_aside_bad_links:
            link_cleaning.check_links(build.given_links, build.records, config)
        links, link_counts = build.links(config.set_aside_bad_links)
        groups = build.groups(links, link_counts["links"])
        counts |= link_counts | build.count_groups(groups, links, link_counts["links"])
        details = {"build": uuid.uuid4().hex, "config": config.model_dump(), **counts}
        work.publish(folder, {INPUTS: details, GROUPS: details})
    log.info(SUMMARY.format(**counts))
    for name, table in (("rejectedLinks", REJECTS), ("oversizedGroups", OVERSIZED)):
        if counts[name]:
            log.info(f"see {work.path(table)}")


def open_inputs(arguments: Arguments) -> tuple[Config, Inputs]:
    config = load_config(arguments["config"])
    if only_scoring := arguments["model"] is not None:
        ModelFile.load(arguments["model"]).features.check_fits(config)
    return config, Inputs(config, labels_optional=only_scoring)


class Build:
    """The tables of this step, as they are written to `folder`."""

    def __init__(self, session: Session, config: Config, inputs: Inputs, folder: str) -> None:
        self._session, self._config, self._folder = session, config, folder
        self._scratch = tables.Scratch(folder)
        self.raw = inputs.read(session.spark, self._scratch)
        records = cleaning.clean_records(self.raw.records, config)
        self.records = self._write(records, f"{INPUTS.name}/records", tables.records_schema(config.field_types))
        self.given_links = link_cleaning.strong_links(self.raw.links, config, self._scratch)

    def links(self, set_aside: bool) -> tuple[DataFrame, dict[str, int]]:
        given, rejected = self.given_links, 0
        if set_aside:
            judged = self._scratch.keep(link_cleaning.with_faults(given, self.records))
            rejected = self._write(judged.where(F.col("reason").isNotNull()), REJECTS, tables.REJECTS).count()
            given = judged.where(F.col("reason").isNull())
        links = self._write(link_cleaning.distinct_links(given), f"{INPUTS.name}/links", tables.LINKS)
        found = cleaning.aggregate(given, {"all": F.count("*"), "own": F.count_if(F.col("source") == F.col("target"))})
        counts = {"links": links.count(), "selfLinks": found["own"], "rejectedLinks": rejected}
        counts["repeatedLinks"] = found["all"] - found["own"] - counts["links"]
        for name, message in _DROPPED.items():
            if counts[name]:
                log.info(message.format(counts[name]))
        return links, counts

    def groups(self, links: DataFrame, link_count: int) -> DataFrame:
        members = self.raw.members
        if self._config.groups:
            assert members is not None
            groups = groups_as_given(self.records, link_cleaning.clean_members(members, self.records, self._config))
        else:
            edges = links.select("source", "target")
            if members is not None:
                edges = edges.union(links_within_groups(members))
            # Edges go both ways in a round, and partitions should stay well inside what a task holds.
            partitions = self._session.partitions(link_count, TASK_EDGES // 4)
            groups = groups_from_components(self.records, connected_components(edges, self._scratch, partitions))
        return self._write(groups, GROUPS.name, tables.GROUPS)

    def count_groups(self, groups: DataFrame, links: DataFrame, link_count: int) -> dict[str, int]:
        """Those past a limit are listed, and later steps leave them as they are."""
        limits = self._config.limits
        sizes, over = groups.groupBy("group_id").agg(F.count("*").alias("size")), F.col("size") > limits.group_size
        if link_count > limits.group_links:
            held = links.join(groups, links.source == groups.record_id).groupBy("group_id").count()
            sizes, over = sizes.join(held, "group_id", "left"), over | (F.col("count") > limits.group_links)
        figures = {
            "groups": F.count_if(F.col("size") > 1),
            "largestGroup": F.max("size"),
            "oversizedGroups": F.count_if(over),
        }
        counts = cleaning.aggregate(sizes, figures)
        if counts["oversizedGroups"]:
            oversized = self._write(sizes.where(over), OVERSIZED, tables.OVERSIZED)
            log.warning(
                f"warning: groups of over {limits.group_size:,} records or {limits.group_links:,} links are neither "
                f"scored nor split: {cleaning.examples(oversized)}. Raise minScore, or the config's limits."
            )
        return counts

    def _write(self, frame: DataFrame, name: str, schema: pa.Schema) -> DataFrame:
        return tables.write(frame, f"{self._folder}/{name}", schema)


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
