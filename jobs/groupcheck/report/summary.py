"""What a step came to: its headline figures, and the last lines of a run."""

import json
from collections.abc import Sequence
from typing import Any

import rich
from rich import box
from rich.table import Table

from groupcheck.drift import drifted
from groupcheck.models.figures import TOO_FEW, estimate, in_words, why_too_few
from groupcheck.models.figures import too_few as too_few
from groupcheck.store import storage
from groupcheck.store.outputs import (
    DATASET,
    ENTITIES,
    EVALUATION,
    GROUPS,
    INPUTS,
    METRICS,
    PAIR_SCORES,
    SCORES,
    TEST_METRICS,
    outputs_of,
)
from groupcheck.store.workdir import WorkDir

_INTERIM = (INPUTS.name, PAIR_SCORES.name)
_PRINTED = {"AUC": "auc", "AP": "ap", "accuracy": "accuracy", "B3 F1": "beforeRepair", "B3 F1, repaired": "afterRepair"}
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


def tabular_headline(work: WorkDir, testing: bool) -> dict[str, Any]:
    test = _read(work, TEST_METRICS if testing else METRICS)["test"]
    own = {f"{name}.{key}": value for name, figures in test["networks"].items() for key, value in figures.items()}
    return {
        key: value
        for key, value in {"testRows": test["rows"], "loss": test["loss"], **own}.items()
        if value is not None
    }


def main_figures(held_out: dict[str, Any]) -> dict[str, float | None]:
    """None for a figure that rests on too few groups to measure."""
    found = {"auc": estimate(held_out, "auc"), "ap": estimate(held_out, "ap")}
    found["bCubedF1"] = estimate(held_out, "afterRepair")
    return {name: own.value if own else None for name, own in found.items()}


def print_summary(work: WorkDir, steps: Sequence[str]) -> None:
    if "train" in steps:
        metrics = _read(work, METRICS)
        _print_figures("Held out", {split: metrics[split] for split in ("validation", "test")})
    if "evaluate" in steps:
        found = _read(work, EVALUATION)
        _print_figures("Test groups", {model: found[model] for model in ("candidate", "current") if found[model]})
    if "repair" in steps[:-1] and (moved := drifted(work.manifest(ENTITIES))):  # its own warnings have scrolled by
        print(f"warning: the data has drifted, in {len(moved)} of the measures that the report lists. The largest:")
        print(f"  {moved[0]['message']}\n")
    print_outputs(work, [name for step in steps for name in outputs_of(step) if name not in _INTERIM])


def print_outputs(work: WorkDir, names: Sequence[str]) -> None:
    if names:
        print("Outputs:", *map(work.path, names), sep="\n  ")


def _print_figures(title: str, columns: dict[str, dict[str, Any]]) -> None:
    table = Table(title, *columns, box=box.SIMPLE_HEAD, show_edge=False)
    for count in ("groups", "wrong"):
        table.add_row(count, *(f"{figures[count]:,}" for figures in columns.values()))
    for heading, name in _PRINTED.items():
        table.add_row(heading, *(in_words(figures, name) for figures in columns.values()))
    rich.print(table)
    if any(estimate(figures, "accuracy") for figures in columns.values()):
        print("In brackets: 95% intervals.")
    # The last column is the one to judge by, or has the same groups as the first.
    if too_few(judged := list(columns.values())[-1]):
        print(f"The test groups are {TOO_FEW} the model: {why_too_few(judged)}. Label more groups.")
    print()


def _read(work: WorkDir, name: str) -> dict[str, Any]:
    return json.loads(storage.read(work.path(name)))
