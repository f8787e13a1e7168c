"""Compare the time and memory of `groupcheck run` on a million generated records and on 100,000, with a 2 GB driver."""

import re
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.figures import Figure, require
from benchmarks.processes import Usage, config_with, run_module
from groupcheck.sample import write_sample
from groupcheck.store.outputs import ENTITIES, GROUPS
from groupcheck.store.workdir import WorkDir

BLOCKS = 9_300  # this many blocks hold about 100,000 records


def measure(folder: Path, options: Namespace) -> Iterator[Figure]:
    blocks = options.blocks or BLOCKS
    yield from tenfold("the pipeline", *(run_on_sample(folder / str(own), own) for own in (blocks, 10 * blocks)))


def tenfold(what: str, small: Usage, large: Usage) -> Iterator[Figure]:
    name = f"{what}, on ten times the records"
    behind = f"{large.seconds:.0f} s ({details(large)}) against {small.seconds:.0f} s ({details(small)})"
    yield Figure(f"{name}: time", large.seconds / small.seconds, behind, at_most=11)
    behind = f"{large.all_gb:.2f} GB against {small.all_gb:.2f} GB"
    yield Figure(f"{name}: peak memory", large.all_gb / small.all_gb, behind, at_most=2)


def run_on_sample(folder: Path, blocks: int, merge: bool = False) -> Usage:
    sample = write_sample(str(folder / "in"), blocks, merge=merge)
    config = config_with(sample, folder / "config.json", training={"workers": 2})
    usage = run_module(
        "groupcheck", "run", "--config", config, "--workingPath", folder / "out", SPARK_DRIVER_MEMORY="2g"
    )
    work = WorkDir(str(folder / "out"))
    entities = pq.read_table(work.path(ENTITIES), columns=["record_id"])
    require(
        len(entities["record_id"].unique()) == len(entities) == work.manifest(GROUPS)["records"], "records are lost"
    )
    sizes = (f"{path.name} {_megabytes(path):.0f} MB" for path in sorted((folder / "out").iterdir()) if path.is_dir())
    print(f"    {len(entities):,} records leave {', '.join(sizes)}")
    return usage


def _megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*")) / 1e6


def details(usage: Usage) -> str:
    steps = re.findall(r"^(\w+) took (\d+ s)|^(trained at) (.+)", usage.output, re.MULTILINE)
    return ", ".join(" ".join(filter(None, words)) for words in steps)
