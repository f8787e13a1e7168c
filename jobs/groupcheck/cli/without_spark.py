"""Training without Spark: python -m groupcheck.training --workingPath DIR"""

import os
import pickle
import sys
import tempfile
from dataclasses import replace

import torch

from groupcheck import console
from groupcheck.compute.rank_processes import run_ranks
from groupcheck.config.flags import read_flags
from groupcheck.config.sections import read_config
from groupcheck.curation.verdict_sources import read_verdicts, verdict_source
from groupcheck.errors import GroupcheckError, InputError
from groupcheck.resolve.truth import facts_from_verdicts
from groupcheck.resolve.verdicts import records_of, settle
from groupcheck.store import storage
from groupcheck.store.outputs import DATASET, TABULAR_DATASET
from groupcheck.store.workdir import WorkDir
from groupcheck.tabular.config import is_tabular_config, load_tabular_config
from groupcheck.tabular.plan import TabularPlan
from groupcheck.training import supervise
from groupcheck.training.groups.plan import GroupPlan
from groupcheck.training.plan import AnyPlan, publish_results
from groupcheck.training.worker import train_rank

PROGRAM = "python -m groupcheck.training"


def plan_for(work: WorkDir, config: str | None) -> AnyPlan:
    """Choose between training a tabular model and a group model, from the config or else from the dataset present."""
    if config and is_tabular_config(read_config(storage.absolute(config))):
        return TabularPlan.for_dataset(work, load_tabular_config(config))
    if not config and storage.exists(work.path(TABULAR_DATASET)) and not storage.exists(work.path(DATASET)):
        return TabularPlan.for_dataset(work, None)
    plan = GroupPlan.for_dataset(work, config)
    given = read_verdicts(verdict_source(work, DATASET, config), work.root)
    # One on a record that is gone matches no pair, so it need not be looked for.
    verdicts = settle(given, records_of(given))
    return replace(plan, verdicts=facts_from_verdicts(verdicts.standing))


def _train_here(plan: AnyPlan, staged: str, use_gpu: bool) -> None:
    """Start training.workers ranks on this machine, or else one for each GPU."""
    settings, gpus = plan.training, torch.cuda.device_count() if use_gpu else 0
    count = settings.workers or settings.workers_per_node or gpus or 1
    if 0 < gpus < count:
        raise InputError(f"The config asks for {count} ranks, but torch sees {gpus} GPUs. Lower training.workers.")
    output = supervise.RankOutput()
    with tempfile.NamedTemporaryFile(prefix="groupcheck-") as file:
        pickle.dump((plan, staged, use_gpu), file)
        file.flush()
        try:
            run_ranks(["-m", supervise.__name__, file.name], range(count), count, output.write)
        except GroupcheckError as error:
            raise supervise.explain_failure(staged, output, error) from None


def main() -> None:
    """Train on ranks that this process starts. Under a launcher such as torchrun, it is itself one of the ranks."""
    with console.command():
        arguments = read_flags("train", PROGRAM, sys.argv[1:])
        work, use_gpu = WorkDir(arguments["workingPath"]), torch.cuda.is_available()
        rank = os.environ.get("RANK") if "LOCAL_RANK" in os.environ else None
        if rank not in (None, "0"):
            train_rank(plan_for(work, arguments["config"]), "", use_gpu)
            return
        with work.claimed(), work.scratch() as staged:
            plan = plan_for(work, arguments["config"])
            if isinstance(plan, GroupPlan) and plan.wants_joins:
                lack = "learn none from answers" if plan.is_self_taught else "join only by labels"
                console.log.warning(f"warning: learning joins needs Spark, so this model will {lack}")
            (train_rank if rank else _train_here)(plan, staged, use_gpu)
            publish_results(staged, work, plan)
