"""Checking the matcher's links against the records, and dropping the weak and repeated ones."""

from collections.abc import Mapping

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.config import SCORE_KEY, Config, FieldConfig
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.spark import tables
from groupcheck.spark.ingest.parsing import Fields, parse_columns, settle_spellings
from groupcheck.spark.queries import aggregate, examples, is_blank
from groupcheck.store import schemas

_FAULTS = {"emptyEnd": "have an empty end", "unknownRecord": "name an id that no record has"}


def with_score_spelling(config: Config, raw: DataFrame, trained: Mapping[str, FieldConfig] | None = None) -> Config:
    """Return the config with `links.decimal` filled in from the scores, if it was not set."""
    if not config.links or not config.links.score:
        return config
    _, score = settle_spellings(raw, _score(config), trained)["score"]
    return config.model_copy(update={"links": config.links.model_copy(update={"decimal": score.decimal})})


def _score(config: Config) -> Fields:
    return {"score": (SCORE_KEY, config.spelled_columns[SCORE_KEY])}


def strong_links(raw: DataFrame, config: Config, scratch: tables.Scratch) -> DataFrame:
    return strong_and_weak_links(raw, config, scratch)[0]


def strong_and_weak_links(
    raw: DataFrame, config: Config, scratch: tables.Scratch
) -> tuple[DataFrame, DataFrame | None]:
    """Parse the scores as numbers, and set apart the links below minScore, if any. Links with no score are strong."""
    settings = config.links
    if not settings or not settings.score:
        return raw.withColumn("score", F.col("score").cast("double")), None
    links = scratch.keep(parse_columns(raw, _score(config), schemas.LINKS))
    weak = F.coalesce(F.col("score") < F.lit(settings.min_score).cast("double"), F.lit(False))
    found = aggregate(links, {"weak": F.count_if(weak), "unscored": F.count_if(F.col("score").isNull())})
    if found["weak"]:
        fate = (
            "kept {:,} links below minScore as candidates for joins"
            if config.merge
            else "dropped {:,} links below minScore"
        )
        log.info(fate.format(found["weak"]))
    if found["unscored"]:
        log.warning(f"warning: {found['unscored']:,} links have no score. They are kept.")
    return links.where(~weak), links.where(weak) if found["weak"] else None


def check_links(links: DataFrame, records: DataFrame, config: Config) -> None:
    """Raise if any link has an empty end or names an id that no record has."""
    path = (config.links or config.record_source).path
    ends = links.select(F.explode(F.array("source", "target")).alias("record_id"))
    if ends.join(records, "record_id", "left_anti").isEmpty():
        return
    bad = with_faults(links, records).where(F.col("reason").isNotNull())
    by_reason = {reason: bad.where(F.col("reason") == reason).select("source", "target") for reason in _FAULTS}
    found = (f"links {_FAULTS[reason]}: {examples(own)}." for reason, own in by_reason.items() if not own.isEmpty())
    raise InputError(f'In {path}, {" Also, ".join(found)} Fix them, or set "setAsideBadLinks": true in the config.')


def check_some_link_is_sound(rejects: DataFrame, config: Config) -> None:
    """Raise if any rejected link names an unknown id. Call this only when every link was set aside.

    Ids that never match point to a wrong column or spelling, not to a few stray rows.
    """
    unknown = rejects.where(F.col("reason") == "unknownRecord").select("source", "target")
    if not unknown.isEmpty():
        raise InputError(
            f"No link in {(config.links or config.record_source).path} names two records: {examples(unknown)}. "
            f'Check that their ends are written as "{config.record_source.id}" is in the records.'
        )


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
