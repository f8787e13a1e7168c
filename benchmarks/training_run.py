"""Compare `groupcheck run` with training on a million generated records with the first release's."""

import json
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.pipeline import BLOCKS, details
from benchmarks.release import Version
from groupcheck.sample import write_sample


def measure(folder: Path, options: Namespace) -> Iterator[Figure]:
    config = Path(write_sample(str(folder / "in"), 10 * (options.blocks or BLOCKS)))
    config.write_text(json.dumps(json.loads(config.read_text()) | {"training": {"workers": 2}}))
    versions = Version(folder), Version(folder, of_release=True)
    today, release = (own.run(config, "out", SPARK_DRIVER_MEMORY="2g") for own in versions)
    behind = " against ".join(
        f"{own.seconds:.0f} s and {own.all_gb:.1f} GB ({details(own)})" for own in (today, release)
    )
    yield Figure("run with training, times as fast as the release", release.seconds / today.seconds, behind, at_least=3)

    tests = [json.loads((own.folder / "out/metrics.json").read_text())["test"] for own in versions]
    quality = {"AUC": lambda test: test["auc"], "B-cubed F1": lambda test: test["afterRepair"]["bCubed"]["f1"]}
    for name, read in quality.items():
        now, then = map(read, tests)
        yield Figure(
            f"its test {name}, below the release's", then - now, f"{now:.4f} against {then:.4f}", at_most=0.005
        )
