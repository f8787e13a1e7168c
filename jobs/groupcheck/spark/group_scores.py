"""Scoring groups on the executors."""

from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from groupcheck.models.file import ModelFile
from groupcheck.spark import tables
from groupcheck.store import schemas, storage
from groupcheck.store.parquet import open_part


def score_groups(spark: SparkSession, dataset: str, model: ModelFile) -> DataFrame:
    """Score every group. Python reads the files itself, as the JVM would copy a large group's features many times."""
    files = storage.data_files(dataset)
    with open_part(files[0]) as first:
        stored, scored = stored_and_scored(schemas.holds_labels(first.schema_arrow))
    model_bytes = spark.sparkContext.broadcast(model.to_bytes())

    def score(file: str) -> Iterator[pa.RecordBatch]:
        from groupcheck.models.scoring import scorer_for  # here, so that only executors load torch

        with open_part(file) as parquet:
            for number in range(parquet.num_row_groups):
                rows = parquet.read_row_group(number, use_threads=False).select(stored.names).cast(stored)
                yield from map(scorer_for(model_bytes.value).score, rows.to_batches())

    return tables.map_files(spark, files, score, scored)


def stored_and_scored(holds_labels: bool) -> tuple[pa.Schema, pa.Schema]:
    """The schemas of the dataset and of its scores. A dataset of an earlier format passes its labels on to them."""
    if holds_labels:
        return schemas.LABELLED_DATASET, schemas.LABELLED_PAIR_SCORES
    return schemas.DATASET, schemas.PAIR_SCORES
