"""The entry point of one rank, for any kind of model: join the other ranks, train, and write the results."""

import logging
from pkgutil import resolve_name

import torch
from threadpoolctl import threadpool_limits

from groupcheck.console import log
from groupcheck.models.base import on_one_thread
from groupcheck.models.file import ModelFile, StoredModel, without_secrets
from groupcheck.store import storage
from groupcheck.store.formats import to_json
from groupcheck.store.outputs import MODEL
from groupcheck.training.groups import fit as groups
from groupcheck.training.groups.plan import GroupPlan
from groupcheck.training.joins import fit as joins
from groupcheck.training.joins.plan import JoinPlan
from groupcheck.training.plan import AnyPlan
from groupcheck.training.process_group import Ranks
from groupcheck.training.self_taught import fit as self_taught


def train_rank(plan: AnyPlan, staged: str, use_gpu: bool) -> None:
    ranks = Ranks.join(use_gpu)
    if ranks.rank:
        log.setLevel(logging.ERROR)
    train_into(plan, staged, ranks)
    ranks.leave()


def train_here(plan: AnyPlan, staged: str, use_gpu: bool = False) -> None:
    """Train as the only rank, in the caller's process, whose threads and random state are left as they were."""
    with on_one_thread(), threadpool_limits(1), torch.random.fork_rng(devices=[0] * use_gpu):
        train_into(plan, staged, Ranks.alone(use_gpu))


def train_into(plan: AnyPlan, staged: str, ranks: Ranks) -> None:
    """Train with the other ranks. Rank 0 leaves the plan's results in the folder `staged`."""
    model = train(plan, ranks)
    for name in plan.results if ranks.rank == 0 else ():
        storage.write(
            f"{staged}/{name}", model.to_bytes() if name == MODEL else to_json(without_secrets(model.metrics))
        )


def train(plan: AnyPlan, ranks: Ranks) -> StoredModel:
    """Run the fit that the plan is for. Called on every rank."""
    if isinstance(plan, GroupPlan):
        return (self_taught if plan.is_self_taught else groups).train(plan, ranks)
    if isinstance(plan, JoinPlan):
        return joins.train(plan, ModelFile.load(plan.group_model), ranks)
    # By name, as are its engines: tabular/ is built on the trainer, and the pipeline never loads it.
    return resolve_name("groupcheck.tabular.fit:train")(plan, ranks)
