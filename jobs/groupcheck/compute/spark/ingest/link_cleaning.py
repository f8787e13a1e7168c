"""Checking the matcher's links against the records, and dropping the weak and repeated ones."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.compute.spark import tables
from groupcheck.compute.spark.ingest.parsing import parse_columns
from groupcheck.compute.spark.queries import aggregate, examples, is_blank
from groupcheck.config import Config
from groupcheck.grouping import faults
from groupcheck.store import schemas
from groupcheck.tables import columns


def strong_and_weak_links(
    raw: DataFrame, config: Config, scratch: tables.Scratch
) -> tuple[DataFrame, DataFrame | None]:
    """Parse the scores as numbers, and set apart the links below minScore, if any. Links with no score are strong."""
    settings = config.links
    if not settings or not settings.score:
        return raw.withColumn("score", F.col("score").cast("double")), None
    links = scratch.keep(parse_columns(raw, columns.of_score(config), schemas.LINKS))
    weak = F.coalesce(F.col("score") < F.lit(settings.min_score).cast("double"), F.lit(False))
    found = aggregate(
        links, {"all": F.count("*"), "weak": F.count_if(weak), "unscored": F.count_if(F.col("score").isNull())}
    )
    faults.report_scores(found["all"], found["weak"], found["unscored"], config)
    return links.where(~weak), links.where(weak) if found["weak"] else None


def check_links(links: DataFrame, records: DataFrame, config: Config) -> None:
    """Raise if any link has an empty end or names an id that no record has."""
    ends = links.select(F.explode(F.array("source", "target")).alias("record_id"))
    # A record's links tend to lie together, so `distinct` drops most ends before the shuffle.
    if not ends.distinct().join(records, "record_id", "left_anti").count():
        return
    bad = with_faults(links, records)
    by_reason = {own: bad.where(F.col("reason") == own).select("source", "target") for own in faults.LINK_FAULTS}
    faults.refuse_bad_links({reason: examples(own) for reason, own in by_reason.items() if not own.isEmpty()}, config)


def check_some_link_is_sound(rejects: DataFrame, config: Config) -> None:
    """Raise if any rejected link names an unknown id. Call this only when every link was set aside."""
    unknown = rejects.where(F.col("reason") == "unknownRecord").select("source", "target")
    faults.refuse_if_no_link_is_sound(None if unknown.isEmpty() else examples(unknown), config)


def with_faults(links: DataFrame, records: DataFrame) -> DataFrame:
    """Add a column `reason` that says what is wrong with each link, and is null for a good one."""
    for end in ("source", "target"):
        links = links.join(records.select(F.col("record_id").alias(end), F.lit(True).alias(f"has_{end}")), end, "left")
    unknown = F.col("has_source").isNull() | F.col("has_target").isNull()
    reason = F.when(is_blank("source") | is_blank("target"), "emptyEnd").when(unknown, "unknownRecord")
    return links.select(*schemas.LINKS.names, reason.alias("reason"))


def distinct_links(links: DataFrame) -> DataFrame:
    """Keep each link once, from the smaller id to the larger, with its highest score. Drop self-links."""
    ends = F.least("source", "target").alias("source"), F.greatest("source", "target").alias("target")
    return links.where(F.col("source") != F.col("target")).groupBy(*ends).agg(F.max("score").alias("score"))
