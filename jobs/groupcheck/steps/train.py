"""groupDataset/ to model.safetensors and metrics.json, with the ranks started by TorchDistributor."""

from contextlib import redirect_stderr, redirect_stdout

from groupcheck.config import Running
from groupcheck.errors import InputError
from groupcheck.params import Arguments
from groupcheck.steps.distributor import Distributor
from groupcheck.steps.executor_errors import input_errors_from_executors
from groupcheck.steps.placement import Placement
from groupcheck.steps.session import Session
from groupcheck.training.plan import AnyPlan, Plan, publish_results
from groupcheck.training.supervise import RankOutput, explain_failure, supervised_rank


def run(session: Session, arguments: Arguments) -> None:
    plan = Plan.for_dataset(session.work, arguments["config"])
    check_engine(plan.training)
    placement = session.place(plan.training)
    with session.work.scratch() as staged:
        distribute(plan, placement, staged)
        publish_results(staged, session.work, plan)


def check_engine(settings: Running) -> None:
    if settings.engine:
        from groupcheck.training.engines import ENGINES  # only then, as it brings in torch

        _ = ENGINES[settings.engine]


def distribute(plan: AnyPlan, placement: Placement, staged: str) -> None:
    output = RankOutput()
    try:
        with redirect_stdout(output), redirect_stderr(output), input_errors_from_executors():
            Distributor(placement, plan.training).run(supervised_rank, plan, staged, placement.gpu)
    except InputError:
        raise
    except Exception as error:
        raise explain_failure(staged, output, error) from None
