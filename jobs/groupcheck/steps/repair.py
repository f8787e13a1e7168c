"""The step repair: split the wrong groups and, with `merge`, join what was left apart.

The verdicts have the last word. It writes entities/, cutLinks/, joins/ and entityChanges/, and for the curators
questions/ and conflicts/.
"""

from datetime import UTC, datetime

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.compute.spark import group_splits, reuse, tables
from groupcheck.compute.spark.curator_tables import write_for_curators
from groupcheck.compute.spark.data_summary import stored_summary
from groupcheck.compute.spark.entity_ids import changes_in, hand_on_ids, overlaps
from groupcheck.compute.spark.joins.comparisons import StoredComparisons
from groupcheck.compute.spark.knowledge import with_labels
from groupcheck.compute.spark.previous_drift import drift_since
from groupcheck.compute.spark.queries import aggregate
from groupcheck.compute.spark.questions import questions_for
from groupcheck.compute.spark.repairing import Repairer
from groupcheck.compute.spark.session import Session
from groupcheck.compute.spark.verdicts import settled_verdicts
from groupcheck.config.flags import Arguments
from groupcheck.console import log
from groupcheck.curation.verdict_sources import verdict_source
from groupcheck.drift import drifted
from groupcheck.drift.holding import ACCEPTED
from groupcheck.errors import InputError
from groupcheck.in_memory import splits as splits_in_memory
from groupcheck.models.file import ModelFile
from groupcheck.resolve.joining import NO_JOINS
from groupcheck.steps import following
from groupcheck.store import schemas, storage
from groupcheck.store.formats import Stored
from groupcheck.store.manifests import count_rows
from groupcheck.store.outputs import (
    CLUSTER_PAIRS,
    CONFLICTS,
    CUT_LINKS,
    ENTITIES,
    ENTITY_CHANGES,
    GROUP_SPLITS,
    GROUPS,
    JOIN_CHOICES,
    JOINS,
    KNOWLEDGE,
    PAIR_SCORES,
    PREVIOUS_ENTITIES,
    QUESTIONS,
    SCORING_MODEL,
    USED_VERDICTS,
)
from groupcheck.store.parquet import write_whole
from groupcheck.store.previous import Previous
from groupcheck.store.workdir import WorkDir


def run(session: Session, arguments: Arguments) -> None:
    work = session.work
    work.check_inputs_of("repair")
    scoring = work.manifest(PAIR_SCORES)
    for output in (ENTITIES, QUESTIONS, CONFLICTS, USED_VERDICTS, GROUP_SPLITS):
        work.check_replaceable(output)
    previous = None if arguments["previous"] is None else Previous.find(arguments["previous"], work)
    cut = scoring["cut"] if arguments["cut"] is None else arguments["cut"]

    verdicts = settled_verdicts(session, verdict_source(work, GROUPS, arguments.get("config")))
    with work.scratch() as folder:
        scratch = tables.Scratch(folder)
        staged = {output: work.staged(folder, output) for output in (ENTITY_CHANGES, CUT_LINKS, ENTITIES)}
        comparisons = StoredComparisons(session, arguments, folder)
        repairer = Repairer.of(session, scratch, comparisons)
        merge = repairer.config.merge is not None
        model, join_cut = _joiner(work, scoring, merge, arguments.get("joinCut"))
        bolder_cut = repairer.bolder_cut(cut, model, join_cut)
        of_reuse = _write_splits(session, arguments, (cut, bolder_cut), verdicts.votes(), folder)
        spark = session.spark
        links = tables.checked_links(spark, work.root)
        pair_scores = with_labels(tables.read_groups(spark, work, PAIR_SCORES), work.path(KNOWLEDGE))
        splits = tables.read(spark, work.staged(folder, GROUP_SPLITS), group_splits.SCHEMA)
        repaired = repairer.repair(splits, model, join_cut, verdicts=verdicts)
        edges = repaired.edges
        if previous:
            earlier = tables.read(spark, previous.path, schemas.ENTITIES)
            unnamed = entities = scratch.keep(repaired.entities)
            if arguments["keepIds"] is False:
                shared = scratch.keep(overlaps(unnamed, earlier))
            else:
                entities, shared = hand_on_ids(
                    unnamed, earlier, previous.generation, scratch, edges is not None, verdicts.moves
                )
            entities = tables.write(entities, staged[ENTITIES], schemas.ENTITIES)
            tables.write(changes_in(shared), staged[ENTITY_CHANGES], schemas.ENTITY_CHANGES)
        else:
            unnamed = entities = tables.write(repaired.entities, staged[ENTITIES], schemas.ENTITIES)
            write_whole(staged[ENTITY_CHANGES], schemas.ENTITY_CHANGES.empty_table())
        questions = questions_for(pair_scores, repaired._replace(entities=unnamed), verdicts, scratch)
        tables.write(links_cut(links, entities, splits, scratch), staged[CUT_LINKS], schemas.CUT_LINKS)

        counts = count_entities(entities) | {"cutLinks": count_rows(staged[CUT_LINKS])}
        if merge and edges is not None:
            staged[JOINS] = work.staged(folder, JOINS)
            counts |= count_joins(tables.write(joins_made(edges, entities), staged[JOINS], schemas.JOINS), entities)
        elif edges is not None:
            counts["entities"] = entities.select("entity_id").distinct().count()  # verdicts may join across groups
        if repaired.choices is not None:
            staged[JOIN_CHOICES] = work.staged(folder, JOIN_CHOICES)
            across = repaired.choices.where("source_group_id != target_group_id")
            tables.write(across, staged[JOIN_CHOICES], schemas.JOIN_CHOICES)
            counts["joinChoices"] = count_rows(staged[JOIN_CHOICES])
            staged[CLUSTER_PAIRS] = comparisons.path
            counts |= comparisons.counts
        asked_in = [work.root, *([storage.parent(previous.path)] if previous else [])]
        counts |= write_for_curators(folder, questions, verdicts, asked_in)
        staged |= {
            output: work.staged(folder, output) for output in (QUESTIONS, CONFLICTS, USED_VERDICTS, GROUP_SPLITS)
        }
        generation = previous.generation + 1 if previous else 1
        details = {"cut": cut, "generation": generation} | ({"merge": True, "joinCut": join_cut} if merge else {})
        details |= {"splitCut": bolder_cut, "at": datetime.now(UTC).isoformat(timespec="seconds")} | of_reuse
        summary, quotes = stored_summary(session, scoring)
        compared = {"model": scoring.get("model"), "dataSummary": summary, "drift": scoring.get("drift", [])}
        if previous:
            compared["drift"] += drift_since(previous, earlier, entities, shared, details | compared, quotes)
        compared[ACCEPTED] = _judged(work, arguments, previous, counts | compared)
        kept = {}
        if previous and storage.is_same(previous.path, work.path(ENTITIES)):
            # If this run is killed, the next must start from the same entities, or it would find no changes.
            tables.write(earlier, f"{folder}/{PREVIOUS_ENTITIES.name}", schemas.ENTITIES)
            kept = {PREVIOUS_ENTITIES: previous.manifest()}
        manifests = dict.fromkeys(staged, details | counts) | {ENTITIES: details | counts | compared}
        if CLUSTER_PAIRS in staged:
            manifests[CLUSTER_PAIRS] = manifests[CLUSTER_PAIRS] | {reuse.BASIS: comparisons.basis}
        work.publish(folder, kept | manifests, step="repair")
    for output in {JOINS, JOIN_CHOICES, CLUSTER_PAIRS} - staged.keys():
        work.discard(output)
    log.info(
        "split {splitGroups:,} groups at a cut of {cut:g}: {recordsSplitOff:,} records left their group's largest "
        "entity, and {cutLinks:,} links are cut".format(cut=cut, **counts)
    )
    if merge:
        log.info(
            "made {joins:,} joins across groups, {joinsByLabel:,} of them by labels: {recordsJoined:,} records joined "
            "a larger part of their entity".format(**counts)
        )
    if verdicts.given:
        log.info(f"obeyed {len(verdicts.decisive):,} verdicts")
    for moved in drifted(compared):
        log.warning(f"warning: {moved['message']}")


def _judged(work: WorkDir, arguments: Arguments, previous: Previous | None, entities: Stored) -> Stored:
    """Hold a bad day back, unless a later step decides that. Return what the next run is to be compared with."""
    groups = work.manifest(GROUPS)
    found = following.review(entities, groups, arguments, previous)
    # On the input that was accepted, only the user's own choices can make a difference.
    is_new_input = previous and not groups["lineage"].items() <= previous.manifest()["lineage"].items()
    if is_new_input and not (work.is_pending or work.is_of_a_dag):
        following.hold_back(found, arguments, "No entities were written, and the earlier ones stay.")
    return found.accepted


def _write_splits(
    session: Session, arguments: Arguments, cuts: tuple[float, float], votes: pa.Table, folder: str
) -> Stored:
    """Stage groupSplits/, and return what the manifests say of its reuse."""
    of_scores = session.work.manifest(PAIR_SCORES).get(reuse.BASIS)
    basis = reuse.basis_of(of_scores, cuts)
    if of_scores and session.works_in_memory:
        reused = splits_in_memory.write_splits(session.work, arguments, cuts, votes, basis, folder)
    else:
        reused = group_splits.write_splits(session, arguments, cuts, votes, basis, folder)
    return {reuse.BASIS: basis, **reused}


def _joiner(work: WorkDir, scoring: Stored, merge: bool, asked: float | None) -> tuple[ModelFile | None, float]:
    """The model that holds the join network, if there is one, and the join cut to use."""
    if "joinCut" in scoring:
        return ModelFile.load(work.path(SCORING_MODEL)), scoring["joinCut"] if asked is None else asked
    if asked not in (None, NO_JOINS):
        lacking = "the model has no join network" if merge else 'the config has no "merge"'
        raise InputError(
            f'joinCut cannot apply, as {lacking}. Leave it out, or train with "merge": {{}} in the config.'
        )
    if merge:
        log.warning("warning: the model has no join network, so only equal labels are joined. Train one with merge.")
    return None, NO_JOINS


def joins_made(edges: DataFrame, entities: DataFrame) -> DataFrame:
    """List the joins across groups. One inside a group only takes back a split."""
    sources, targets = (
        entities.select("record_id", "entity_id").toDF(end, "entity_id") for end in ("source", "target")
    )
    across = edges.where("source_group_id != target_group_id").join(sources, "source")
    return across.join(targets, ["target", "entity_id"], "left_semi")


def count_joins(joins: DataFrame, entities: DataFrame) -> dict[str, int]:
    """A record counts as joined if another group holds more of its entity than its own does."""
    parts = entities.groupBy("entity_id", "group_id").count().groupBy("entity_id")
    by_entity = parts.agg((F.sum("count") - F.max("count")).alias("joined"))
    of_entities = {
        "entities": F.count("*"),
        "joinedEntities": F.count_if(F.col("joined") > 0),
        "recordsJoined": F.sum("joined"),
    }
    of_joins = {"joins": F.count("*"), "joinsByLabel": F.count_if(F.col("reason") == "label")}
    of_joins["joinsByVerdict"] = F.count_if(F.col("reason") == "verdict")
    return aggregate(by_entity, of_entities) | aggregate(joins, of_joins)


def links_cut(
    links: DataFrame, entities: DataFrame, repaired: DataFrame, scratch: tables.Scratch | None = None
) -> DataFrame:
    """List the links whose two records are now in different entities, each with the model's probability.

    In a large group, not every link was compared. Such a link gets the mean probability of the compared pairs between
    its two entities or, if there are none, of all the pairs that were cut in its group. If only a verdict parted
    its two records, it gets 0.
    """

    def parted(pairs: DataFrame, among: DataFrame) -> DataFrame:
        sources = among.select("record_id", "group_id", "entity_id").toDF("source", "group_id", "source_entity_id")
        targets = among.select("record_id", "entity_id").toDF("target", "target_entity_id")
        return pairs.join(sources, "source").join(targets, "target").where("source_entity_id != target_entity_id")

    keep = scratch.keep if scratch else lambda frame: frame
    cut_pairs = repaired.select(F.inline("cut_pairs"))
    compared = cut_pairs.where("NOT unlinked").drop("unlinked") if "unlinked" in cut_pairs.columns else cut_pairs
    cut = keep(parted(links, entities).join(compared, ["source", "target"], "left"))
    cut = cut.withColumn("compared", F.col("p_same").isNotNull())
    if (uncompared := cut.where("NOT compared")).isEmpty():
        return cut

    between = F.array_sort(F.array("source_entity_id", "target_entity_id"))
    pairs = keep(parted(cut_pairs, keep(entities.join(uncompared, "group_id", "left_semi"))))
    pairs, cut = (own.withColumn("between", between) for own in (pairs, cut))
    for name, keys in {"between": ["group_id", "between"], "group_id": ["group_id"]}.items():
        cut = cut.join(pairs.groupBy(keys).agg(F.avg("p_same").alias(f"{name}_mean")), keys, "left")
    return cut.withColumn("p_same", F.coalesce("p_same", "between_mean", "group_id_mean", F.lit(0.0)))


def count_entities(entities: DataFrame) -> dict[str, int]:
    sizes = entities.groupBy("group_id", "entity_id").count()
    split_off = (F.sum("count") - F.max("count")).alias("split_off")
    by_group = sizes.groupBy("group_id").agg(F.count("*").alias("entities"), split_off)
    figures = {"entities": F.sum("entities"), "splitGroups": F.count_if(F.col("entities") > 1)}
    return aggregate(by_group, figures | {"recordsSplitOff": F.sum("split_off")})
