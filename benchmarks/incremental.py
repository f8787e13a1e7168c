"""Compare an audit that reuses yesterday's work with a whole one, after 1% of a million generated records changed."""

import json
import random
import re
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.figures import Figure, require
from benchmarks.pipeline import BLOCKS, details
from benchmarks.processes import Usage
from benchmarks.release import Version
from groupcheck.sample import write_sample

CHANGED = 0.01


def measure(folder: Path, options: Namespace) -> Iterator[Figure]:
    today = Version(folder)
    today.run(write_sample(str(folder / "small"), merge=True), "trained")
    model = "--model", today.folder / "trained/model.safetensors"
    before = Path(write_sample(str(folder / "before"), 10 * (options.blocks or BLOCKS)))
    after = change(before, folder / "after")

    for merge in {"off": [False], "on": [True], None: [False, True]}[options.merge]:
        first, second = (_with_merge(own) if merge else own for own in (before, after))
        today.run(first, "before", *model)
        flags = *model, "--previous", today.folder / "before"
        whole, part = (today.run(second, reuse, *flags, "--reuse", reuse) for reuse in ("false", "true"))
        found = [
            pq.read_table(today.folder / own / "entities", columns=["record_id", "entity_id"]).sort_by("record_id")
            for own in ("false", "true")
        ]
        require(found[0].equals(found[1]), "reusing gives other entities")
        print("    " + "; ".join(re.findall("^reused .*", part.output, re.MULTILINE)))
        yield _share(f"an audit after 1% changed, merge {'on' if merge else 'off'}, over a whole one", part, whole)


def _share(name: str, part: Usage, whole: Usage) -> Figure:
    behind = " against ".join(f"{own.seconds:.0f} s ({details(own)})" for own in (part, whole))
    return Figure(name, part.seconds / whole.seconds, behind, at_most=0.25)


def _with_merge(config: Path) -> Path:
    merging = config.with_name("merge.json")
    merging.write_text(json.dumps(json.loads(config.read_text()) | {"merge": {}}))
    return merging


def change(config: Path, folder: Path) -> Path:
    """Copy a generated sample with records picked at random: a third edited, a third deleted and a third added."""
    pick, deleted, added = random.Random("changes"), set(), []
    folder.mkdir()
    with config.with_name("records.jsonl").open() as lines, (folder / "records.jsonl").open("w") as out:
        for line in lines:
            if pick.random() >= CHANGED:
                out.write(line)
                continue
            record, fate = json.loads(line), pick.choice(["edited", "deleted", "added"])
            edited = record | {"title": f"{record['title']} revisited", "year": record["year"] + 1}
            if fate == "deleted":
                deleted.add(record["id"])
            elif fate == "edited":
                out.write(json.dumps(edited) + "\n")
            else:
                edited["id"] = f"{pick.getrandbits(64):016x}"
                out.write(line + json.dumps(edited) + "\n")
                added.append(f"{record['id']},{edited['id']},0.9\n")
    with config.with_name("links.csv").open() as lines, (folder / "links.csv").open("w") as out:
        out.writelines(line for line in lines if deleted.isdisjoint(line.split(",")[:2]))
        out.writelines(added)
    (folder / config.name).write_text(config.read_text())
    return folder / config.name
