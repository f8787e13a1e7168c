"""Training without Spark: python -m groupcheck.training --workingPath DIR"""

import os
import sys
from dataclasses import replace

import torch

from groupcheck import console
from groupcheck.compute.embedded import Embedded
from groupcheck.compute.session import Session
from groupcheck.config.flags import read_flags
from groupcheck.config.sections import read_config
from groupcheck.console import log
from groupcheck.curation.verdict_sources import read_verdicts, verdict_source
from groupcheck.resolve.truth import facts_from_verdicts
from groupcheck.resolve.verdicts import records_of, settle
from groupcheck.steps.runner import run_steps
from groupcheck.store import storage
from groupcheck.store.outputs import DATASET, TABULAR_DATASET
from groupcheck.store.workdir import WorkDir
from groupcheck.tabular.config import is_tabular_config, load_tabular_config
from groupcheck.tabular.plan import TabularPlan
from groupcheck.training.groups.plan import GroupPlan
from groupcheck.training.launching import launch
from groupcheck.training.plan import AnyPlan, publish_results
from groupcheck.training.worker import train_rank

PROGRAM = "python -m groupcheck.training"


def _is_tabular(work: WorkDir, config: str | None) -> bool:
    """Tell a tabular model from a group model by the config, or else by the dataset that is there."""
    if config:
        return is_tabular_config(read_config(storage.absolute(config)))
    return storage.exists(work.path(TABULAR_DATASET)) and not storage.exists(work.path(DATASET))


def plan_for(work: WorkDir, config: str | None) -> AnyPlan:
    if _is_tabular(work, config):
        return TabularPlan.for_dataset(work, load_tabular_config(config) if config else None)
    plan = GroupPlan.for_dataset(work, config)
    given = read_verdicts(verdict_source(work, DATASET, config), work.root)
    # One on a record that is gone matches no pair, so it need not be looked for.
    verdicts = settle(given, records_of(given))
    return replace(plan, verdicts=facts_from_verdicts(verdicts.standing))


def main() -> None:
    """Train on ranks that this process starts. Under a launcher such as torchrun, it is itself one of the ranks."""
    with console.command():
        arguments = read_flags("train", PROGRAM, sys.argv[1:])
        work, use_gpu = WorkDir(arguments["workingPath"]), torch.cuda.is_available()
        rank = os.environ.get("RANK") if "LOCAL_RANK" in os.environ else None
        if rank not in (None, "0"):
            train_rank(plan_for(work, arguments["config"]), "", use_gpu)
            return
        if rank is None and not _is_tabular(work, arguments["config"]):
            run_steps(["train"], arguments, shows_detail=True)
            return
        with work.claimed(), work.scratch() as staged:
            plan = plan_for(work, arguments["config"])
            if isinstance(plan, GroupPlan) and plan.wants_joins:
                log.warning("warning: under a launcher, labels and answers teach this model nothing about joins")
            if rank:
                train_rank(plan, staged, use_gpu)
            else:
                launch(Session(Embedded(), arguments, work), plan, staged)
            publish_results(staged, work, plan)
