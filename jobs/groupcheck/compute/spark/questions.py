"""Gathering the candidates for questions. Only the best of them reach the driver."""

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from groupcheck.compute.spark import tables
from groupcheck.compute.spark.queries import as_dict
from groupcheck.compute.spark.repairing import Repaired
from groupcheck.compute.spark.verdicts import about
from groupcheck.curation import questions
from groupcheck.curation.questions import COUNT, RANDOM_JOIN, RANDOM_SPLIT, Question
from groupcheck.resolve.binding import votes_between
from groupcheck.resolve.truth import UNKNOWN
from groupcheck.resolve.verdicts import Settled

_POOL = 6 * COUNT  # to choose from, as questions that are alike give way to others
_MOST_IMPLIED = 50_000  # that are read past, in search of open pairs
_ENDS = ("source", "target")


def questions_for(
    pair_scores: DataFrame, repaired: Repaired, verdicts: Settled, scratch: tables.Scratch
) -> list[Question]:
    """`pair_scores` must hold the labels, the splits their doubts, and the entities should be a stored table."""
    candidates = _with_entities(_close_calls(repaired), repaired.entities)
    cluster_of, _, clusters = repaired.touched
    entity_of: dict[str, str] = {}
    if verdicts.standing:
        named = [*cluster_of, *(own.spare for own in clusters.values() if own.spare)]
        entity_of = as_dict(about(repaired.entities, named).select("record_id", "entity_id"))
        candidates = _unanswered(
            candidates, ("source_entity", "target_entity"), votes_between(verdicts.standing, entity_of)
        )
        candidates = _unanswered(candidates, ("child", "parent"), votes_between(verdicts.standing, cluster_of))
    candidates = scratch.keep(_valued(candidates, len(verdicts.decisive)))

    doubts = _first(candidates, F.desc("worth"), _POOL)
    doubts += questions.second_opinions(verdicts, cluster_of, clusters, entity_of)
    # By a hash, so that a run on the same data asks the same again, and an answer that comes late still counts.
    drawn = [
        _first(candidates.where(F.col("reason") == made).withColumn("reason", F.lit(reason)), F.xxhash64(*_ENDS), COUNT)
        for made, reason in (("doubtful split", RANDOM_SPLIT), ("doubtful join", RANDOM_JOIN))
    ]
    found = questions.ranked(doubts, drawn, verdicts)
    if len(found) < COUNT:
        implied = len(verdicts.given) + min(len(verdicts.decisive) ** 2, _MOST_IMPLIED)
        others = _first(_compared_pairs(pair_scores), F.desc("worth"), _POOL + implied)
        found = questions.ranked([*doubts, *others], drawn, verdicts)
    return found


def _close_calls(repaired: Repaired) -> DataFrame:
    """Rows of resolve.doubts.DOUBTS. Those from the join network also have `is_made`, and their two clusters."""
    of_joins = {"is_made": "boolean", "child": "string", "parent": "string"}
    found = repaired.splits.select(F.inline("doubts"))
    found = found.withColumns({name: F.lit(None).cast(kind) for name, kind in of_joins.items()})
    if repaired.choices is None:
        return found
    return found.union(repaired.choices.where("source_group_id != target_group_id").select(found.columns))


def _with_entities(pairs: DataFrame, entities: DataFrame) -> DataFrame:
    for end in _ENDS:
        pairs = pairs.join(entities.select("record_id", "entity_id").toDF(end, f"{end}_entity"), end)
    return pairs


def _unanswered(candidates: DataFrame, parts: tuple[str, str], answered: dict[tuple[str, str], int]) -> DataFrame:
    schema = pa.schema({"first": pa.string(), "second": pa.string()})
    pairs = F.broadcast(tables.from_rows(candidates.sparkSession, answered, schema))
    return candidates.join(
        pairs, [F.least(*parts) == pairs["first"], F.greatest(*parts) == pairs["second"]], "left_anti"
    )


def _valued(candidates: DataFrame, answers: int) -> DataFrame:
    """Add each question's worth and reason. Two clusters that only other joins brought together are no question."""
    together, of_join = F.col("source_entity") == F.col("target_entity"), F.col("is_made").isNotNull()
    of_splits, of_joins = questions.temperatures(answers)
    temperature = F.when(of_join, of_joins).otherwise(of_splits)
    chance_wrong = 1 / (1 + F.exp(F.when(together, 1).otherwise(-1) * F.col("margin") / temperature))
    reason = F.when(of_join & together, "doubtful join").when(of_join, "possible join")
    added = {
        "worth": questions.worth(F.col("source_size"), F.col("target_size"), chance_wrong),
        "reason": reason.when(together, "possible split").otherwise("doubtful split"),
    }
    return candidates.where(~of_join | ~together | F.col("is_made")).withColumns(added).select(*Question._fields)


def _compared_pairs(pair_scores: DataFrame) -> DataFrame:
    """Every compared pair, worth less than any close call. Those that labels settle come last."""
    pairs = pair_scores.select(
        F.inline(
            F.transform(
                F.arrays_zip("pair_a", "pair_b", "p_same"),
                lambda pair: F.struct(
                    *(
                        F.get("record_ids", pair[place]).alias(end)
                        for end, place in zip(_ENDS, ("pair_a", "pair_b"), strict=True)
                    ),
                    pair["p_same"].cast("double").alias("p_same"),
                    F.least(*(F.get("record_entities", pair[place]) for place in ("pair_a", "pair_b"))).alias("label"),
                ),
            )
        )
    )
    doubt = 1 + (F.col("label") == UNKNOWN).cast("int") - F.abs(F.col("p_same") - 0.5)
    added = {"reason": F.lit("other pair"), "worth": doubt * 1e-9}
    return pairs.withColumns(added | {f"{end}_entity": F.col(end) for end in _ENDS})


def _first(candidates: DataFrame, order: Column, count: int) -> list[Question]:
    return [
        Question(*row) for row in candidates.orderBy(order, *_ENDS).select(*Question._fields).limit(count).collect()
    ]
