"""Keeping entity ids from one run to the next, and listing the splits and merges between the two."""

from collections.abc import Sequence

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from groupcheck.compute.spark.tables import Scratch, from_rows

_SIDES = ("previous_entity_id", "entity_id")
_MOVES = pa.schema({"moved": pa.string(), "stayed": pa.string()})


def hand_on_ids(
    entities: DataFrame,
    earlier: DataFrame,
    generation: int,
    scratch: Scratch,
    through_joins: bool,
    moves: Sequence[tuple[str, str]],
) -> tuple[DataFrame, DataFrame]:
    """Give each entity the id of an earlier entity if their common records are at least half of each, or else a new id.

    Only records that are in both runs count, so an entity that merely grows or shrinks keeps its id. With
    `through_joins`, half of the earlier entity is enough, so a joined entity takes the id of its largest part.
    `moves` pair a record that a curator moved out with one that stayed. The id goes with those that stay, however few.

    Returns the entities, and their `overlaps` with the earlier ones, both under the new ids.
    """
    shared = heirs = scratch.keep(overlaps(entities, earlier))
    if moves:
        heirs = overlaps(entities.join(_newly_moved(entities, earlier, moves), "record_id", "left_anti"), earlier)
    for side in _SIDES:
        heirs = heirs.withColumn(f"{side}_total", F.sum("records").over(Window.partitionBy(side)))
    totals = [F.col(f"{side}_total") for side in _SIDES]
    heirs = heirs.where(2 * F.col("records") >= (totals[0] if through_joins else F.greatest(*totals)))
    for side in _SIDES:  # several may qualify, such as two exact halves
        place = F.row_number().over(Window.partitionBy(side).orderBy(F.desc("records"), *_SIDES))
        heirs = heirs.withColumn("place", place).where("place = 1")
    # A new id ends in a hash of its members and the generation, so an id that once meant other records is not reused.
    members = F.bit_xor(F.xxhash64("record_id", F.lit(generation))).alias("members")
    coined = F.format_string("%s~%08x", "entity_id", F.pmod("members", F.lit(2**32)))
    ids = entities.groupBy("entity_id").agg(members).join(heirs.select(*_SIDES), "entity_id", "left")
    ids = scratch.keep(ids.select("entity_id", F.coalesce("previous_entity_id", coined).alias("new_id")))

    def renamed(frame: DataFrame) -> DataFrame:
        return frame.join(ids, "entity_id").withColumn("entity_id", F.col("new_id")).select(frame.columns)

    return renamed(entities), renamed(shared)


def _newly_moved(entities: DataFrame, earlier: DataFrame, moves: Sequence[tuple[str, str]]) -> DataFrame:
    """The moved records that have left the others since the earlier run. One that left before has an id of its own."""
    pairs = from_rows(entities.sparkSession, moves, _MOVES)
    for run, frame in {"then": earlier, "now": entities}.items():
        for end in _MOVES.names:
            pairs = frame.select("record_id", "entity_id").toDF(end, f"{end}_{run}").join(pairs, end)
    return pairs.where("moved_then = stayed_then AND moved_now != stayed_now").select(F.col("moved").alias("record_id"))


def changes_in(shared: DataFrame) -> DataFrame:
    """Return a row for each part of an earlier entity that was split, and for each part of a newly merged one."""
    split, merge = (
        F.when(F.count("*").over(Window.partitionBy(side)) > 1, change)
        for side, change in zip(_SIDES, ("split", "merge"), strict=True)
    )
    return shared.withColumn("changes", F.array(split, merge)).withColumn(
        "change", F.explode(F.array_compact("changes"))
    )


def overlaps(entities: DataFrame, earlier: DataFrame) -> DataFrame:
    """How many `records` each previous_entity_id has in common with each entity_id."""
    before = earlier.select("record_id", F.col("entity_id").alias("previous_entity_id"))
    return entities.join(before, "record_id").groupBy(*_SIDES).agg(F.count("*").alias("records"))
