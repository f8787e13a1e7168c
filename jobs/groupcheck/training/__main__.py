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
    work, use_gpu = WorkDir(arguments["workingPath"]), torch.cuda.is_available()
    if os.environ["RANK"] == "0":
        with work.claimed(), work.scratch() as staged:
            train_rank(Plan.for_dataset(work, arguments["config"]), staged, use_gpu)
            publish_model(staged, work)
    else:
        train_rank(Plan.for_dataset(work, arguments["config"]), "", use_gpu)
