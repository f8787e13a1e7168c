"""Running the file readers on the executors, to get a DataFrame of a table's wanted columns as text or lists."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
from pyspark import Accumulator, AccumulatorParam
from pyspark.sql import DataFrame, SparkSession

from groupcheck.compute.spark import tables
from groupcheck.compute.spark.file_systems import share_s3_keys
from groupcheck.tables import datasets
from groupcheck.tables.file_splits import pieces_of
from groupcheck.tables.findings import review
from groupcheck.tables.raw_batches import Findings, raw_schema
from groupcheck.tables.table_files import TableFiles, WantedColumn


class _Sum(AccumulatorParam[Findings]):
    def zero(self, value: Findings) -> Findings:
        return Counter()

    def addInPlace(self, value1: Findings, value2: Findings) -> Findings:
        value1.update(value2)
        return value1


def new_findings(spark: SparkSession) -> Accumulator[Findings]:
    return spark.sparkContext.accumulator(Counter(), _Sum())


def read_source(
    spark: SparkSession,
    source: TableFiles,
    wanted: Sequence[WantedColumn],
    findings: Accumulator[Findings] | None = None,
) -> DataFrame:
    """Return a lazy DataFrame of the wanted columns. What the readers notice is added to `findings`."""
    share_s3_keys(spark, source.path)
    pieces = spark.sparkContext.broadcast(pieces_of(source))

    def read(number: str) -> Iterator[pa.RecordBatch]:
        noticed: Findings = Counter()
        yield from pieces.value[int(number)].read(wanted, noticed)
        if findings:
            findings.add(noticed)

    return tables.map_files(spark, list(map(str, range(len(pieces.value)))), read, raw_schema(wanted))


def keep_source(
    spark: SparkSession, source: TableFiles, wanted: Sequence[WantedColumn], scratch: tables.Scratch
) -> tuple[DataFrame, Findings]:
    """Read the table once, into the scratch folder, and report what the readers noticed."""
    findings = new_findings(spark)
    with unchanged(source):
        kept = scratch.keep(read_source(spark, source, wanted, findings))
    review(findings.value, wanted, source.path)
    return kept, findings.value


@contextmanager
def unchanged(source: TableFiles) -> Iterator[None]:
    """Raise on exit if the table's files have changed.

    Replacing a file while it is read loses rows, or fails in a way that hides the cause.
    """
    try:
        yield
    finally:
        source.check_unchanged()


def scan_id_ranges(spark: SparkSession, source: TableFiles, wanted: Sequence[WantedColumn]) -> list[dict[str, str]]:
    ranges = read_source(spark, source, wanted).mapInArrow(datasets.id_ranges, tables.for_spark(datasets.ID_RANGES))
    return [row.asDict() for row in ranges.collect()]
