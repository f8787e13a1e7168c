"""Summarising records, links and groups for the drift checks, in a few queries whose results have a fixed size."""

from collections.abc import Iterable
from typing import Any

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from groupcheck.compute.spark import tables
from groupcheck.compute.spark.group_tallies import tally_groups
from groupcheck.compute.spark.queries import aggregate
from groupcheck.compute.spark.session import Session
from groupcheck.config import Config, FieldType, parse_config
from groupcheck.console import log
from groupcheck.drift.data_summary import (
    COMMON_VALUES,
    EMPTY_FIELD,
    QUOTED_CHARACTERS,
    SCORE_THRESHOLDS,
    SKETCH_RECORDS,
    DataSummary,
    GroupScores,
    Quotes,
    Total,
)
from groupcheck.errors import InputError
from groupcheck.store import schemas
from groupcheck.store.lineage import Lineage
from groupcheck.store.outputs import GROUPS, INPUTS
from groupcheck.store.schemas import field_column
from groupcheck.store.workdir import WorkDir

# Link scores are binned by hundredths up to 1. Beyond it, as for match weights, bins grow by 2% each up to this.
LARGEST_SCORE, BIN_GROWTH = 1e6, 1.02
LISTS = ("names", "set")


def summarize(
    groups: DataFrame, records: DataFrame, links: DataFrame, config: Config, by_group: DataFrame | None = None
) -> tuple[DataSummary, Quotes]:
    """`by_group` is that of spark.group_tallies, if it has been computed already."""
    fields = config.field_types
    by_group = tally_groups(groups, records, links, config).by_group if by_group is None else by_group
    totals = _totals(by_group, ["links", *map(field_column, fields)])
    common, quotes = _common_values(records, fields)
    summary: DataSummary = {
        "records": totals["size"],
        "groupedRecords": totals["grouped"],
        "links": None if config.evidence == "groups" else totals["links"],
        "linkScores": _score_histogram(links) if config.evidence == "scores" else [],
        "fields": {
            name: {"type": kind, "filled": totals[field_column(name)], "common": common[name]}
            for name, kind in fields.items()
        },
        "sketch": _sketch(records, fields),
    }
    return summary, quotes


def stored_summary(session: Session, manifest: dict[str, Any]) -> tuple[DataSummary, Quotes]:
    """The data summary in an output's manifest. Format version 1 stored none, so then it is computed."""
    if "dataSummary" in manifest:
        return manifest["dataSummary"], manifest["commonValues"]
    session.work.verify(GROUPS)
    groups = tables.read(session.spark, session.work.path(GROUPS), schemas.GROUPS)
    return summarize_what_is_left(groups, session.work, manifest["lineage"])


def summarize_what_is_left(groups: DataFrame, work: WorkDir, made_from: Lineage) -> tuple[DataSummary, Quotes]:
    """Summarise the run that made `groups`, as far as possible: its checkedInput/ may have been deleted or replaced."""
    try:
        inputs = work.verify(INPUTS)
    except InputError:
        inputs = None
    if inputs is None or not inputs["lineage"].items() <= made_from.items():
        log.info(f"{work.path(INPUTS)} no longer holds the earlier input, so its links and fields are not compared")
        return _summarize_groups(groups), {}
    spark, config = groups.sparkSession, parse_config(inputs["config"], work.path(INPUTS))
    records = tables.checked_records(spark, work.root, config.field_types)
    return summarize(groups, records, tables.checked_links(spark, work.root), config)


def _summarize_groups(groups: DataFrame) -> DataSummary:
    totals = _totals(groups.groupBy("group_id").agg(F.count("*").alias("size")), [])
    found = totals["size"], totals["grouped"]
    return DataSummary(records=found[0], groupedRecords=found[1], links=None, linkScores=[], fields={}, sketch={})


def count_group_scores(scores: DataFrame) -> GroupScores:
    below = {str(threshold): F.count_if(F.col("p_correct") < threshold) for threshold in SCORE_THRESHOLDS}
    found = aggregate(scores, below | {"groups": F.count("*")})
    return {"groups": found["groups"], "below": [found[name] for name in below]}


def _totals(by_group: DataFrame, columns: Iterable[str]) -> dict[str, Total]:
    """Sum each column over the groups. Integers make that exact in any order, so equal data gives equal model files."""
    figures, by_group = {}, by_group.withColumn("grouped", F.when(F.col("size") > 1, F.col("size")))
    for name in ("size", "grouped", *columns):
        own = F.col(name).cast("decimal(18)")
        figures[name] = F.array(F.sum(own), F.sum(own * own), F.sum(own * F.col("size").cast("decimal(18)")))
    return {
        name: Total(sum=int(total or 0), squares=int(squares or 0), timesSize=int(products or 0))
        for name, (total, squares, products) in aggregate(by_group, figures).items()
    }


def _common_values(records: DataFrame, fields: dict[str, FieldType]) -> tuple[dict[str, dict[str, int]], Quotes]:
    """Find each field's commonest values, ignoring case. A list counts each item once, and a vector is one value."""
    common: dict[str, dict[str, int]] = {name: {} for name in fields}
    quotes: Quotes = {name: {} for name in fields}
    if not fields:
        return common, quotes
    # Counting takes the hashes alone, and a second pass finds the text of the few that are kept.
    lists = [_items(F.col(field_column(name)), kind) for name, kind in fields.items()]
    hashes = [
        F.array_distinct(F.transform(items, _hash)) if kind in LISTS else F.array(_hash(items[0]))
        for items, kind in zip(lists, fields.values(), strict=True)
    ]
    counts = _exploded(records, hashes, "hash").groupBy("field", "hash").agg(F.count("*").alias("records"))
    place = F.row_number().over(Window.partitionBy("field").orderBy(F.desc("records"), "hash"))
    commonest = counts.where("records > 1").withColumn("place", place).where(F.col("place") <= COMMON_VALUES).collect()
    if not commonest:
        return common, quotes
    values = _exploded(records, lists, "text").withColumn("hash", _hash(F.col("text")))
    values = values.where(F.expr(f"hash IN ({', '.join(f'{row.hash}L' for row in commonest)})"))
    shortened = values.select("field", "hash", F.substring("text", 1, QUOTED_CHARACTERS + 1).alias("text")).distinct()
    texts = {(field, own): text for field, own, text in shortened.groupBy("field", "hash").agg(F.min("text")).collect()}
    names = list(fields)
    for row in sorted(commonest, key=lambda own: own.place):
        name = names[row.field]
        key, quote = key_and_quote(row.hash, texts[row.field, row.hash], fields[name])
        common[name][key], quotes[name][key] = row.records, quote
    return common, quotes


def key_and_quote(hashed: int, text: str, kind: FieldType) -> tuple[str, str]:
    text = text.removesuffix(".0") if kind == "number" else text
    return f"{hashed % 2**64:016x}", text[:QUOTED_CHARACTERS] + "…" * (len(text) > QUOTED_CHARACTERS)


def _items(value: Column, kind: FieldType) -> Column:
    return value if kind in LISTS else F.array(value.cast("string"))


def _hash(text: Column) -> Column:
    return F.when(text.isNotNull(), F.xxhash64(F.lower(text)))


def _exploded(records: DataFrame, lists: list[Column], name: str) -> DataFrame:
    """A row for each item of these lists, with the list's position as `field`."""
    by_field = records.select(F.posexplode(F.array(*lists)).alias("field", "items"))
    return by_field.select("field", F.explode("items").alias(name)).where(F.col(name).isNotNull())


def _score_histogram(links: DataFrame) -> list[list[float]]:
    score = F.greatest(F.least("score", F.lit(LARGEST_SCORE)), F.lit(-LARGEST_SCORE))
    steps = F.log(BIN_GROWTH, F.abs(score))
    edge = (
        F.when(score > 1, F.pow(BIN_GROWTH, F.floor(steps)))
        .when(score < -1, -F.pow(BIN_GROWTH, F.ceil(steps)))
        .otherwise(F.floor(100 * score + 1e-9) / 100)  # 100 x 0.29 falls just short of 29
    )
    bins = links.where(F.col("score").isNotNull()).groupBy(F.round(edge, 4)).count()
    return sorted(list(row) for row in bins.collect())


def _sketch(records: DataFrame, fields: dict[str, FieldType]) -> dict[str, list[str]]:
    def byte_of(column: str) -> Column:
        return F.when(F.col(column).isNull(), EMPTY_FIELD).otherwise(F.hex(F.pmod(F.xxhash64(column), 256)))

    key = F.lpad(F.hex(F.xxhash64("record_id")), 16, "0").alias("key")
    hashed = records.select(key, F.array(*(byte_of(field_column(name)) for name in sorted(fields))))
    # A second sort keeps the top-k merge on an executor; as the last operator, it would run on the driver.
    return dict(
        sorted(map(tuple, hashed.orderBy("key").limit(SKETCH_RECORDS).sortWithinPartitions(F.desc("key")).collect()))
    )
