"""Parsing and checking the records. Exact repeats are dropped and counted in the log, and invalid records raise."""

from collections.abc import Mapping

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.config import Config, FieldConfig
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.inputs.dates import STANDARD_DATE
from groupcheck.inputs.required_columns import WITHIN
from groupcheck.spark import tables
from groupcheck.spark.ingest.parsing import Fields, parse_columns, settle_spellings
from groupcheck.spark.queries import aggregate, examples, is_blank
from groupcheck.store.formats import FEATURE_VERSION
from groupcheck.store.schemas import JOIN_KEY, field_column


def with_field_spellings(
    config: Config, raw: DataFrame, trained: Mapping[str, FieldConfig] | None = None, version: int = FEATURE_VERSION
) -> Config:
    """Return the config with each field's `decimal` or `dayFirst` filled in from the data, if it was not set."""
    settled = settle_spellings(raw, _fields(config), trained, version)
    return config.model_copy(update={"fields": {name: settled[field_column(name)][1] for name in config.fields}})


def clean_records(raw: DataFrame, config: Config, version: int = FEATURE_VERSION) -> DataFrame:
    if within := [f"{WITHIN}{place}" for place in range(len(config.within))]:
        values = F.array(*within)
        raw = raw.withColumn(JOIN_KEY, F.when(F.size(F.array_compact(values)) == len(within), F.to_json(values)))
    schema = tables.records_schema(config.field_types, bool(within))
    return parse_columns(raw, _fields(config), schema, version).distinct()


def _fields(config: Config) -> Fields:
    return {field_column(name): (f"fields.{name}", field) for name, field in config.fields.items()}


def check_lengths(raw: DataFrame, config: Config) -> None:
    source, limit = config.record_source, config.limits.field_length
    names = {"record_id": source.id, "label": source.label, "split_by": source.split_by}
    names |= {field_column(name): name for name in config.fields}
    names |= {f"{WITHIN}{place}": name for place, name in enumerate(config.within)}
    lengths = {"string": F.length, "array<string>": lambda column: F.length(F.array_join(column, ","))}
    over = {column: lengths.get(kind, F.array_size)(column) > limit for column, kind in raw.dtypes}
    found = aggregate(raw, {name: F.min(F.when(own, F.substring("record_id", 1, 100))) for name, own in over.items()})
    for column, record in found.items():
        if record is not None:
            raise InputError(
                f'In {source.path}, "{names[column]}" of the record {record!r} is over {limit:,} characters long. '
                "Shorten it, or raise limits.fieldLength."
            )


def check_records(records: DataFrame, raw_count: int, config: Config) -> None:
    """Raise for missing or repeated ids and for vectors of unequal length. Warn of empty fields and invalid dates."""
    source = config.record_source
    figures = {
        "rows": F.count("*"),
        "ids": F.count_distinct("record_id"),
        "no id": F.count_if(is_blank("record_id")),
    }
    if config.within:
        figures["no join key"] = F.count_if(F.col(JOIN_KEY).isNull())
    for name, field in config.fields.items():
        column = F.col(field_column(name))
        figures[f"filled {name}"] = F.count(column)
        if field.type == "date":
            figures[f"odd {name}"] = F.count_if(~column.rlike(STANDARD_DATE))
            figures[f"example {name}"] = F.min(F.when(~column.rlike(STANDARD_DATE), column))
        if field.type == "vector":
            figures[f"shortest {name}"] = F.min(F.array_size(column))
            figures[f"longest {name}"] = F.max(F.array_size(column))
    found = aggregate(records, figures)

    if found["no id"]:
        named = '" or "'.join(filter(None, (source.id, source.dataset)))
        raise InputError(f'{source.path} has {found["no id"]:,} records with an empty "{named}". Give each an id.')
    if found["ids"] < found["rows"]:
        repeated = records.groupBy("record_id").count().where("count > 1").select("record_id")
        raise InputError(
            f'In {source.path}, different records have the same "{source.id}": {examples(repeated)}. '
            "Give each record an id of its own or, if they are from several datasets, set records.dataset."
        )
    if raw_count > found["rows"]:
        log.info(f"dropped {raw_count - found['rows']:,} exact repeats of a record")
    if found.get("no join key"):
        log.warning(f"warning: {found['no join key']:,} records lack a value of merge.within, so they carry no join")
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
                "valid dates with a four-digit year. Check any dayFirst. They are kept and, unless they are "
                "placeholders, compared by their spelling."
            )
