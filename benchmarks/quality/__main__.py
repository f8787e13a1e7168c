"""Measure how well groupcheck finds and repairs the wrong groups in a folder of labelled data."""

import argparse
import json
import sys
from pathlib import Path

from benchmarks.processes import use_loopback
from benchmarks.quality import baselines, copies, data, metrics, product
from groupcheck.errors import InputError


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.quality", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="holds a config.json whose records are all labelled")
    add("--model", metavar="NAME", help="the config's model.name")
    add("--set", type=json.loads, default={}, metavar="JSON", help="keys to merge into the config, at any depth")
    add("--blind", action="store_true", help="score and repair in a second run, with the trained model and no labels")
    add("--groupsOnly", action="store_true", help="give groupcheck the groups in place of the links")
    add("--labelled", type=float, default=1, metavar="FRACTION", help="keep the labels of this fraction of the records")
    add("--baselines", action="store_true", help="measure the baselines and the ceiling in place of groupcheck")
    add("--copies", action="store_true", help="count the records that repair parts from a copy of themselves")
    options = parser.parse_args()
    if not isinstance(options.set, dict):
        parser.error("--set must be a JSON object, in { }")
    if not 0 < options.labelled <= 1:
        parser.error("--labelled must be above 0 and at most 1")
    of_folds = options.blind or options.groupsOnly or options.labelled < 1
    if options.baselines and (options.model or options.copies or of_folds):
        parser.error("--baselines goes with no other flag but --set")
    if options.copies and of_folds:
        parser.error("--copies goes with no other flag but --set and --model")
    return options


def main() -> None:
    options = parse_options()
    changes = data.merged(options.set, {"model": {"name": options.model}} if options.model else {})
    labelled = data.load(options.folder, changes)
    groups = metrics.group_truth(labelled.truth)
    print(f"{len(labelled.truth):,} records, {len(groups):,} groups of two or more, {groups.wrong.sum():,} wrong")
    if options.baselines:
        for name, figures in baselines.measure(labelled):
            show(name, figures)
    elif options.copies:
        use_loopback()
        print("parted from their copy: {exact} exact, {edited} edited".format(**copies.measure(labelled)))
    else:
        use_loopback()
        answers = product.cross_validate(labelled, options.blind, options.groupsOnly, options.labelled)
        show(labelled.config.model.name, metrics.of_answers(answers))


def show(name: str, figures: metrics.Figures) -> None:
    print(f"{name:<24}", "  ".join(f"{key} {value:.3f}" for key, value in figures.items()), flush=True)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
