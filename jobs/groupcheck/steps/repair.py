"""The step repair: split the wrong groups. It writes entities/, cutLinks/ and entityChanges/."""

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.config.flags import Arguments
from groupcheck.console import log
from groupcheck.drift import drifted
from groupcheck.errors import InputError
from groupcheck.resolve.entities import REPAIRED_SCHEMA, repair_rows
from groupcheck.spark import tables
from groupcheck.spark.data_summary import stored_summary
from groupcheck.spark.entity_ids import entity_changes, keep_ids
from groupcheck.spark.knowledge import with_labels
from groupcheck.spark.previous_drift import drift_since
from groupcheck.spark.queries import aggregate
from groupcheck.spark.session import Session
from groupcheck.store import schemas, storage
from groupcheck.store.outputs import (
    CUT_LINKS,
    ENTITIES,
    ENTITY_CHANGES,
    GROUPS,
    KNOWLEDGE,
    OVERSIZED,
    PAIR_SCORES,
    PREVIOUS_ENTITIES,
)
from groupcheck.store.previous import Previous


def run(session: Session, arguments: Arguments) -> None:
    work = session.work
    work.check_inputs_of("repair")
    scoring = work.manifest(PAIR_SCORES)
    work.check_replaceable(ENTITIES)
    previous = None if arguments["previous"] is None else Previous.find(arguments["previous"], work)
    with suppress(InputError):  # there may be no entities/, or a damaged one that this run is to replace
        if not previous and work.manifest(ENTITIES)["generation"] > 1:
            log.warning(
                f"warning: {ENTITIES.name}/ held ids that were carried over from earlier runs. "
                "Without --previous, the entities get new ids."
            )
    cut = scoring["cut"] if arguments["cut"] is None else arguments["cut"]

    spark = session.spark
    groups = tables.read(spark, work.path(GROUPS), schemas.GROUPS)
    links = tables.checked_links(spark, work.root)
    pair_scores = with_labels(tables.read_groups(spark, work, PAIR_SCORES), work.path(KNOWLEDGE))
    with work.scratch() as folder:
        scratch = tables.Scratch(folder)
        staged = {output: f"{folder}/{output.name}" for output in (ENTITY_CHANGES, CUT_LINKS, ENTITIES)}
        repaired = scratch.keep(repair_groups(pair_scores, cut))
        entities = entities_of(groups, repaired)
        if work.manifest(GROUPS).get("oversizedGroups"):
            entities = kept_whole(entities, tables.read(spark, work.path(OVERSIZED), schemas.OVERSIZED))
        earlier = tables.read(spark, previous.path, schemas.ENTITIES) if previous else entities.limit(0)
        if previous:
            entities = keep_ids(scratch.keep(entities), earlier, previous.generation, scratch)
        entities = tables.write(entities, staged[ENTITIES], schemas.ENTITIES)
        tables.write(entity_changes(entities, earlier), staged[ENTITY_CHANGES], schemas.ENTITY_CHANGES)
        cut_links = tables.write(links_cut(links, entities, repaired), staged[CUT_LINKS], schemas.CUT_LINKS)

        counts = count_entities(entities) | {"cutLinks": cut_links.count()}
        generation = previous.generation + 1 if previous else 1
        details = {"cut": cut, "generation": generation}
        summary, quotes = stored_summary(session, scoring)
        compared = {"model": scoring.get("model"), "dataSummary": summary, "drift": scoring.get("drift", [])}
        if previous:
            compared["drift"] += drift_since(previous, earlier, entities, details | compared, quotes)
        kept = {}
        if previous and storage.is_same(previous.path, work.path(ENTITIES)):
            # If this run is killed, the next must start from the same entities, or it would find no changes.
            tables.write(earlier, f"{folder}/{PREVIOUS_ENTITIES.name}", schemas.ENTITIES)
            kept = {PREVIOUS_ENTITIES: previous.manifest()}
        manifests = dict.fromkeys(staged, details | counts) | {ENTITIES: details | counts | compared}
        work.publish(folder, kept | manifests, step="repair")
    log.info(
        "split {splitGroups:,} groups at a cut of {cut:g}: {recordsSplitOff:,} records left their group's largest "
        "entity, and {cutLinks:,} links are cut".format(cut=cut, **counts)
    )
    for moved in drifted(compared):
        log.warning(f"warning: {moved['message']}")


def repair_groups(pair_scores: DataFrame, cut: float) -> DataFrame:
    def repair(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (repair_rows(rows, cut) for rows in batches)

    return pair_scores.mapInArrow(repair, tables.for_spark(REPAIRED_SCHEMA))


def entities_of(groups: DataFrame, repaired: DataFrame) -> DataFrame:
    """Give every record its entity. A record that is alone in its group is an entity by itself, with a fit of 1."""
    found = groups.join(repaired.select(F.inline("records")), "record_id", "left").fillna({"fit": 1.0})
    return found.withColumn("entity_id", F.coalesce("entity_id", "record_id"))


def kept_whole(entities: DataFrame, oversized: DataFrame) -> DataFrame:
    """Make each oversized group one entity. Its records were not compared, so their fit is null."""
    names = entities.join(oversized, "group_id").groupBy("group_id").agg(F.min("record_id").alias("whole"))
    changed = {"entity_id": F.coalesce("whole", "entity_id"), "fit": F.when(F.col("whole").isNull(), F.col("fit"))}
    return entities.join(names, "group_id", "left").withColumns(changed).drop("whole")


def links_cut(links: DataFrame, entities: DataFrame, repaired: DataFrame) -> DataFrame:
    """List the links whose two records are now in different entities, each with the model's probability.

    In a large group, not every link was compared. Such a link gets the mean probability of the compared pairs between
    its two entities or, if there are none, of all the pairs that were cut in its group.
    """

    def with_entities(pairs: DataFrame) -> DataFrame:
        sources = entities.select("record_id", "group_id", "entity_id").toDF("source", "group_id", "source_entity_id")
        targets = entities.select("record_id", "entity_id").toDF("target", "target_entity_id")
        ends = F.array_sort(F.array("source_entity_id", "target_entity_id"))
        return pairs.join(sources, "source").join(targets, "target").withColumn("between", ends)

    pairs = with_entities(repaired.select(F.inline("cut_pairs")))
    cut = with_entities(links).where(F.col("source_entity_id") != F.col("target_entity_id"))
    cut = cut.join(pairs.select("source", "target", "p_same"), ["source", "target"], "left")
    for key in ("between", "group_id"):
        cut = cut.join(pairs.groupBy(key).agg(F.avg("p_same").alias(f"{key}_mean")), key, "left")
    return cut.withColumns(
        {"compared": F.col("p_same").isNotNull(), "p_same": F.coalesce("p_same", "between_mean", "group_id_mean")}
    )


def count_entities(entities: DataFrame) -> dict[str, int]:
    sizes = entities.groupBy("group_id", "entity_id").count()
    split_off = (F.sum("count") - F.max("count")).alias("split_off")
    by_group = sizes.groupBy("group_id").agg(F.count("*").alias("entities"), split_off)
    figures = {"entities": F.sum("entities"), "splitGroups": F.count_if(F.col("entities") > 1)}
    return aggregate(by_group, figures | {"recordsSplitOff": F.sum("split_off")})
