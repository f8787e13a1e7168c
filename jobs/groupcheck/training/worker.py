"""The entry point of one rank, for any kind of model: join the other ranks, train, and write the results."""

import logging

import torch

from groupcheck.console import log
from groupcheck.models.base import on_one_thread
from groupcheck.models.file import without_secrets
from groupcheck.store import storage
from groupcheck.store.formats import to_json
from groupcheck.store.outputs import MODEL
from groupcheck.training.plan import AnyPlan
from groupcheck.training.process_group import Ranks


def train_rank(plan: AnyPlan, staged: str, use_gpu: bool) -> None:
    ranks = Ranks.join(use_gpu)
    if ranks.rank:
        log.setLevel(logging.ERROR)
    train_into(plan, staged, ranks)
    ranks.leave()


def train_here(plan: AnyPlan, staged: str, use_gpu: bool = False) -> None:
    """Train as the only rank, in a process that is the caller's, whose threads and random state are left as they were."""
    with on_one_thread(), torch.random.fork_rng(devices=[0] * use_gpu):
        train_into(plan, staged, Ranks.alone(use_gpu))


def train_into(plan: AnyPlan, staged: str, ranks: Ranks) -> None:
    """Train with the other ranks. Rank 0 leaves the plan's results in the folder `staged`."""
    model = plan.train(ranks)
    for name in plan.results if ranks.rank == 0 else ():
        storage.write(
            f"{staged}/{name}", model.to_bytes() if name == MODEL else to_json(without_secrets(model.metrics))
        )
