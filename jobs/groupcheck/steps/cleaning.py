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
    _check_lengths(raw, config)
    fields = {field_column(name): (f"fields.{name}", field) for name, field in config.fields.items()}
    for name in ("label", "split_by"):
        text = F.regexp_replace(name, r"(?U)^\s+|\s+$", "")
        raw = raw.withColumn(name, F.when(~F.lower(text).isin(*values.MISSING), text))
    return parse_columns(raw, fields, tables.records_schema(config.field_types)).distinct()


def _check_lengths(raw: DataFrame, config: Config) -> None:
    source, limit = config.record_source, config.limits.field_length
    names = {"record_id": source.id, "label": source.label, "split_by": source.split_by}
    names |= {field_column(name): name for name in config.fields}
    lengths = {"string": F.length, "array<string>": lambda column: F.length(F.array_join(column, ","))}
    over = {column: lengths.get(kind, F.array_size)(column) > limit for column, kind in raw.dtypes}
    found = aggregate(raw, {name: F.min(F.when(own, F.substring("record_id", 1, 100))) for name, own in over.items()})
    for column, record in found.items():
        if record is not None:
            raise InputError(
                f'In {source.path}, "{names[column]}" of the record {record!r} is over {limit:,} characters long. '
                "Shorten it, or raise limits.fieldLength."
            )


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
        raise InputError(f'{source.path} has {found["no id"]:,} records with an empty "{source.id}". Give each an id.')
    if found["ids"] < found["rows"]:
        repeated = records.groupBy("record_id").count().where("count > 1").select("record_id")
        raise InputError(
            f'In {source.path}, different records have the same "{source.id}": {examples(repeated)}. '
            "Give each record an id of its own or, if they are from several datasets, set records.dataset."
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


def is_blank(name: str) -> Column:
    return F.coalesce(F.col(name), F.lit("")) == ""


def aggregate(frame: DataFrame, figures: dict[str, Column]) -> dict:
    return dict(zip(figures, frame.agg(*figures.values()).collect()[0], strict=True))


def examples(frame: DataFrame) -> str:
    rows = frame.orderBy(frame.columns).take(_EXAMPLES)
    return f"{frame.count():,} in all, such as " + ", ".join(
        f"{row[0] if len(row) == 1 else tuple(row)!r:.300}" for row in rows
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
