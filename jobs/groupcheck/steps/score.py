"""The step score: run a model over groupDataset/. It writes scores/ for people, and pairScores/ for repair."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.compute.spark import reuse, tables
from groupcheck.compute.spark.data_summary import count_group_scores, stored_summary
from groupcheck.compute.spark.group_dataset import in_bucket_order
from groupcheck.compute.spark.group_scores import FILE, score_groups, stored_and_scored
from groupcheck.compute.spark.knowledge import labels_only, with_labels_prove
from groupcheck.compute.spark.session import Session
from groupcheck.config.flags import Arguments
from groupcheck.console import log
from groupcheck.drift.data_summary import SCORE_THRESHOLDS
from groupcheck.drift.training_data import drift_from_training
from groupcheck.errors import InputError
from groupcheck.in_memory.scores import write_scores
from groupcheck.models.file import ModelFile
from groupcheck.resolve.splitting import JUDGED_CORRECT
from groupcheck.store import schemas, storage, tensorfile
from groupcheck.store.outputs import DATASET, KNOWLEDGE, MODEL, PAIR_SCORES, SCORES, SCORING_MODEL
from groupcheck.store.schemas import DIGEST


def run(session: Session, arguments: Arguments) -> None:
    work = session.work
    work.check_inputs_of("score")
    manifest = work.manifest(DATASET)
    holds_labels = bool(manifest.get("holdsLabels"))
    model_path = work.path(MODEL) if arguments["model"] is None else arguments["model"]
    model = ModelFile.load(model_path)
    if model.features.fingerprint() != manifest["features"]:
        raise InputError(
            f"{work.path(DATASET)} was built with other feature statistics than the model's. "
            f"Run build_dataset with --model {model_path} first, or train again."
        )

    summary, quotes = stored_summary(session, manifest)
    model_digest = tensorfile.digest(*model.parts()).hex()
    basis = manifest.get(reuse.BASIS) and reuse.basis_of(manifest[reuse.BASIS], model_digest)
    with work.scratch() as folder:
        if basis and session.works_in_memory:
            group_scores, reused = write_scores(work, arguments, model, basis, folder)
        else:
            rows, reused = _scored(session, arguments, model, basis, tables.Scratch(folder))
            schema = schemas.with_digest(schemas.PAIR_SCORES) if basis else stored_and_scored(holds_labels)[1]
            pair_scores = tables.write(rows, work.staged(folder, PAIR_SCORES), schema)
            scores = with_labels_prove(labels_only(pair_scores, work.path(KNOWLEDGE)))
            scores = tables.write(scores, work.staged(folder, SCORES), schemas.SCORES_WITH_LABELS)
            group_scores = count_group_scores(scores)
        scored, doubted = group_scores["groups"], group_scores["below"][SCORE_THRESHOLDS.index(JUDGED_CORRECT)]
        summary["groupScores"] = group_scores
        details = {"groups": scored, "likelyWrong": doubted}
        for_later_steps = {
            "holdsLabels": holds_labels,
            "cut": model.cut,
            "metrics": model.metrics,
            "model": model_digest,
            reuse.BASIS: basis,
            **reused,
            "dataSummary": summary,
            "commonValues": quotes,
            "drift": drift_from_training(model, summary, quotes),
        }
        if manifest.get("merge") and model.join:
            storage.write(work.staged(folder, SCORING_MODEL), model.to_bytes())
            for_later_steps["joinCut"] = model.join.cut
        work.publish(folder, {PAIR_SCORES: details | for_later_steps, SCORES: details})
    log.info(f"scored {scored:,} groups; {doubted:,} are more likely wrong than correct")


def _scored(
    session: Session, arguments: Arguments, model: ModelFile, basis: str | None, scratch: tables.Scratch
) -> tuple[DataFrame, dict[str, int]]:
    """The rows of pairScores/, and for its manifest how many were reused. A dataset with no digests has no `basis`."""
    spark, dataset = session.spark, session.work.path(DATASET)
    if not basis:
        return score_groups(spark, dataset, model), {}
    digest = F.xxhash64(F.lit(basis), DIGEST)
    if (earlier := reuse.earlier_rows(session, arguments, PAIR_SCORES, schemas.PAIR_SCORES, basis)) is None:
        return score_groups(spark, dataset, model).withColumn(DIGEST, digest), {}
    groups = tables.read_groups(spark, session.work, DATASET, digest=True)
    wanted = groups.select("group_id", digest.alias(DIGEST), "bucket", F.col("_metadata.file_name").alias(FILE))
    changed, reused, count = reuse.divide(wanted, earlier, scratch)
    reuse.report("scores", count, session.work.manifest(DATASET)["tableRows"].get("", 0))
    rows = score_groups(spark, dataset, model, changed).withColumn(DIGEST, digest).unionByName(reused.drop(FILE))
    return in_bucket_order(rows, len(storage.data_files(dataset))), {reuse.REUSED: count}
