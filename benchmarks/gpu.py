"""The GPU check and benchmark: python -m benchmarks.gpu"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.figures import Figure, in_turns
from benchmarks.generated import write_dataset
from benchmarks.loader import BLOCKS, Runs
from groupcheck import console
from groupcheck.compute.rank_processes import run_ranks
from groupcheck.config.architectures import GatLstmConfig, GcnConfig, ModelConfig, PairGnnConfig
from groupcheck.training.process_group import Ranks, choose_device

# These models use no dropout or jitter, since a GPU draws other random numbers than the CPU.
STEADY = PairGnnConfig(dropout=0, jitter=0), GcnConfig(), GatLstmConfig(dropout=0)


def check_losses(on_cpu: Runs, on_gpu: Runs) -> Iterator[Figure]:
    for model in STEADY:
        cpu, gpu = (np.array(runs.ours(model, batchSize=256)[1]) for runs in (on_cpu, on_gpu))
        name = f"{model.name}, the relative difference of CPU and GPU losses"
        yield Figure(name, np.abs(gpu / cpu - 1).max(), f"{gpu} against {cpu}", at_most=0.01)


def measure_speed(runs: Runs) -> Iterator[Figure]:
    for model in (GcnConfig(), PairGnnConfig()):
        for batch_size in (32, 512):
            yield runs.against_stock_loader(model, batch_size)
    for hidden in (32, 256):
        rate_of = partial(_rate, runs, PairGnnConfig(hidden=hidden))
        rates = in_turns({"mixed": partial(rate_of, True), "full": partial(rate_of, False)}, 3)
        name = f"pair-gnn, {hidden} wide at batch 512, times the groups/s with mixed precision"
        yield Figure(name, rates["mixed"] / rates["full"], f"{rates['mixed']:,.0f} against {rates['full']:,.0f}")


def _rate(runs: Runs, model: ModelConfig, mixed: bool) -> float:
    return runs.ours(model, batchSize=512, mixedPrecision=mixed)[0]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu")
    parser.add_argument("--blocks", type=int, default=BLOCKS, help="the size of the generated data")
    parser.add_argument("--ranks", type=int, default=1, help="how many GPUs to use")
    parser.add_argument("--rehearse", action="store_true", help="let the CPU stand in for the GPU")
    options = parser.parse_args()
    if not options.rehearse and not torch.cuda.is_available():
        parser.error(f"torch {torch.__version__} sees no GPU")
    if "LOCAL_RANK" not in os.environ:
        with console.command():
            run_ranks(["-m", "benchmarks.gpu", *sys.argv[1:]], range(options.ranks), options.ranks, print)
        return
    device = choose_device(not options.rehearse, int(os.environ["LOCAL_RANK"]), torch.cuda.device_count())
    if not options.rehearse:
        torch.cuda.set_device(device)
    on_cpu = Ranks.join(use_gpu=False, backend="gloo" if options.rehearse else "cpu:gloo,cuda:nccl")
    on_gpu = replace(on_cpu, device=device)

    def show(line: object) -> None:
        if on_cpu.rank == 0:
            print(line, flush=True)

    show(f"{on_cpu.count} x {'CPU, as a rehearsal' if options.rehearse else torch.cuda.get_device_name(device)}")
    all_hold = True
    with tempfile.TemporaryDirectory(prefix="groupcheck-bench-") as name:
        small, large = Path(name, "small"), Path(name, "large")
        write_dataset(small, options.blocks // 5, profiles=True)
        write_dataset(large, options.blocks)
        for figures in (check_losses(Runs(small, on_cpu), Runs(small, on_gpu)), measure_speed(Runs(large, on_gpu))):
            for figure in figures:
                show(figure)
                all_hold &= figure.holds
    on_cpu.leave()
    sys.exit(not all_hold)


if __name__ == "__main__":
    main()
