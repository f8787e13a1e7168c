"""Compare how fast two ranks and one rank train the default model, with one thread per rank."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks.figures import Figure, in_turns, require
from benchmarks.generated import write_dataset
from benchmarks.loader import Runs
from benchmarks.processes import run_on_ranks
from groupcheck.config.architectures import PairGnnConfig
from groupcheck.training.process_group import Ranks

BLOCKS = 5_000
ROUNDS = 15
RESULT = "result.json"


def measure(folder: Path, _: Namespace) -> Iterator[Figure]:
    write_dataset(folder, BLOCKS)
    run_on_ranks(2, __name__, folder)
    rates = json.loads((folder / RESULT).read_text())
    for key, name, at_least in (("two", "two ranks", 1.6), ("apart", "two processes that exchange nothing", None)):
        behind = f"{rates[key]:,.0f} against {rates['one']:,.0f}"
        yield Figure(f"{name}, times the groups/s of one rank", rates[key] / rates["one"], behind, at_least)


def take_turns(folder: Path, ranks: Ranks) -> dict[str, float]:
    """Measure every rate in one pair of processes, in turns of a few seconds that even out the machine's speed."""
    alone, together, model = Runs(folder, Ranks.alone()), Runs(folder, ranks), PairGnnConfig()
    steady = PairGnnConfig(dropout=0, jitter=0)
    one, two = (runs.ours(steady, batchSize=10**6)[1] for runs in (alone, together))
    require(np.allclose(one, two, rtol=1e-4), f"on the same batches, one rank's losses are {one} and two ranks' {two}")

    def summed_rate(active: bool) -> float:
        return float(ranks.sum(torch.tensor(alone.ours(model, epochs=1)[0] if active else 0.0)))

    measurements = {
        "one": lambda: summed_rate(ranks.rank == 0),
        "two": lambda: together.ours(model, epochs=1)[0],
        "apart": lambda: summed_rate(True),
    }
    return in_turns(measurements, ROUNDS)


if __name__ == "__main__":
    joined = Ranks.join(use_gpu=False)
    rates = take_turns(Path(sys.argv[1]), joined)
    if joined.rank == 0:
        Path(sys.argv[1], RESULT).write_text(json.dumps(rates))
    joined.leave()
