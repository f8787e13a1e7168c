"""Measuring drift from the previous run, whose format may be too old to have stored a summary of its data."""

from typing import Any

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from groupcheck.compute.spark.data_summary import summarize_what_is_left
from groupcheck.compute.spark.entity_ids import overlaps
from groupcheck.compute.spark.queries import aggregate
from groupcheck.drift import Drift
from groupcheck.drift.comparison import Overlap, against_previous
from groupcheck.drift.data_summary import DataSummary, Quotes
from groupcheck.store import storage
from groupcheck.store.previous import Previous
from groupcheck.store.workdir import WorkDir


def drift_since(
    previous: Previous,
    earlier: DataFrame,
    entities: DataFrame,
    shared: DataFrame,
    details: dict[str, Any],
    quotes: Quotes,
) -> list[Drift]:
    """Compare this run with `previous`, whose entities are `earlier`. `details` will go into this run's manifest.

    `shared` are the spark.entity_ids.overlaps of the two runs' entities.
    """
    manifest = previous.manifest()
    work = WorkDir(storage.parent(previous.path))
    then: DataSummary = manifest.get("dataSummary") or summarize_what_is_left(earlier, work, manifest["lineage"])[0]
    # Another model scores differently, and another cut splits differently, with nothing wrong upstream. The matcher's
    # groups depend on neither.
    same_model = details["model"] is not None and manifest.get("model") == details["model"]
    if not same_model:
        then.pop("groupScores", None)
    same_cuts = all(manifest.get(name) == details.get(name) for name in ("cut", "joinCut"))
    if not (by_entity := same_model and same_cuts):
        shared = overlaps(*(own.withColumn("entity_id", F.col("group_id")) for own in (entities, earlier)))
    overlap = _overlap(shared, by_entity)
    return against_previous(then, details["dataSummary"], quotes, overlap)


def _overlap(shared: DataFrame, by_entity: bool) -> Overlap:
    """Count the records that moved. A set of records stayed if it is over half of both its old and its new cluster."""
    cells, count = (
        shared.select("previous_entity_id", "entity_id", "records").toDF("old", "new", "count"),
        F.col("count"),
    )
    larger = F.greatest(*(F.sum(count).over(Window.partitionBy(side)) for side in ("old", "new")))
    cells = cells.withColumn("moved", F.when(2 * count <= larger, count))
    found = aggregate(
        cells, {"shared": F.sum(count), "moved": F.sum("moved"), "squares": F.sum(F.col("moved") * count)}
    )
    return Overlap(found["shared"] or 0, found["moved"] or 0, found["squares"] or 0, "entity" if by_entity else "group")
