"""Training without Spark: torchrun --standalone --nproc-per-node N -m groupcheck.training --workingPath DIR"""

import os
import sys
from dataclasses import replace

import torch

from groupcheck import console
from groupcheck.config.flags import read_flags
from groupcheck.config.sections import read_config
from groupcheck.errors import InputError
from groupcheck.inputs.verdicts import read_verdicts, verdict_source
from groupcheck.resolve.truth import facts_from_verdicts
from groupcheck.resolve.verdicts import records_of, settle
from groupcheck.store import storage
from groupcheck.store.outputs import DATASET, TABULAR_DATASET
from groupcheck.store.workdir import WorkDir
from groupcheck.tabular.config import is_tabular_config, load_tabular_config
from groupcheck.tabular.plan import TabularPlan
from groupcheck.training.groups.plan import GroupPlan
from groupcheck.training.plan import AnyPlan, publish_results
from groupcheck.training.worker import train_rank

PROGRAM = "torchrun --standalone --nproc-per-node N -m groupcheck.training"


def plan_for(work: WorkDir, config: str | None) -> AnyPlan:
    """Choose between training a tabular model and a group model, from the config or else from the dataset present."""
    if config and is_tabular_config(read_config(storage.absolute(config))):
        return TabularPlan.for_dataset(work, load_tabular_config(config))
    if not config and storage.exists(work.path(TABULAR_DATASET)) and not storage.exists(work.path(DATASET)):
        return TabularPlan.for_dataset(work, None)
    plan = GroupPlan.for_dataset(work, config)
    given = read_verdicts(verdict_source(work.manifest(DATASET), config), work.root)
    # One on a record that is gone matches no pair, so it need not be looked for.
    verdicts = settle(given, records_of(given))
    return replace(plan, verdicts=facts_from_verdicts(verdicts.standing))


def main() -> None:
    with console.command():
        arguments = read_flags("train", PROGRAM, sys.argv[1:])
        if "RANK" not in os.environ:
            raise InputError(f"Start this through torchrun: {PROGRAM} --workingPath DIR")
        work, use_gpu = WorkDir(arguments["workingPath"]), torch.cuda.is_available()
        if os.environ["RANK"] == "0":
            with work.claimed(), work.scratch() as staged:
                plan = plan_for(work, arguments["config"])
                if isinstance(plan, GroupPlan) and plan.wants_joins:
                    lack = "learn none from answers" if plan.is_self_taught else "join only by labels"
                    console.log.warning(f"warning: learning joins needs Spark, so this model will {lack}")
                train_rank(plan, staged, use_gpu)
                publish_results(staged, work, plan)
        else:
            train_rank(plan_for(work, arguments["config"]), "", use_gpu)
