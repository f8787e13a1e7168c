"""The three input forms (links, groups, components) to the same raw tables."""

from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from groupcheck.columns import COMPONENT_COLUMNS, DATASET_OF, find_sources, wanted_columns
from groupcheck.config import DATASET_MARK, Config
from groupcheck.errors import InputError
from groupcheck.sources import Wanted
from groupcheck.steps.reading import parse_json, pick_columns, read_nested, read_source
from groupcheck.steps.tables import Scratch

_LINE = "groupcheck_line"


@dataclass(frozen=True)
class RawInput:
    """Values are still as the user wrote them."""

    records: DataFrame  # record_id, label, split_by and the fields
    links: DataFrame  # source, target, score
    members: DataFrame | None = None  # record_id, group_id: the groups that the input itself gives


class Inputs:
    def __init__(self, config: Config, labels_optional: bool) -> None:
        """Checks what can be checked without Spark."""
        self._wanted = wanted_columns(config, labels_optional)
        self._sources = find_sources(config, self._wanted)

    def read(self, spark: SparkSession, scratch: Scratch) -> RawInput:
        if "components" in self._sources:
            return self._read_components(spark, scratch)
        found = {
            key: scratch.keep(_with_datasets(read_source(spark, self._sources[key], self._wanted[key])))
            for key in self._sources
        }
        links = found["links"] if "links" in found else _no_links(spark)
        return RawInput(found["records"], links, found.get("groups"))

    def _read_components(self, spark: SparkSession, scratch: Scratch) -> RawInput:
        source = self._sources["components"]
        lines = read_source(spark, source, COMPONENT_COLUMNS) if source.format == "CSV" else read_nested(spark, source)
        docs, simrels = (_json_list(lines, name, source.path) for name in ("docs", "simrels"))
        # Kept first, so that every later pass sees the same line numbers.
        lines = scratch.keep(lines.select(F.monotonically_increasing_id().alias(_LINE), docs, simrels))

        parsed = parse_json(lines.select(_LINE, F.explode("docs").alias("value")), "value", source.path)
        wanted = [Wanted("group_id", _LINE, "components"), *self._wanted["components"]]
        records = scratch.keep(pick_columns(parsed, wanted, f"docs in {source.path}"))
        relations = parse_json(lines.select(F.explode("simrels").alias("value")), "value", source.path)
        wanted = [Wanted(end, end, "components") for end in ("source", "target")] + [Wanted("score", None, "")]
        links = scratch.keep(pick_columns(relations, wanted, f"simrels in {source.path}"))
        return RawInput(records.drop("group_id"), links, records.select("record_id", "group_id"))


def _with_datasets(frame: DataFrame) -> DataFrame:
    """Where ids repeat from one dataset to the next, a record's id is the two together."""
    for column in (name for name in frame.columns if name.startswith(DATASET_OF)):
        own = column.removeprefix(DATASET_OF)
        frame = frame.withColumn(own, F.concat(column, F.lit(DATASET_MARK), F.nullif(own, F.lit("")))).drop(column)
    return frame


def _json_list(lines: DataFrame, name: str, path: str) -> F.Column:
    """A list of JSON strings, whether the input holds strings, objects, or the whole list as text."""
    found = Wanted(name, name, "components").among(lines.columns, path)
    assert found is not None
    kind, column = lines.schema[found].dataType, lines[found]
    if isinstance(kind, T.StringType):
        return F.from_json(column, "array<string>", {"mode": "FAILFAST"}).alias(name)
    if not isinstance(kind, T.ArrayType):
        raise InputError(f'"{name}" in {path} must be a list, as in the export of OpenAIRE.')
    if isinstance(kind.elementType, T.StructType):
        column = F.transform(column, lambda item: F.to_json(item, {"ignoreNullFields": "false"}))
    return column.cast("array<string>").alias(name)


def _no_links(spark: SparkSession) -> DataFrame:
    return spark.range(0).select(*(F.lit(None).cast("string").alias(name) for name in ("source", "target", "score")))
