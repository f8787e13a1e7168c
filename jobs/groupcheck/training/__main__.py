"""Training without Spark: torchrun --standalone --nproc-per-node N -m groupcheck.training --workingPath DIR"""

import os
import sys

import torch

from groupcheck import console
from groupcheck.errors import InputError
from groupcheck.training.plan import Plan, publish_model
from groupcheck.training.run import train_rank
from groupcheck.workdir import WorkDir

PROGRAM = "torchrun --standalone --nproc-per-node N -m groupcheck.training"

with console.command():
    arguments = console.read_flags("train", PROGRAM, sys.argv[1:])
    if "RANK" not in os.environ:
        raise InputError(f"Start this through torchrun: {PROGRAM} --workingPath DIR")
    work = WorkDir(arguments["workingPath"])
    plan = Plan.for_dataset(work, arguments["config"])
    with work.scratch() as staged:
        train_rank(plan, staged, use_gpu=torch.cuda.is_available())
        if os.environ["RANK"] == "0":
            publish_model(staged, work)
