"""The last lines of a run: the held-out figures, and where the outputs are."""

import json
from collections.abc import Sequence

import rich
from rich import box
from rich.table import Table

from groupcheck import storage
from groupcheck.workdir import (
    CUT_LINKS,
    DATASET,
    ENTITIES,
    ENTITY_CHANGES,
    GROUPS,
    METRICS,
    MODEL,
    REPORT,
    SCORES,
    WorkDir,
)

_OUTPUTS = {
    "build_groups": [GROUPS.name],
    "build_dataset": [DATASET.name],
    "train": [MODEL, METRICS],
    "score": [SCORES.name],
    "repair": [ENTITIES.name, CUT_LINKS.name, ENTITY_CHANGES.name],
    "report": [REPORT],
}


def print_summary(work: WorkDir, steps: Sequence[str]) -> None:
    if "train" in steps:
        metrics = json.loads(storage.read(work.path(METRICS)))
        table = Table(
            "Held out",
            "groups",
            "wrong",
            "AUC",
            "AP",
            "accuracy",
            "B3 F1",
            "repaired",
            box=box.SIMPLE_HEAD,
            show_edge=False,
        )
        for split in ("validation", "test"):
            figures = metrics[split]
            values = [figures[name] for name in ("auc", "ap", "accuracy")]
            values += [figures[when]["bCubed"]["f1"] for when in ("beforeRepair", "afterRepair")]
            shares = ("-" if value is None else f"{value:.3f}" for value in values)
            table.add_row(split, f"{figures['groups']:,}", f"{figures['wrong']:,}", *shares)
        rich.print(table)
        print()
    print("Outputs:", *(work.path(name) for step in steps for name in _OUTPUTS[step]), sep="\n  ")
