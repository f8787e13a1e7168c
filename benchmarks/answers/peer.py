"""The dedupe library's active learning, with its default settings. It gets the records, and not the matcher's links."""

import random
from multiprocessing import SimpleQueue, get_context
from typing import Any

import dedupe
import numpy as np
import pandas as pd
from joblib import parallel_config

from benchmarks.answers.curator import FEWER_ROUNDS, Curator, Curve
from benchmarks.figures import require
from benchmarks.quality.data import LabelledData
from benchmarks.quality.metrics import b_cubed


def curve(data: LabelledData, slips: float) -> Curve:
    random.seed(0)
    np.random.seed(0)
    kinds, curator = data.config.field_types, Curator(data, slips)
    rows = zip(data.truth.id, data.records.to_dict("records"), strict=True)
    records = {own: {name: _value(row[name], kind) for name, kind in kinds.items()} | {"_id": own} for own, row in rows}
    variables = [_variable(name, kind, [row[name] for row in records.values()]) for name, kind in kinds.items()]
    deduper = dedupe.Dedupe(variables, num_cores=0)
    deduper.prepare_training(records)
    for answers in range(1, FEWER_ROUNDS[-1] + 1):
        (pair,) = deduper.uncertain_pairs()
        is_same = curator.says_same(pair[0]["_id"], pair[1]["_id"])
        deduper.mark_pairs({"match": [pair] * is_same, "distinct": [pair] * (not is_same)})
        if answers in FEWER_ROUNDS:
            # In a forked process, as training empties the indexes that the active learner still needs.
            results = SimpleQueue()
            process = get_context("fork").Process(target=lambda to: to.put(_f1(deduper, records, data)), args=[results])
            process.start()
            process.join()
            require(process.exitcode == 0, "dedupe failed")
            yield answers, results.get()


def _f1(deduper: dedupe.Dedupe, records: dict[str, Any], data: LabelledData) -> float:
    with parallel_config("sequential"):  # idle workers would keep this process alive for minutes
        deduper.train()
    cluster = {own: at for at, (members, _) in enumerate(deduper.partition(records)) for own in members}
    found = data.records[list(data.config.within)].assign(_cluster=data.truth.id.map(cluster))
    return b_cubed(data.truth.label, found.groupby(list(found)).ngroup())


def _variable(name: str, kind: str, values: list[Any]) -> Any:
    options = {"has_missing": None in values}
    if kind in ("text", "names", "set"):
        variable = dedupe.variables.Text if kind == "text" else dedupe.variables.Set
        return variable(name, corpus=filter(None, values), **options)
    return (dedupe.variables.String if kind == "name" else dedupe.variables.ShortString)(name, **options)


def _value(value: Any, kind: str) -> Any:
    if kind in ("names", "set"):
        return tuple(sorted(item.lower() for item in value)) or None if np.ndim(value) else None
    return None if pd.isna(value) else str(value).strip().lower() or None
