"""groupDataset/ and a model to scores/."""

from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.models.file import ModelFile
from groupcheck.params import Arguments
from groupcheck.steps import tables
from groupcheck.steps.session import Session
from groupcheck.workdir import DATASET, MODEL, SCORES


def run(session: Session, arguments: Arguments) -> None:
    work = session.work
    manifest = work.manifest(DATASET)
    model_path = work.path(MODEL) if arguments["model"] is None else arguments["model"]
    model = ModelFile.load(model_path)
    if model.features.fingerprint() != manifest["features"]:
        raise InputError(
            f"{work.path(DATASET)} was built with other feature statistics than the model's. "
            f"Run build_dataset with --model {model_path} first, or train again."
        )
    work.check_replaceable(SCORES)

    dataset = tables.read(session.spark, work.path(DATASET), tables.DATASET)
    with work.scratch() as folder:
        staged = f"{folder}/{SCORES.name}"
        scores = tables.write(score_groups(dataset, model), staged, tables.SCORES)
        scored, doubted = scores.agg(F.count("*"), F.count_if(F.col("p_correct") < 0.5)).collect()[0]
        work.publish(SCORES, staged, {"groups": scored, "likelyWrong": doubted})
    log.info(f"scored {scored:,} groups; {doubted:,} are more likely wrong than correct")


def score_groups(dataset: DataFrame, model: ModelFile) -> DataFrame:
    model_bytes = dataset.sparkSession.sparkContext.broadcast(model.to_bytes())

    def score(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        from groupcheck.models.scoring import scorer_for  # here, so that only executors load torch

        for rows in batches:
            p_correct = scorer_for(model_bytes.value).p_correct(rows)
            yield pa.record_batch([rows["group_id"], rows["size"], p_correct], schema=tables.SCORES)

    return dataset.mapInArrow(score, tables.for_spark(tables.SCORES))
