"""Parsing and checking the records. Exact repeats are dropped and counted in the log, and invalid records raise."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.compute.spark import tables
from groupcheck.compute.spark.ingest.parsing import parse_columns
from groupcheck.compute.spark.queries import aggregate, examples, is_blank
from groupcheck.config import Config
from groupcheck.grouping import faults
from groupcheck.store.formats import FEATURE_VERSION
from groupcheck.store.schemas import JOIN_KEY, field_column
from groupcheck.tables import columns
from groupcheck.tables.dates import STANDARD_DATE
from groupcheck.tables.required_columns import WITHIN


def clean_records(raw: DataFrame, config: Config, version: int = FEATURE_VERSION, ids_repeat: bool = True) -> DataFrame:
    """Unless `ids_repeat`, no row can repeat another, which saves a shuffle of all the values."""
    if within := [f"{WITHIN}{place}" for place in range(len(config.within))]:
        values = F.array(*within)
        raw = raw.withColumn(JOIN_KEY, F.when(F.size(F.array_compact(values)) == len(within), F.to_json(values)))
    schema = tables.records_schema(config.field_types, bool(within))
    parsed = parse_columns(raw, columns.of_fields(config), schema, version)
    return parsed.distinct() if ids_repeat else parsed


def count_rows_and_ids(raw: DataFrame) -> tuple[int, int]:
    """The ids are counted by their hashes, which are quicker to shuffle. A collision only makes them seem to repeat."""
    found = aggregate(raw, {"rows": F.count("*"), "ids": F.count_distinct(F.xxhash64("record_id"))})
    return found["rows"], found["ids"]


def check_lengths(raw: DataFrame, config: Config) -> None:
    lengths = {"string": F.length, "array<string>": lambda column: F.length(F.array_join(column, ","))}
    over = {column: lengths.get(kind, F.array_size)(column) > config.limits.field_length for column, kind in raw.dtypes}
    shown = F.substring("record_id", 1, faults.SHOWN_ID_CHARACTERS)
    faults.refuse_long_values(aggregate(raw, {name: F.min(F.when(own, shown)) for name, own in over.items()}), config)


def check_records(records: DataFrame, raw_count: int, config: Config, ids_repeat: bool = True) -> None:
    """Count what faults.review_records judges the records by."""
    figures = {
        "rows": F.count("*"),
        "ids": F.count_distinct("record_id") if ids_repeat else F.count("record_id"),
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
    repeated = records.groupBy("record_id").count().where("count > 1").select("record_id")
    faults.review_records(found, raw_count, config, lambda: examples(repeated))
