"""Reading any of the three input forms (links, groups or components) into the same raw tables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from groupcheck.compute.spark.ingest.float_ids import with_matched_ids
from groupcheck.compute.spark.ingest.scan import keep_source, new_findings
from groupcheck.compute.spark.tables import Scratch, for_spark
from groupcheck.config import DATASET_MARK, Config
from groupcheck.models.file import ModelFile
from groupcheck.tables.findings import review
from groupcheck.tables.openaire import LINK_ENDS, document_rows
from groupcheck.tables.raw_batches import Findings, RawColumns, raw_schema
from groupcheck.tables.required_columns import COMPONENT_COLUMNS, DATASET_OF, find_sources, wanted_columns
from groupcheck.tables.table_files import WantedColumn


@dataclass(frozen=True)
class RawTables:
    """The input as DataFrames, with the fields and the score not parsed yet."""

    records: DataFrame  # record_id, label, split_by and the fields
    links: DataFrame  # source, target, score
    members: DataFrame | None = None  # record_id, group_id: the groups that the input itself gives


class InputReader:
    """Finds and checks a config's files when it is created, before Spark starts. `read` then loads them on Spark."""

    def __init__(self, config: Config, labels_optional: bool, model: ModelFile | None = None) -> None:
        """`model` is the model that will score this input, if that is known."""
        self.model = model
        self.wanted = wanted_columns(config, labels_optional)
        self.sources = find_sources(config, self.wanted)

    def read(self, spark: SparkSession, scratch: Scratch) -> RawTables:
        read = self._read_components if "components" in self.sources else self._read_tables
        raw, findings = read(spark, scratch)
        if not findings["float ids", "", ""]:
            return raw
        links = scratch.keep(with_matched_ids(raw.links, ["source", "target"], raw.records))
        members = raw.members and scratch.keep(with_matched_ids(raw.members, ["record_id"], raw.records))
        return RawTables(raw.records, links, members)

    def _read_tables(self, spark: SparkSession, scratch: Scratch) -> tuple[RawTables, Findings]:
        found, findings = {}, Findings()
        for key, source in self.sources.items():
            kept, noticed = keep_source(spark, source, self.wanted[key], scratch)
            found[key], findings = _with_datasets(kept), findings + noticed
        links = found["links"] if "links" in found else _no_links(spark)
        return RawTables(found["records"], links, found.get("groups")), findings

    def _read_components(self, spark: SparkSession, scratch: Scratch) -> tuple[RawTables, Findings]:
        source = self.sources["components"]
        lines, _ = keep_source(spark, source, COMPONENT_COLUMNS, scratch)
        lines = lines.withColumn("group_id", F.monotonically_increasing_id().cast("string"))
        records, findings = _keep_documents(lines, "docs", self.wanted["components"], source.path, scratch)
        links, more = _keep_documents(lines, "simrels", LINK_ENDS, source.path, scratch)
        raw = RawTables(records.drop("group_id"), links.drop("group_id"), records.select("record_id", "group_id"))
        return raw, findings + more


def _keep_documents(
    lines: DataFrame, name: str, wanted: Sequence[WantedColumn], path: str, scratch: Scratch
) -> tuple[DataFrame, Findings]:
    origin, findings = f"{name} in {path}", new_findings(lines.sparkSession)
    group_id = pa.field("group_id", pa.string())

    def read(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        columns = RawColumns(wanted, origin, {}, Counter())
        yield from (document_rows(batch, name, path, columns) for batch in batches)
        findings.add(columns.findings)

    kept = scratch.keep(lines.select(name, "group_id").mapInArrow(read, for_spark(raw_schema(wanted).append(group_id))))
    review(findings.value, wanted, origin)
    return kept, findings.value


def _with_datasets(frame: DataFrame) -> DataFrame:
    """Prefix each id with its dataset, where the config names one, since ids may repeat between datasets."""
    for column in (name for name in frame.columns if name.startswith(DATASET_OF)):
        ids = column.removeprefix(DATASET_OF)
        frame = frame.withColumn(ids, F.concat(column, F.lit(DATASET_MARK), F.nullif(ids, F.lit("")))).drop(column)
    return frame


def _no_links(spark: SparkSession) -> DataFrame:
    return spark.range(0).select(*(F.lit(None).cast("string").alias(name) for name in ("source", "target", "score")))
