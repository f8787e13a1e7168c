"""The step build_groups: read and check the records and links, and close the links into groups/.

It keeps the checked input in checkedInput/. Later steps read that copy, so the input cannot change under them.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.compute.spark import tables
from groupcheck.compute.spark.components.rounds import TASK_EDGES, connected_components
from groupcheck.compute.spark.ingest import given_groups, link_cleaning, record_cleaning
from groupcheck.compute.spark.ingest.parsing import search_in
from groupcheck.compute.spark.ingest.raw_tables import InputReader
from groupcheck.compute.spark.ingest.scan import scan_id_ranges
from groupcheck.compute.spark.queries import aggregate, examples, is_blank
from groupcheck.compute.spark.session import Session
from groupcheck.config import Config, Limits, load_config, parse_config
from groupcheck.config.flags import Arguments
from groupcheck.console import log
from groupcheck.curation.notes import place_of_config
from groupcheck.curation.verdict_sources import read_verdicts
from groupcheck.grouping import faults
from groupcheck.in_memory import builder
from groupcheck.in_memory.builder import BuiltInMemory
from groupcheck.in_memory.raw_tables import read_if_small
from groupcheck.models.file import ModelFile
from groupcheck.store import schemas
from groupcheck.store.formats import FEATURE_VERSION
from groupcheck.store.manifests import count_rows
from groupcheck.store.outputs import (
    CHECKED_LINKS,
    CHECKED_RECORDS,
    CHECKED_WEAK_LINKS,
    GROUPS,
    INPUTS,
    OVERSIZED,
    REJECTS,
)
from groupcheck.store.parquet import write_whole
from groupcheck.tables import columns, datasets, spelling

SUMMARY = (
    "{records:,} records and {links:,} distinct links make {groups:,} groups of two or more; "
    "the largest has {largestGroup:,} records"
)


def run(session: Session, arguments: Arguments) -> None:
    work = session.work
    config, inputs = open_inputs(arguments)
    work.check_inputs_are_safe(config)

    with work.scratch() as folder:
        built: Built | BuiltInMemory | None = build_if_small(session, config, inputs)
        if isinstance(built, BuiltInMemory):
            for name, rows in built.tables.items():
                write_whole(work.staged(folder, name), rows)
        else:
            built = Builder(session, folder).build(config, inputs)
        details = {"config": built.config.to_store(), **built.counts, "inMemory": isinstance(built, BuiltInMemory)}
        work.publish(folder, {INPUTS: details, GROUPS: details | place_of_config(arguments["config"], work.root)})
    log.info(SUMMARY.format(**built.counts))
    for name, table in (("rejectedLinks", REJECTS), ("oversizedGroups", OVERSIZED)):
        if built.counts[name]:
            log.info(f"see {work.path(table)}")


def open_inputs(arguments: Arguments) -> tuple[Config, InputReader]:
    config = load_config(arguments["config"])
    model = None if arguments["model"] is None else ModelFile.load(arguments["model"])
    if model:
        model.features.check_fits(config)
    read_verdicts(config.verdicts)  # later steps read them afresh, but a mistake should not cost a whole run
    return config, InputReader(config, labels_optional=model is not None, model=model)


def build_if_small(
    session: Session, config: Config, inputs: InputReader, problems: list[str] | None = None
) -> BuiltInMemory | None:
    """Do this step's work without Spark, unless the input is too large for that or the flags ask for Spark."""
    if not session.may_do_without_spark or (raw := read_if_small(inputs.sources, inputs.wanted)) is None:
        return None
    datasets.check_datasets(config, inputs.sources, datasets.scan_here)
    return builder.build(raw, config, *_read_in_training(inputs.model), problems)


def _read_in_training(model: ModelFile | None) -> tuple[columns.Trained, int]:
    """The spellings of the model's training data, and the version of its features."""
    trained = spelling.as_trained(parse_config(model.data, "the model")) if model and model.data else None
    return trained, model.features.version if model else FEATURE_VERSION


class Built(NamedTuple):
    config: Config  # with the decimal marks and date orders that the input showed, which the Scorer uses too
    records: DataFrame
    groups: DataFrame
    counts: dict[str, int]


class Builder:
    """Writes this step's tables to `folder`.

    If it is given a list of `problems`, it adds each mistake in the input to that list and goes on, where it can.
    """

    def __init__(self, session: Session, folder: str, problems: list[str] | None = None) -> None:
        self._session, self._folder, self._problems = session, folder, problems
        self._scratch = tables.Scratch(folder)

    def build(self, config: Config, inputs: InputReader) -> Built:
        raw = inputs.read(self._session.spark, self._scratch)
        datasets.check_datasets(config, inputs.sources, partial(scan_id_ranges, self._session.spark))
        row_count, id_count = record_cleaning.count_rows_and_ids(raw.records)
        if not row_count:
            raise faults.no_records(config)
        record_cleaning.check_lengths(raw.records, config)
        trained, version = _read_in_training(inputs.model)
        config = columns.with_spellings(config, search_in(raw.records), search_in(raw.links), trained, version)

        schema = tables.records_schema(config.field_types, bool(config.within))
        ids_repeat = id_count < row_count
        records = record_cleaning.clean_records(raw.records, config, version, ids_repeat)
        records = self._write(records, CHECKED_RECORDS, schema)
        if not self._passes(lambda: record_cleaning.check_records(records, row_count, config, ids_repeat)):
            records = records.where(~is_blank("record_id")).dropDuplicates(["record_id"])

        given, weak = link_cleaning.strong_and_weak_links(raw.links, config, self._scratch)
        sound = not config.set_aside_bad_links and self._passes(
            lambda: link_cleaning.check_links(given, records, config)
        )
        links, counts = self._links(given, records, set_aside=not sound)
        if config.set_aside_bad_links and counts["rejectedLinks"] and not (counts["links"] or counts["selfLinks"]):
            rejects = tables.read(self._session.spark, self._path(REJECTS), schemas.REJECTS)
            self._passes(lambda: link_cleaning.check_some_link_is_sound(rejects, config))

        if config.merge and weak is not None:
            self._write(link_cleaning.distinct_links(weak), CHECKED_WEAK_LINKS, schemas.LINKS)
            counts["weakLinks"] = count_rows(self._path(CHECKED_WEAK_LINKS))

        if config.groups and raw.members is not None:
            groups = given_groups.groups_as_given(records, given_groups.clean_members(raw.members, records, config))
        else:
            groups = self._close_links(records, links, raw.members, counts["links"])
        groups = self._write(groups, GROUPS.name, schemas.GROUPS)
        return Built(
            config, records, groups, counts | self._count_groups(groups, links, counts["links"], config.limits)
        )

    def _passes(self, check: Callable[[], None]) -> bool:
        return faults.noting(self._problems, check)

    def _links(self, given: DataFrame, records: DataFrame, set_aside: bool) -> tuple[DataFrame, dict[str, int]]:
        rejected = 0
        if set_aside:
            judged = self._scratch.keep(link_cleaning.with_faults(given, records))
            self._write(judged.where(F.col("reason").isNotNull()), REJECTS, schemas.REJECTS)
            rejected = count_rows(self._path(REJECTS))
            given = judged.where(F.col("reason").isNull())
        links = self._write(link_cleaning.distinct_links(given), CHECKED_LINKS, schemas.LINKS)
        found = aggregate(given, {"all": F.count("*"), "own": F.count_if(F.col("source") == F.col("target"))})
        counts = {"links": count_rows(self._path(CHECKED_LINKS)), "selfLinks": found["own"], "rejectedLinks": rejected}
        counts["repeatedLinks"] = found["all"] - found["own"] - counts["links"]
        faults.report_dropped_links(counts)
        return links, counts

    def _close_links(self, records: DataFrame, links: DataFrame, members: DataFrame | None, count: int) -> DataFrame:
        edges = links.select("source", "target")
        if members is not None:
            edges = edges.union(given_groups.links_within_groups(members))
        # Edges go both ways in a round, and partitions should stay well inside what a task holds.
        components = connected_components(edges, self._scratch, self._session.partitions(count, TASK_EDGES // 4))
        found = records.join(components.toDF("record_id", "group_id"), "record_id", "left")
        return found.select("record_id", F.coalesce("group_id", "record_id").alias("group_id"))

    def _count_groups(self, groups: DataFrame, links: DataFrame, link_count: int, limits: Limits) -> dict[str, int]:
        """Count the groups, and list those past a limit. Later steps leave such groups as they are."""
        sizes, over = groups.groupBy("group_id").agg(F.count("*").alias("size")), F.col("size") > limits.group_size
        if link_count > limits.group_links:
            held = links.join(groups, links.source == groups.record_id).groupBy("group_id").count()
            sizes, over = sizes.join(held, "group_id", "left"), over | (F.col("count") > limits.group_links)
        figures = {
            "records": F.coalesce(F.sum("size"), F.lit(0)),
            "groups": F.count_if(F.col("size") > 1),
            "largestGroup": F.coalesce(F.max("size"), F.lit(0)),
            "oversizedGroups": F.count_if(over),
        }
        counts = aggregate(sizes, figures)
        if counts["oversizedGroups"]:
            oversized = self._write(sizes.where(over), OVERSIZED, schemas.OVERSIZED)
            faults.warn_of_oversized(examples(oversized), limits)
        return counts

    def _write(self, frame: DataFrame, name: str, schema: pa.Schema) -> DataFrame:
        return tables.write(frame, self._path(name), schema)

    def _path(self, name: str) -> str:
        is_published = self._problems is None
        return self._session.work.staged(self._folder, name) if is_published else f"{self._folder}/{name}"
