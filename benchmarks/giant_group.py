"""One group of 100,000 generated records, scored and repaired."""

import json
import random
from argparse import Namespace
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import pandas as pd

from benchmarks.figures import Figure, require
from benchmarks.processes import run_module
from groupcheck.sample import generate, write_sample
from groupcheck.workdir import ENTITIES, MODEL, SCORES

RECORDS = 100_000


def measure(folder: Path, _: Namespace) -> Iterator[Figure]:
    run_module(
        "groupcheck", "run", "--config", write_sample(str(folder / "sample")), "--workingPath", folder / "trained"
    )
    config, truth = _write_giant(folder / "giant")
    flags = ["--config", config, "--workingPath", folder / "out", "--model", folder / "trained" / MODEL]
    usage = run_module("groupcheck", "run", *flags, SPARK_DRIVER_MEMORY="2g")
    require(pd.read_parquet(folder / "out" / SCORES.name)["size"].tolist() == [RECORDS], "it is not one group")
    found = pd.read_parquet(folder / "out" / ENTITIES.name)
    require(len(found) == RECORDS, "records are lost")
    labelled = found.assign(person=found.record_id.map(truth)).dropna(subset="person")
    both, entity, person = (
        labelled.groupby(keys).record_id.transform("size") for keys in (["entity_id", "person"], "entity_id", "person")
    )
    behind = (
        f"{usage.seconds:.0f} s; split into {found.entity_id.nunique():,} entities, "
        f"with B-cubed precision {(both / entity).mean():.3f} and recall {(both / person).mean():.3f}"
    )
    yield Figure("one group of 100,000 records, GB in the largest process", usage.largest_gb, behind, at_most=4)


def _write_giant(folder: Path) -> tuple[str, dict[str, str | None]]:
    """A sample's own links, and a weak chain through all of its records. The labels are kept back."""
    config = write_sample(str(folder), blocks=1)
    records, links = generate(RECORDS // 10, seed=2)
    truth = {record["id"]: record.pop("orcid") for record in records[:RECORDS]}
    links = [link for link in links if link[0] in truth and link[1] in truth]
    links += [(a, b, 0.36) for a, b in pairwise(random.Random(0).sample(list(truth), RECORDS))]
    (folder / "records.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records[:RECORDS]))
    pd.DataFrame(links, columns=["source", "target", "score"]).to_csv(folder / "links.csv", index=False)
    return config, truth
