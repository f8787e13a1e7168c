"""Handing a plan to the back end's ranks. The driver does this without torch."""

from functools import partial

from groupcheck.compute.session import Session
from groupcheck.training.plan import AnyPlan


def launch(session: Session, plan: AnyPlan, staged: str) -> None:
    """Train, and leave the plan's results in the folder `staged`."""
    session.backend.launch(partial(_on_a_rank, plan, staged), plan.training, staged)


def _on_a_rank(plan: AnyPlan, staged: str, use_gpu: bool, is_callers_process: bool) -> None:
    from groupcheck.training import worker

    (worker.train_here if is_callers_process else worker.train_rank)(plan, staged, use_gpu)
