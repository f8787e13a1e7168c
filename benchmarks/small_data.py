"""Compare `run --model` and `check` on the demo's 11,000 records with the first release's."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.figures import Figure, in_turns, require
from benchmarks.release import Version
from groupcheck.sample import write_sample


def measure(folder: Path, _: Namespace) -> Iterator[Figure]:
    config = write_sample(str(folder / "in"))
    versions = {"today": Version(folder), "release": Version(folder, of_release=True)}
    # One model for both, so that their results can be compared.
    versions["release"].run(config, "trained")
    model = "--model", versions["release"].folder / "trained/model.safetensors"

    jobs = {name: _count_jobs(own, config, model) for name, own in versions.items()}
    yield Figure("run --model: Spark jobs", jobs["today"], f"the release takes {jobs['release']}", at_most=50)
    found = [
        pq.read_table(own.folder / "counted/entities", columns=["record_id", "entity_id"]).sort_by("record_id")
        for own in versions.values()
    ]
    require(found[0].to_pydict() == found[1].to_pydict(), "the two give other entities")

    commands = {
        "run --model": (lambda own: own.run(config, "timed", *model).seconds, 2),
        "check": (lambda own: own.groupcheck("check", "--config", config).seconds, 5),
    }
    for command, (seconds, bound) in commands.items():
        took = in_turns({name: partial(seconds, own) for name, own in versions.items()}, 3)
        behind = f"{took['today']:.1f} s against {took['release']:.1f} s"
        yield Figure(f"{command}, times as fast as the release", took["release"] / took["today"], behind, bound)


def _count_jobs(version: Version, config: str, flags: tuple) -> int:
    events, settings = version.folder / "events", version.folder / "spark-defaults.conf"
    events.mkdir()
    logging = {"enabled": "true", "dir": events.as_uri(), "compress": "false", "rolling.enabled": "false"}
    settings.write_text("".join(f"spark.eventLog.{key} {value}\n" for key, value in logging.items()))
    version.run(config, "counted", *flags, SPARK_CONF_DIR=str(version.folder))
    return sum(log.read_text().count('"Event":"SparkListenerJobStart"') for log in events.glob("local-*"))
