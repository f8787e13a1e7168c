"""python -m pretraining [FOLDER ...]: build the worlds, train on them, and write the weights."""

import argparse
import tempfile
from pathlib import Path

import loky
import torch

from groupcheck import console
from groupcheck.config.training import Training
from groupcheck.console import log
from groupcheck.models.base import on_one_thread
from groupcheck.store import tensorfile
from groupcheck.store.workdir import WorkDir
from groupcheck.training.adapting.context import WEIGHTS
from groupcheck.training.engine import create_engine
from groupcheck.training.loop import Trainer
from groupcheck.training.process_group import Ranks
from pretraining.examples import World, read_world
from pretraining.task import Pretraining, PretrainingTask
from pretraining.worlds import GENERATED, RIGHT, TWINS, WORDLESS, build_world

_LABELLED_EVERY = 3
_RARE_EVERY = {RIGHT: 20, TWINS: 4, WORDLESS: 20}


def planned(count: int, sources: list[Path]) -> dict[str, Path | None]:
    """Name each world, and give the labelled data that it is taken from, if any."""
    rare = (f"{kind}-{number}" for kind, every in _RARE_EVERY.items() for number in range(0, count, every))
    worlds: dict[str, Path | None] = dict.fromkeys(rare)
    for number in range(count):
        turn, place = divmod(number, _LABELLED_EVERY)
        source = sources[turn % len(sources)] if sources and place == _LABELLED_EVERY - 1 else None
        worlds[f"{source.name if source else GENERATED}-{number}"] = source
    return worlds


def world_in(folder: Path, source: Path | None) -> World:
    if not folder.exists():
        build_world(folder, source)
    return read_world(folder)


def trained(worlds: list[World], epochs: int) -> tensorfile.Arrays:
    torch.manual_seed(0)
    task = PretrainingTask(worlds, epochs)
    with tempfile.TemporaryDirectory() as folder, on_one_thread():
        engine = create_engine(Pretraining(), task.learning(), Training(), Ranks.alone())
        Trainer.create(engine, task, WorkDir(folder), "pretraining", {}).fit()
    return engine.all_weights()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m pretraining", description=__doc__)
    parser.add_argument(
        "folders", nargs="*", type=Path, metavar="FOLDER", help="labelled data, for a third of the worlds"
    )
    parser.add_argument(
        "--without", nargs="*", default=[], metavar="NAME", help="leave out the worlds of these folders"
    )
    parser.add_argument("--worlds", type=int, default=1800)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument(
        "--cache", type=Path, default=Path("build/worlds"), help="keeps the worlds for another training"
    )
    parser.add_argument("--output", type=Path, default=Path(str(WEIGHTS)))
    options = parser.parse_args(argv)
    plan = planned(options.worlds, sorted(options.folders))
    plan = {name: plan[name] for name in sorted(plan) if name.rpartition("-")[0] not in options.without}
    with console.command(), loky.ProcessPoolExecutor(env={"OMP_NUM_THREADS": "1"}) as pool:
        log.info(f"building {len(plan):,} worlds in {options.cache}")
        worlds = list(pool.map(world_in, [options.cache.resolve() / name for name in plan], plan.values()))
        seen = sorted({name.rpartition("-")[0] for name in plan})
        description = {"worlds": len(worlds), "epochs": options.epochs, "seen": seen}
        options.output.write_bytes(tensorfile.pack(description, trained(worlds, options.epochs)))
        log.info(f"wrote {options.output}")


if __name__ == "__main__":
    main()
