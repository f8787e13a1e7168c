"""What a step came to: its headline figures, and the last lines of a run."""

import json
from collections.abc import Sequence
from typing import Any

import rich
from rich import box
from rich.table import Table

from groupcheck import storage
from groupcheck.figures import too_few as too_few
from groupcheck.workdir import (
    DATASET,
    ENTITIES,
    EVALUATION,
    GROUPS,
    INPUTS,
    METRICS,
    PAIR_SCORES,
    SCORES,
    TEST_METRICS,
    WorkDir,
    outputs_of,
)

_INTERIM = (INPUTS.name, PAIR_SCORES.name)
_IN_MANIFEST = {
    "build_groups": (GROUPS, ("records", "links", "groups", "largestGroup", "oversizedGroups", "rejectedLinks")),
    "score": (SCORES, ("groups", "likelyWrong")),
    "repair": (ENTITIES, ("entities", "splitGroups", "recordsSplitOff", "cutLinks", "cut")),
}


def headline(work: WorkDir, step: str) -> dict[str, Any]:
    """A few figures of a finished step."""
    if step in _IN_MANIFEST:
        output, names = _IN_MANIFEST[step]
        manifest = work.manifest(output)
        return {name: manifest[name] for name in names if name in manifest}
    if step == "build_dataset":
        splits = work.manifest(DATASET)["groups"].values()
        return {f"{label}Groups": sum(own[label] for own in splits) for label in ("correct", "wrong", "unknown")}
    if step == "train":
        test = _read(work, METRICS)["test"]
        return {"testGroups": test["groups"], **main_figures(test)}
    if step == "evaluate":
        found = _read(work, EVALUATION)
        return {model: found[model] and main_figures(found[model]) for model in ("candidate", "current")}
    return {}


def network_headline(work: WorkDir, testing: bool) -> dict[str, Any]:
    test = _read(work, TEST_METRICS if testing else METRICS)["test"]
    own = {f"{name}.{key}": value for name, figures in test["networks"].items() for key, value in figures.items()}
    return {
        key: value
        for key, value in {"testRows": test["rows"], "loss": test["loss"], **own}.items()
        if value is not None
    }


def main_figures(held_out: dict[str, Any]) -> dict[str, float | None]:
    return {"auc": held_out["auc"], "ap": held_out["ap"], "bCubedF1": held_out["afterRepair"]["bCubed"]["f1"]}


def print_summary(work: WorkDir, steps: Sequence[str]) -> None:
    if "train" in steps:
        metrics = _read(work, METRICS)
        _print_figures("Held out", {split: metrics[split] for split in ("validation", "test")})
    if "evaluate" in steps:
        found = _read(work, EVALUATION)
        _print_figures("Test groups", {model: found[model] for model in ("candidate", "current") if found[model]})
    print_outputs(work, [name for step in steps for name in outputs_of(step) if name not in _INTERIM])


def print_outputs(work: WorkDir, names: Sequence[str]) -> None:
    if names:
        print("Outputs:", *map(work.path, names), sep="\n  ")


def _print_figures(title: str, rows: dict[str, dict[str, Any]]) -> None:
    columns = (title, "groups", "wrong", "AUC", "AP", "accuracy", "B3 F1", "repaired")
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)
    for name, figures in rows.items():
        values = [figures[name] for name in ("auc", "ap", "accuracy")]
        values += [figures[when]["bCubed"]["f1"] for when in ("beforeRepair", "afterRepair")]
        shares = ("-" if value is None else f"{value:.3f}" for value in values)
        table.add_row(name, f"{figures['groups']:,}", f"{figures['wrong']:,}", *shares)
    rich.print(table)
    print()


def _read(work: WorkDir, name: str) -> dict[str, Any]:
    return json.loads(storage.read(work.path(name)))
