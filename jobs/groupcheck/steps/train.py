"""The step train: fit a group model on ranks that TorchDistributor starts, and write the model and its metrics.

With `merge`, Spark then splits the groups with that model and finds the clusters' suitors, and the ranks start again to
fit the join network. So it learns from the same kind of clusters that it will be given.
"""

from pyspark.sql import Column
from pyspark.sql import functions as F

from groupcheck.config.flags import Arguments
from groupcheck.console import log
from groupcheck.models.file import ModelFile
from groupcheck.spark import tables
from groupcheck.spark.distributor import distribute
from groupcheck.spark.file_systems import check_file_system
from groupcheck.spark.group_scores import score_groups
from groupcheck.spark.joins.coverage import count_covered
from groupcheck.spark.repairing import Repairer, entities_of, repair_groups
from groupcheck.spark.session import Session
from groupcheck.store import schemas, storage
from groupcheck.store.outputs import DATASET, INPUTS, MODEL, SPLITS
from groupcheck.training.groups.plan import GroupPlan
from groupcheck.training.joins.plan import JoinPlan
from groupcheck.training.plan import check_engine, publish_results

# With more labelled records than this, the join network gets a sample of the clusters, which bounds its cost.
ENOUGH_RECORDS = 300_000


def run(session: Session, arguments: Arguments) -> None:
    work = session.work
    plan = GroupPlan.for_dataset(work, arguments["config"])
    check_engine(plan.training)
    learns_joins = plan.wants_joins and storage.exists(work.path(INPUTS))
    if learns_joins:
        work.check_same_build(INPUTS, DATASET, SPLITS)
    elif plan.wants_joins:
        log.warning(f"warning: learning joins needs {INPUTS.name}/ too, so this model will join only by labels")
    placement = session.place(plan.training)
    with work.scratch() as staged:
        if learns_joins:
            check_file_system(session.spark, work.root)
            with work.scratch() as folder:
                distribute(plan, placement, folder)
                join_plan = plan_joins(session, plan, folder)
                distribute(join_plan, session.place(plan.training), staged)
        else:
            distribute(plan, placement, staged)
        publish_results(staged, work, plan)


def plan_joins(session: Session, plan: GroupPlan, folder: str) -> JoinPlan:
    """Write the join network's examples into `folder`, which holds the group model. The split is blind to labels."""
    spark, work, model = session.spark, session.work, ModelFile.load(f"{folder}/{MODEL}")
    repairer = Repairer.of(session, tables.Scratch(folder))
    scores = score_groups(spark, work.path(DATASET), model)
    splits = repair_groups(scores, model.cut, repairer.cut_before_joining(model.cut, model))
    groups = repairer.groups.join(tables.read(spark, work.path(SPLITS), schemas.SPLITS), "group_id")
    features = model.features.with_encoders_of(repairer.config)
    members = repairer.members(entities_of(groups, splits), features)

    one_in = max(-(-repairer.labels.count() // ENOUGH_RECORDS), 1)

    def is_example(cluster: Column) -> Column:
        return (cluster["labelled"] > 0) & (F.pmod(F.xxhash64(F.lit("sample"), cluster["id"]), one_in) == 0)

    path = f"{folder}/suitors"
    rows = repairer.suitors(members, features, is_example)
    suitors = tables.write(rows, path, schemas.SUITORS, tables.STREAMED_ROW_GROUP_BYTES)
    candidates = count_covered(members, suitors, is_example)
    if candidates["misses"]:
        log.info("the candidates cover {covered:,} of the {misses:,} misses that the labels show".format(**candidates))
    validation = members.where(is_example(F.col("cluster")) & (F.col("cluster.split") == "validation"))
    return JoinPlan(
        work.root, f"{folder}/{MODEL}", path, plan.training, validation.dropna(subset="label").count(), candidates
    )
