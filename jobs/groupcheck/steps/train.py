"""The step train: fit a group model on ranks that TorchDistributor starts, and write the model and its metrics.

With `merge`, Spark then splits the groups with that model and finds the clusters' suitors, and the ranks start again to
fit the join network. So it learns from the same kind of clusters that it will be given. A self-taught model
needs that second start only if verdicts or labels say something about joins.
"""

from dataclasses import replace
from itertools import islice

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from groupcheck.compute.spark import tables
from groupcheck.compute.spark.distributor import distribute
from groupcheck.compute.spark.file_systems import check_file_system
from groupcheck.compute.spark.group_scores import score_groups
from groupcheck.compute.spark.joins.coverage import count_covered
from groupcheck.compute.spark.queries import as_dict
from groupcheck.compute.spark.repairing import Repairer, entities_of, repair_groups
from groupcheck.compute.spark.session import Session
from groupcheck.compute.spark.verdicts import about, settled_verdicts
from groupcheck.config.flags import Arguments
from groupcheck.console import log
from groupcheck.curation.verdict_sources import verdict_source
from groupcheck.models.file import ModelFile
from groupcheck.resolve.binding import votes_between
from groupcheck.resolve.truth import facts_from_verdicts
from groupcheck.resolve.verdicts import Settled, records_of
from groupcheck.store import schemas, storage
from groupcheck.store.outputs import DATASET, INPUTS, KNOWLEDGE, MODEL, SPLITS
from groupcheck.training.groups.plan import GroupPlan
from groupcheck.training.joins.plan import JoinPlan
from groupcheck.training.plan import check_engine, publish_results

# With more labelled records than this, the join network gets a sample of the clusters, which bounds its cost.
ENOUGH_RECORDS = 300_000
ENOUGH_VERDICTS = 5000  # likewise; the latest are taken


def run(session: Session, arguments: Arguments) -> None:
    work = session.work
    plan = GroupPlan.for_dataset(work, arguments["config"])
    check_engine(plan.training)
    verdicts = settled_verdicts(session, verdict_source(work, DATASET, arguments["config"]))
    plan = replace(plan, verdicts=facts_from_verdicts(verdicts.standing))
    has_examples = not plan.is_self_taught or verdicts.decisive or work.manifest(KNOWLEDGE)["tableRows"].get("")
    learns_joins = plan.wants_joins and has_examples and storage.exists(work.path(INPUTS))
    if learns_joins:
        work.check_same_build(INPUTS, DATASET, SPLITS)
    elif plan.wants_joins and has_examples:
        lack = "learn none from answers" if plan.is_self_taught else "join only by labels"
        log.warning(f"warning: learning joins needs {INPUTS.name}/ too, so this model will {lack}")
    placement = session.place(plan.training)
    with work.scratch() as staged:
        if learns_joins:
            check_file_system(session.spark, work.root)
            with work.scratch() as folder:
                distribute(plan, placement, folder)
                join_plan = plan_joins(session, plan, verdicts, folder)
                distribute(join_plan, session.place(plan.training), staged)
        else:
            distribute(plan, placement, staged)
        publish_results(staged, work, plan)


def plan_joins(session: Session, plan: GroupPlan, verdicts: Settled, folder: str) -> JoinPlan:
    """Write the join network's examples into `folder`, which holds the group model. The split is blind to answers."""
    spark, work, model = session.spark, session.work, ModelFile.load(f"{folder}/{MODEL}")
    repairer = Repairer.of(session, tables.Scratch(folder))
    scores = score_groups(spark, work.path(DATASET), model)
    splits = repair_groups(scores, model.cut, repairer.cut_before_joining(model.cut, model))
    groups = repairer.groups.join(tables.read(spark, work.path(SPLITS), schemas.SPLITS), "group_id")
    features = model.features.with_encoders_of(repairer.config)
    members = repairer.members(entities_of(groups, splits), features)

    one_in = max(-(-repairer.labels.count() // ENOUGH_RECORDS), 1)

    votes = _votes_between_clusters(verdicts, members)
    answered = sorted({cluster for pair in votes for cluster in pair})

    def is_example(cluster: Column) -> Column:
        return (cluster["labelled"] > 0) & (F.pmod(F.xxhash64(F.lit("sample"), cluster["id"]), one_in) == 0)

    path = f"{folder}/suitors"
    rows = repairer.suitors(members, features, lambda cluster: is_example(cluster) | cluster["id"].isin(answered))
    suitors = tables.write(rows, path, schemas.SUITORS, tables.STREAMED_ROW_GROUP_BYTES)
    if plan.is_self_taught:
        return JoinPlan(work.root, f"{folder}/{MODEL}", path, plan.training, 0, {}, votes)
    candidates = count_covered(members, suitors, is_example)
    if candidates["misses"]:
        log.info("the candidates cover {covered:,} of the {misses:,} misses that the labels show".format(**candidates))
    validation = members.where(is_example(F.col("cluster")) & (F.col("cluster.split") == "validation"))
    labelled = validation.dropna(subset="label").count()
    return JoinPlan(work.root, f"{folder}/{MODEL}", path, plan.training, labelled, candidates, votes)


def _votes_between_clusters(verdicts: Settled, members: DataFrame) -> dict[tuple[str, str], int]:
    if not verdicts.decisive:
        return {}
    cluster_of = as_dict(about(members, records_of(verdicts.decisive)).select("record_id", "cluster.id"))
    # The records of an oversized group are in no cluster.
    across = (own for own in verdicts.decisive if len({cluster_of.get(end) for end in own.pair} - {None}) == 2)
    return votes_between(islice(across, ENOUGH_VERDICTS), cluster_of)
