"""The step report: write report.html. Only a sample of fixed size reaches the driver."""

from contextlib import suppress

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from groupcheck.compute.spark import tables
from groupcheck.compute.spark.knowledge import labels_only, with_labels_prove
from groupcheck.compute.spark.queries import as_dict
from groupcheck.compute.spark.session import Session
from groupcheck.compute.spark.verdicts import about
from groupcheck.config import LIST_TYPES, FieldType, parse_config
from groupcheck.config.flags import Arguments
from groupcheck.errors import InputError
from groupcheck.features import state
from groupcheck.features.state import FeatureState
from groupcheck.outputs.report import limits
from groupcheck.outputs.report.groups import describe_groups, describe_questions, length_column
from groupcheck.outputs.report.origin import origin_of
from groupcheck.outputs.report.page import render_page
from groupcheck.outputs.report.reasons import Parted, parted_entities
from groupcheck.resolve.splitting import JUDGED_CORRECT
from groupcheck.resolve.verdicts import records_of, settle, used_verdicts
from groupcheck.store import schemas, storage
from groupcheck.store.outputs import (
    CONFLICTS,
    CUT_LINKS,
    DATASET,
    ENTITIES,
    GROUPS,
    JOINS,
    KNOWLEDGE,
    OVERSIZED,
    PAIR_SCORES,
    QUESTIONS,
    REPORT,
    SCORES,
)
from groupcheck.store.parquet import read_whole
from groupcheck.store.schemas import field_column

_OF_JOINS = ("joinCut", "joins", "joinsByLabel", "joinsByVerdict", "joinedEntities", "recordsJoined")
_OF_VERDICTS = ("verdicts", "conflicts", "questions", "spotChecks")


def run(session: Session, arguments: Arguments) -> None:
    work = session.work
    work.check_inputs_of("report")
    repair, scoring, built = map(work.manifest, (ENTITIES, PAIR_SCORES, GROUPS))
    config = parse_config(built["config"], work.path(GROUPS))
    features = FeatureState.from_bytes(storage.read(f"{work.path(DATASET)}/{state.FILE_NAME}"))

    spark = session.spark
    entities = tables.read(spark, work.path(ENTITIES), schemas.ENTITIES)
    cut_links = tables.read(spark, work.path(CUT_LINKS), schemas.CUT_LINKS)
    links = tables.checked_links(spark, work.root)
    records = tables.checked_records(spark, work.root, config.field_types)
    readable = [name for name in config.fields if features.fields.get(name, "vector") != "vector"]
    fields = {name: features.fields[name] for name in readable[: limits.FIELDS]}
    with work.scratch() as folder:
        scratch = tables.Scratch(folder)
        doubted = groups_to_show(_scores(session, scratch))
        members = _with_labels_of_parts(entities.join(F.broadcast(doubted), "group_id"), records)
        shown = scratch.keep(records_to_show(members, cut_links))
        groups = describe_groups(
            with_values(shown, records, fields).toArrow(),
            links_among(shown, links, cut_links).toArrow(),
            fields,
            features,
            parted=_parted(session, entities) if repair.get("verdicts") else frozenset(),
        )
        joined = None
        if repair.get("merge"):
            joins = tables.read(spark, work.path(JOINS), schemas.JOINS)
            shown = scratch.keep(records_to_show(joined_entities_to_show(entities, joins), joins))
            among = links_among(shown, links, cut_links).toArrow(), joins_among(shown, joins).toArrow()
            rows, titled_by = (
                with_values(shown, records, fields).toArrow(),
                groups[0]["titleFields"] if groups else None,
            )
            joined = describe_groups(rows, among[0], fields, features, among[1], titled_by=titled_by)
        totals = {name: built[name] for name in ("records", "links", "groups")} | {
            "likelyWrong": scoring["likelyWrong"]
        }
        totals |= {name: repair[name] for name in ("cut", "splitGroups", "recordsSplitOff", "cutLinks")}
        totals |= {name: built.get(name, 0) for name in ("oversizedGroups", "rejectedLinks", "largestGroup")}
        totals |= {name: repair[name] for name in (*_OF_JOINS, *_OF_VERDICTS) if name in repair}
        questions, conflicts = for_curators(session, records, fields) if "spotChecks" in repair else ([], [])
        page = render_page(
            totals,
            scoring["metrics"],
            list(fields),
            groups,
            repair.get("drift", ()),
            joined,
            questions,
            conflicts,
            origin=origin_of(work, config),
            oversized=_largest_oversized(session) if built.get("oversizedGroups") else (),
        )
        storage.write(f"{folder}/{REPORT}", page)
        work.publish(folder, {}, [REPORT], "report")


def _scores(session: Session, scratch: tables.Scratch) -> DataFrame:
    """scores/, or the same rows made again if it has been deleted, or is too old to say what the labels prove."""
    work = session.work
    with suppress(InputError):
        stored = work.verify(SCORES)
        if stored["formatVersion"] > 1 and stored["lineage"] == work.manifest(PAIR_SCORES)["lineage"]:
            return tables.read(session.spark, work.path(SCORES), schemas.SCORES_WITH_LABELS)
    scores = with_labels_prove(labels_only(tables.read_groups(session.spark, work, PAIR_SCORES), work.path(KNOWLEDGE)))
    return scratch.keep(scores.select(schemas.SCORES_WITH_LABELS.names))


def _parted(session: Session, entities: DataFrame) -> Parted:
    given = used_verdicts(session.work.root)
    keys = as_dict(about(entities, records_of(given)).select("record_id", F.xxhash64("entity_id")))
    return parted_entities(settle(given, keys).standing, keys)


def _with_labels_of_parts(members: DataFrame, records: DataFrame) -> DataFrame:
    labels = F.collect_set("label").over(Window.partitionBy("group_id", "entity_id"))
    found = members.join(records.select("record_id", "label"), "record_id")
    return found.withColumn("entity_labels", F.transform(labels, lambda label: F.md5(label))).drop("label")


def _largest_oversized(session: Session) -> list[dict]:
    groups = tables.read(session.spark, session.work.path(OVERSIZED), schemas.OVERSIZED)
    largest = groups.orderBy(F.desc("size"), "group_id").limit(limits.OVERSIZED)
    return largest.withColumn("group_id", _shortened(F.col("group_id"))).toArrow().to_pylist()


def for_curators(session: Session, records: DataFrame, fields: dict[str, FieldType]) -> tuple[list, list]:
    """Return the first questions with their records, and the first conflicts."""
    questions = read_whole(session.work.path(QUESTIONS), schemas.QUESTIONS).sort_by("rank")[: limits.QUESTIONS]
    named = about(records, {*questions["source"].to_pylist(), *questions["target"].to_pylist()})
    ids = F.col("record_id").alias("key"), _shortened(F.col("record_id")).alias("record_id")
    conflicts = read_whole(session.work.path(CONFLICTS), schemas.CONFLICTS)[: limits.QUESTIONS]
    return describe_questions(questions, named.select(*ids, *_values(fields)).toArrow(), fields), conflicts.to_pylist()


def groups_to_show(scores: DataFrame) -> DataFrame:
    """Pick the closest calls, the largest groups and those that labels dispute. The most doubted fill the list."""
    p_correct = F.col("p_correct")
    is_disputed = F.col("labels_prove") == F.when(p_correct < JUDGED_CORRECT, "correct").otherwise("wrong")
    sureness = F.abs(p_correct - JUDGED_CORRECT)
    picks = (
        scores.orderBy(sureness, "group_id").limit(limits.CLOSEST),
        scores.orderBy(F.desc("size"), "group_id").limit(limits.LARGEST),
        scores.where(is_disputed).orderBy(F.desc(sureness), "group_id").limit(limits.DISPUTED),
    )
    reserved = picks[0].union(picks[1]).union(picks[2]).withColumn("turn", F.lit(0))
    doubted = scores.orderBy(p_correct, "group_id").limit(limits.GROUPS).withColumn("turn", F.lit(1))
    once = reserved.union(doubted).groupBy(scores.columns).agg(F.min("turn").alias("turn"))
    return once.orderBy("turn", p_correct, "group_id").limit(limits.GROUPS).drop("turn")


def joined_entities_to_show(entities: DataFrame, joins: DataFrame) -> DataFrame:
    """Pick the joined entities with the most to lose, and return their records with group and entity exchanged.

    They are then shown as groups are: as a whole, coloured by its parts.
    """
    proof = F.when(F.bool_and(F.col("reason") == "label"), "correct").otherwise("unknown")
    doubts = joins.groupBy("entity_id").agg(F.min("p_same").alias("p_correct"), proof.alias("labels_prove"))
    parts = entities.join(doubts, "entity_id", "left_semi").groupBy("entity_id", "group_id").count()
    sizes = parts.groupBy("entity_id").agg(F.sum("count").alias("size"), F.max("count").alias("largest"))
    at_stake = (1 - F.col("p_correct")) * (F.col("size") - F.col("largest"))
    chosen = doubts.join(sizes, "entity_id").orderBy(F.desc(at_stake), F.desc("size"), "entity_id").limit(limits.GROUPS)
    found = entities.join(F.broadcast(chosen), "entity_id")
    return found.withColumns({"group_id": F.col("entity_id"), "entity_id": F.col("group_id")})


def records_to_show(members: DataFrame, cut_links: DataFrame) -> DataFrame:
    """Pick each group's records. A large group shows some from each of its largest entities, most cut links first."""
    ends = cut_links.select(F.explode(F.array("source", "target")).alias("record_id"))
    members = members.join(ends.groupBy("record_id").agg(F.count("*").alias("cuts")), "record_id", "left")
    group, entity = Window.partitionBy("group_id"), Window.partitionBy("group_id", "entity_id")
    members = members.withColumns(
        {
            "entity_size": F.count("*").over(entity),
            "place": F.row_number().over(entity.orderBy(F.desc("cuts"), "record_id")),
        }
    )
    members = members.withColumns(
        {
            "entities": F.count_if(F.col("place") == 1).over(group),
            "entity_place": F.dense_rank().over(group.orderBy(F.desc("entity_size"), "entity_id")),
        }
    )
    members = members.where((F.col("size") <= limits.RECORDS) | (F.col("entity_place") <= limits.ENTITIES))
    turn = group.orderBy(F.col("place") / (1 + F.log("entity_size")), "record_id")
    members = members.withColumn("turn", F.row_number().over(turn))
    # Ids may be of any length and are shortened for display, so their hashes serve as keys.
    keys = {"key": "record_id", "group_key": "group_id", "entity_key": "entity_id"}
    return members.where(F.col("turn") <= limits.RECORDS).withColumns({k: F.xxhash64(v) for k, v in keys.items()})


def with_values(shown: DataFrame, records: DataFrame, fields: dict[str, FieldType]) -> DataFrame:
    found = records.drop("split_by").join(F.broadcast(shown), "record_id")
    kept = ["key", "group_key", "entity_key", "size", "p_correct", "entities", "entity_size", "fit"]
    kept += {"labels_prove", "entity_labels"}.intersection(shown.columns)
    texts = [_shortened(F.col(name)).alias(name) for name in ("record_id", "group_id", "entity_id", "label")]
    return found.select(*kept, *texts, *_values(fields))


def _values(fields: dict[str, FieldType]) -> list[Column]:
    lengths = [
        F.size(field_column(name)).alias(length_column(name)) for name, kind in fields.items() if kind in LIST_TYPES
    ]
    return [*(_value(field_column(name), kind).alias(field_column(name)) for name, kind in fields.items()), *lengths]


def _value(column: str, kind: FieldType) -> Column:
    if kind in ("names", "set"):
        return F.transform(F.slice(column, 1, limits.ITEMS), lambda item: _shortened(item, limits.ITEM_CHARACTERS))
    return F.col(column) if kind == "number" else _shortened(F.col(column))


def _shortened(text: Column, length: int = limits.CHARACTERS) -> Column:
    return F.when(F.length(text) > length, F.concat(F.substring(text, 1, length), F.lit("…"))).otherwise(text)


def links_among(shown: DataFrame, links: DataFrame, cut_links: DataFrame) -> DataFrame:
    found = _with_keys(shown, links).join(cut_links.select("source", "target", "p_same"), ["source", "target"], "left")
    return found.select("source_key", "target_key", "score", "p_same")


def joins_among(shown: DataFrame, joins: DataFrame) -> DataFrame:
    return _with_keys(shown, joins).select("source_key", "target_key", "p_same", "reason")


def _with_keys(shown: DataFrame, pairs: DataFrame) -> DataFrame:
    """Keep the pairs whose records are both shown."""
    for end in ("source", "target"):
        pairs = pairs.join(F.broadcast(shown.select("record_id", "key").toDF(end, f"{end}_key")), end)
    return pairs
