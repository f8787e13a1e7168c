"""Training without Spark: torchrun --standalone --nproc-per-node N -m groupcheck.training --workingPath DIR"""

import os
import sys

import torch

from groupcheck import console, storage
from groupcheck.errors import InputError
from groupcheck.network_config import is_network_config, load_network_config
from groupcheck.sections import read_config
from groupcheck.training.network_plan import NetworkPlan
from groupcheck.training.plan import AnyPlan, Plan, publish_results
from groupcheck.training.rank import train_rank
from groupcheck.workdir import DATASET, NETWORK_DATASET, WorkDir

PROGRAM = "torchrun --standalone --nproc-per-node N -m groupcheck.training"


def plan_for(work: WorkDir, config: str | None) -> AnyPlan:
    if config and is_network_config(read_config(storage.absolute(config))):
        return NetworkPlan.for_dataset(work, load_network_config(config))
    if not config and storage.exists(work.path(NETWORK_DATASET)) and not storage.exists(work.path(DATASET)):
        return NetworkPlan.for_dataset(work, None)
    return Plan.for_dataset(work, config)


with console.command():
    arguments = console.read_flags("train", PROGRAM, sys.argv[1:])
    if "RANK" not in os.environ:
        raise InputError(f"Start this through torchrun: {PROGRAM} --workingPath DIR")
    work, use_gpu = WorkDir(arguments["workingPath"]), torch.cuda.is_available()
    if os.environ["RANK"] == "0":
        with work.claimed(), work.scratch() as staged:
            plan = plan_for(work, arguments["config"])
            train_rank(plan, staged, use_gpu)
            publish_results(staged, work, plan)
    else:
        train_rank(plan_for(work, arguments["config"]), "", use_gpu)
