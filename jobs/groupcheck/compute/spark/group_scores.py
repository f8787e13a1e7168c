"""Scoring groups on the executors."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from groupcheck.compute.spark import tables
from groupcheck.models.file import ModelFile
from groupcheck.store import schemas, storage
from groupcheck.store.parquet import open_part

FILE = "file"  # a column with the name of the dataset's file that holds the group


def score_groups(spark: SparkSession, dataset: str, model: ModelFile, only: DataFrame | None = None) -> DataFrame:
    """Score every group, or `only` those with its group_id and FILE. The rows keep any digest that they have.

    Python reads the files itself, as the JVM would copy a large group's features many times.
    """
    files = storage.data_files(dataset)
    with open_part(files[0]) as first:
        stored, scored = stored_and_scored(schemas.holds_labels(first.schema_arrow))
        if has_digest := schemas.DIGEST in first.schema_arrow.names:
            stored, scored = map(schemas.with_digest, (stored, scored))
    model_bytes = spark.sparkContext.broadcast(model.to_bytes())

    def score(file: str, groups: pa.Array | None = None) -> Iterator[pa.RecordBatch]:
        from groupcheck.models.scoring import scorer_for  # here, so that only executors load torch

        with open_part(file) as parquet:
            for number in range(parquet.num_row_groups):
                rows = parquet.read_row_group(number, use_threads=False).select(stored.names).cast(stored)
                rows = rows if groups is None else rows.filter(pc.is_in(rows["group_id"], groups))
                for batch in filter(len, rows.to_batches()):
                    found = scorer_for(model_bytes.value).score(batch)
                    yield found.append_column(schemas.DIGEST, batch[schemas.DIGEST]) if has_digest else found

    if only is None:
        return tables.map_files(spark, files, score, scored)

    def score_some(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for name, groups in zip(batch[FILE].to_pylist(), batch["groups"], strict=True):
                yield from score(f"{dataset}/{name}", groups.values)

    by_file = only.groupBy(FILE).agg(F.collect_list("group_id").alias("groups"))
    tasks = min(len(files), 4 * spark.sparkContext.defaultParallelism)
    return by_file.repartition(tasks).mapInArrow(score_some, tables.for_spark(scored))


def stored_and_scored(holds_labels: bool) -> tuple[pa.Schema, pa.Schema]:
    """The schemas of the dataset and of its scores. A dataset of an earlier format passes its labels on to them."""
    if holds_labels:
        return schemas.LABELLED_DATASET, schemas.LABELLED_PAIR_SCORES
    return schemas.DATASET, schemas.PAIR_SCORES
