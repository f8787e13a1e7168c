"""groupDataset/ and a model to scores/, and to pairScores/ for repair."""

import uuid
from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from groupcheck.config.flags import Arguments
from groupcheck.console import log
from groupcheck.drift.data_summary import SCORE_THRESHOLDS
from groupcheck.drift.training_data import drift_from_training
from groupcheck.errors import InputError
from groupcheck.features.dataset import UNKNOWN
from groupcheck.models.file import ModelFile
from groupcheck.resolve.splitting import JUDGED_CORRECT
from groupcheck.spark import tables
from groupcheck.spark.data_summary import count_group_scores, stored_summary
from groupcheck.spark.session import Session
from groupcheck.store import schemas, storage, tensorfile
from groupcheck.store.manifests import open_part
from groupcheck.store.outputs import DATASET, MODEL, PAIR_SCORES, SCORES


def run(session: Session, arguments: Arguments) -> None:
    work = session.work
    manifest = work.manifest(DATASET)
    work.check_same_build(DATASET)
    model_path = work.path(MODEL) if arguments["model"] is None else arguments["model"]
    model = ModelFile.load(model_path)
    if model.features.fingerprint() != manifest["features"]:
        raise InputError(
            f"{work.path(DATASET)} was built with other feature statistics than the model's. "
            f"Run build_dataset with --model {model_path} first, or train again."
        )

    summary, quotes = stored_summary(session, manifest)
    scored_groups = score_groups(session.spark, work.path(DATASET), model)
    with work.scratch() as folder:
        staged_pairs, staged = f"{folder}/{PAIR_SCORES.name}", f"{folder}/{SCORES.name}"
        pair_scores = tables.write(scored_groups, staged_pairs, schemas.PAIR_SCORES)
        group_scores = count_group_scores(
            tables.write(with_labels_prove(pair_scores), staged, schemas.SCORES_WITH_LABELS)
        )
        scored, doubted = group_scores["groups"], group_scores["below"][SCORE_THRESHOLDS.index(JUDGED_CORRECT)]
        summary["groupScores"] = group_scores
        details = {"build": manifest["build"], "scoring": uuid.uuid4().hex, "groups": scored, "likelyWrong": doubted}
        for_later_steps = {
            "cut": model.cut,
            "metrics": model.metrics,
            "model": tensorfile.digest(*model.parts()).hex(),
            "dataSummary": summary,
            "commonValues": quotes,
            "drift": drift_from_training(model, summary, quotes),
        }
        work.publish(folder, {PAIR_SCORES: details | for_later_steps, SCORES: details})
    log.info(f"scored {scored:,} groups; {doubted:,} are more likely wrong than correct")


def with_labels_prove(pair_scores: DataFrame) -> DataFrame:
    """What the labels prove of each group, as `label` in groupDataset/. The model does not see them."""
    known = F.array_remove("record_entities", UNKNOWN)
    proof = F.when(F.array_min(known) != F.array_max(known), "wrong").when(F.size(known) == F.col("size"), "correct")
    return pair_scores.withColumn("labels_prove", proof.otherwise("unknown"))


def score_groups(spark: SparkSession, dataset: str, model: ModelFile) -> DataFrame:
    """Python reads the files itself. On their way through the JVM, a large group's features are copied many times."""
    model_bytes = spark.sparkContext.broadcast(model.to_bytes())

    def score(file: str) -> Iterator[pa.RecordBatch]:
        from groupcheck.models.scoring import scorer_for  # here, so that only executors load torch

        with open_part(file) as parquet:
            for number in range(parquet.num_row_groups):
                rows = parquet.read_row_group(number, use_threads=False).cast(schemas.DATASET)
                yield from map(scorer_for(model_bytes.value).score, rows.to_batches())

    return tables.map_files(spark, storage.data_files(dataset), score, schemas.PAIR_SCORES)
