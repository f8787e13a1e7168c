"""The whole life of one rank, for any kind of model."""

import logging

from groupcheck import storage
from groupcheck.console import log
from groupcheck.models.file import without_secrets
from groupcheck.models.store import Model
from groupcheck.training.network_plan import NetworkPlan
from groupcheck.training.plan import AnyPlan
from groupcheck.training.ranks import Ranks
from groupcheck.workdir import MODEL, to_json


def train_rank(plan: AnyPlan, staged: str, use_gpu: bool) -> None:
    ranks = Ranks.join(use_gpu)
    if ranks.rank:
        log.setLevel(logging.ERROR)
    train_into(plan, staged, ranks)
    ranks.leave()


def train_into(plan: AnyPlan, staged: str, ranks: Ranks) -> None:
    """Train with the other ranks. Rank 0 leaves the plan's results in the folder `staged`."""
    model = _train(plan, ranks)
    for name in plan.results if ranks.rank == 0 else ():
        storage.write(
            f"{staged}/{name}", model.to_bytes() if name == MODEL else to_json(without_secrets(model.metrics))
        )


def _train(plan: AnyPlan, ranks: Ranks) -> Model:
    # Imported here, as only group models need torch-geometric, which takes seconds.
    if isinstance(plan, NetworkPlan):
        from groupcheck.training import network_run

        return network_run.train(plan, ranks)
    from groupcheck.training import run

    return run.train(plan, ranks)
