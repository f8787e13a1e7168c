"""Compare `groupcheck run` with `merge` to one without, and to one on ten times the records, with a 2 GB driver."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, require
from benchmarks.pipeline import BLOCKS, details, run_on_sample, tenfold
from groupcheck.store.outputs import JOINS
from groupcheck.store.workdir import WorkDir


def measure(folder: Path, options: Namespace) -> Iterator[Figure]:
    blocks = options.blocks or BLOCKS
    plain, small = (run_on_sample(folder / name, blocks, merge=name == "merge") for name in ("plain", "merge"))
    joins = WorkDir(str(folder / "merge/out")).manifest(JOINS)
    require(joins["joins"] > joins["joinsByLabel"], "the model joined nothing")
    behind = f"{small.seconds:.0f} s ({details(small)}) against {plain.seconds:.0f} s ({details(plain)})"
    yield Figure("a run with merge, over one without: time", small.seconds / plain.seconds, behind, at_most=2)
    yield from tenfold("a run with merge", small, run_on_sample(folder / "large", 10 * blocks, merge=True))
