"""The step train: fit a group model on ranks that TorchDistributor starts, and write the model and its metrics."""

from groupcheck.config.flags import Arguments
from groupcheck.spark.distributor import distribute
from groupcheck.spark.session import Session
from groupcheck.training.groups.plan import GroupPlan
from groupcheck.training.plan import check_engine, publish_results


def run(session: Session, arguments: Arguments) -> None:
    plan = GroupPlan.for_dataset(session.work, arguments["config"])
    check_engine(plan.training)
    placement = session.place(plan.training)
    with session.work.scratch() as staged:
        distribute(plan, placement, staged)
        publish_results(staged, session.work, plan)
