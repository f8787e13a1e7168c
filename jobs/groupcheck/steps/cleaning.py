"""Raw tables to typed and checked ones. Whatever is dropped is counted in the log, and the rest is refused."""

from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from groupcheck.config import Config, FieldConfig
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.features import values
from groupcheck.features.state import field_column
from groupcheck.steps import tables

_EXAMPLES = 3


def clean_records(raw: DataFrame, config: Config) -> DataFrame:
    fields = {field_column(name): (f"fields.{name}", field) for name, field in config.fields.items()}
    for name in ("label", "split_by"):
        text = F.regexp_replace(name, r"(?U)^\s+|\s+$", "")
        raw = raw.withColumn(name, F.when(~F.lower(text).isin(*values.MISSING), text))
    return parse_columns(raw, fields, tables.records_schema(config.field_types)).distinct()


def check_records(records: DataFrame, raw_count: int, config: Config) -> int:
    """Returns how many there are."""
    source = config.record_source
    figures = {
        "rows": F.count("*"),
        "ids": F.count_distinct("record_id"),
        "no id": F.count_if(is_blank("record_id")),
    }
    for name, field in config.fields.items():
        column = F.col(field_column(name))
        figures[f"filled {name}"] = F.count(column)
        if field.type == "date":
            figures[f"odd {name}"] = F.count_if(~column.rlike(values.STANDARD_DATE))
            figures[f"example {name}"] = F.min(F.when(~column.rlike(values.STANDARD_DATE), column))
        if field.type == "vector":
            figures[f"shortest {name}"] = F.min(F.array_size(column))
            figures[f"longest {name}"] = F.max(F.array_size(column))
    found = aggregate(records, figures)

    if not found["rows"]:
        raise InputError(f"{source.path} holds no records. Check that it is the right file.")
    if found["no id"]:
        raise InputError(f'{source.path} has records with an empty "{source.id}". Give every record an id.')
    if found["ids"] < found["rows"]:
        repeated = records.groupBy("record_id").count().where("count > 1").select("record_id")
        raise InputError(
            f'In {source.path}, different records have the same "{source.id}": {examples(repeated)}. '
            "Give each record an id of its own."
        )
    if raw_count > found["rows"]:
        log.info(f"dropped {raw_count - found['rows']:,} exact repeats of a record")
    for name in config.fields:
        if found.get(f"shortest {name}") != found.get(f"longest {name}"):
            raise InputError(
                f"fields.{name}: its vectors hold from {found[f'shortest {name}']} to {found[f'longest {name}']} "
                "numbers. Make them all one length."
            )
        if not found[f"filled {name}"]:
            log.warning(f'warning: the field "{name}" is empty in every record')
        if found.get(f"odd {name}"):
            log.warning(
                f'warning: {found[f"odd {name}"]:,} values of "{name}", such as {found[f"example {name}"]!r}, are not '
                "dates with a four-digit year. They are compared as text."
            )
    return found["rows"]


def clean_links(raw: DataFrame, records: DataFrame, config: Config, scratch: tables.Scratch) -> DataFrame:
    """Each link once, from the smaller id to the larger, with its highest score."""
    settings = config.links
    if settings and settings.score:
        score = FieldConfig(type="number", decimal=settings.decimal)
        links = scratch.keep(parse_columns(raw, {"score": ("links.score", score)}, tables.LINKS))
    else:
        links = raw.withColumn("score", F.col("score").cast("double"))
    minimum = settings.min_score if settings else None
    weak = F.lit(False) if minimum is None else F.coalesce(F.col("score") < minimum, F.lit(False))
    found = aggregate(
        links,
        {
            "open": F.count_if(is_blank("source") | is_blank("target")),
            "below minScore": F.count_if(weak),
            "from a record to itself": F.count_if(~weak & (F.col("source") == F.col("target"))),
            "unscored": F.count_if(F.col("score").isNull()),
        },
    )
    path = (settings or config.record_source).path
    if found["open"]:
        open_links = links.where(is_blank("source") | is_blank("target")).select("source", "target")
        raise InputError(f"In {path}, links have an empty end: {examples(open_links)}. Mend or remove them.")
    links = links.where(~weak)
    check_known(links.select(F.explode(F.array("source", "target")).alias("record_id")), records, path, config)
    for reason in ("below minScore", "from a record to itself"):
        if found[reason]:
            log.info(f"dropped {found[reason]:,} links {reason}")
    if found["unscored"] and settings and settings.score:
        log.warning(f"warning: {found['unscored']:,} links have no score. They are kept.")
    ends = F.least("source", "target").alias("source"), F.greatest("source", "target").alias("target")
    return links.where(F.col("source") != F.col("target")).groupBy(*ends).agg(F.max("score").alias("score"))


def clean_members(raw: DataFrame, records: DataFrame, config: Config) -> DataFrame:
    """A row with no group leaves its record alone, as does no row."""
    assert config.groups is not None
    path = config.groups.path
    check_known(raw.select("record_id"), records, path, config)
    members = raw.where(~is_blank("group_id")).distinct()
    in_several = members.groupBy("record_id").count().where("count > 1").select("record_id")
    if not in_several.isEmpty():
        raise InputError(f"In {path}, records are in more than one group: {examples(in_several)}. Keep one for each.")
    return members


def check_known(ids: DataFrame, records: DataFrame, path: str, config: Config) -> None:
    unknown = ids.join(records, "record_id", "left_anti").distinct()
    if not unknown.isEmpty():
        raise InputError(
            f'{path} names ids that no record has as its "{config.record_source.id}": {examples(unknown)}. '
            "Add those records, or remove the rows that name them."
        )


def is_blank(name: str) -> Column:
    return F.coalesce(F.col(name), F.lit("")) == ""


def aggregate(frame: DataFrame, figures: dict[str, Column]) -> dict:
    return dict(zip(figures, frame.agg(*figures.values()).collect()[0], strict=True))


def examples(frame: DataFrame) -> str:
    rows = frame.orderBy(frame.columns).take(_EXAMPLES)
    return f"{frame.count():,} in all, such as " + ", ".join(
        repr(row[0] if len(row) == 1 else tuple(row)) for row in rows
    )


Fields = dict[str, tuple[str, FieldConfig]]  # by column: the config key, and how to read it


def parse_columns(raw: DataFrame, fields: Fields, schema: pa.Schema) -> DataFrame:
    fields = _settle_spellings(raw, fields)

    def parse_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            parsed = {name: values.parse(batch[name], field, key) for name, (key, field) in fields.items()}
            yield pa.record_batch([parsed.get(name, batch[name]) for name in schema.names], schema=schema)

    return raw.mapInArrow(parse_batches, tables.for_spark(schema))


def _settle_spellings(raw: DataFrame, fields: Fields) -> Fields:
    """One 25/12/2024 or 0,5 in a column says how to read its 01/02/2024 or 1,234."""
    open_questions = {
        name: values.PROOFS[field.type]
        for name, (_, field) in fields.items()
        if field.type in values.PROOFS and getattr(field, values.PROOFS[field.type][0]) is None
    }
    if not open_questions:
        return fields
    found = aggregate(
        raw,
        {
            f"{name} {answer}": F.bool_or(F.trim(name).rlike(pattern))
            for name, (_, patterns) in open_questions.items()
            for answer, pattern in patterns.items()
        },
    )
    settled = dict(fields)
    for name, (option, patterns) in open_questions.items():
        answers = [answer for answer in patterns if found[f"{name} {answer}"]]
        if len(answers) == 1:
            key, field = fields[name]
            settled[name] = key, field.model_copy(update={option: answers[0]})
    return settled
