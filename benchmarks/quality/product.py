"""Cross-validating `groupcheck run` from outside: it gets files, and only the tables that it writes are read."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.figures import require
from benchmarks.processes import run_module
from benchmarks.quality import folds
from benchmarks.quality.data import LabelledData
from benchmarks.quality.metrics import b_cubed_terms
from groupcheck.store.outputs import ENTITIES, GROUPS, MODEL, SCORES


def cross_validate(data: LabelledData, blind: bool, groups_only: bool, labelled_fraction: float) -> pd.DataFrame:
    """Run once for each fold with that fold's labels hidden, and pool the answers for the held-out records.

    The result has the columns of `data.truth`, the `p_correct` of each record's group and its B-cubed terms.
    """
    keeps_label = np.random.default_rng(0).random(len(data.truth)) < labelled_fraction
    held_out_answers = []
    for fold in range(folds.COUNT):
        held_out = (data.truth.fold == fold).to_numpy()
        with tempfile.TemporaryDirectory(prefix="groupcheck-bench-") as folder:
            work = run(data, keeps_label & ~held_out, groups_only, Path(folder, "labelled"))
            if blind:
                work = run(data, np.zeros_like(held_out), groups_only, Path(folder, "blind"), "--model", work / MODEL)
            held_out_answers.append(_read_answers(data.truth, work)[held_out])
        print(f"    fold {fold + 1} of {folds.COUNT} is done", flush=True)
    return pd.concat(held_out_answers, ignore_index=True)


def run(data: LabelledData, labelled: np.ndarray, groups_only: bool, folder: Path, *flags: object) -> Path:
    """Run groupcheck with labels on the `labelled` records alone, and return its working path."""
    folder.mkdir()
    config, label = data.config.model_dump(exclude_unset=True), data.config.record_source.label
    records = data.records.copy()
    records[label] = records[label].where(labelled)
    if not labelled.any():
        del records[label], config["records"]["label"]
    config["records"]["path"] = "records.parquet"
    records.to_parquet(folder / "records.parquet", index=False)
    if groups_only:
        config |= {"links": None, "groups": {"path": "groups.parquet", "id": "id", "group": "group"}}
        data.truth[["id", "group"]].to_parquet(folder / "groups.parquet", index=False)
    (folder / "config.json").write_text(json.dumps(config))
    run_module("groupcheck", "run", "--config", folder / "config.json", "--workingPath", folder / "work", *flags)
    return folder / "work"


def _read_answers(truth: pd.DataFrame, work: Path) -> pd.DataFrame:
    groups, scores, entities = (pd.read_parquet(work / output.name) for output in (GROUPS, SCORES, ENTITIES))
    group_id = truth.id.map(groups.set_index("record_id").group_id)
    same_partition = group_id.nunique() == truth.group.nunique() == truth.groupby(["group", group_id]).ngroups
    require(group_id.notna().all() and same_partition, "groups/ does not hold the groups of the input")
    p_correct = group_id.map(scores.set_index("group_id").p_correct)
    require(p_correct[group_id.duplicated()].notna().all(), "scores/ lacks groups of two or more records")
    entity_id = truth.id.map(entities.set_index("record_id").entity_id)
    require(entity_id.notna().all(), "entities/ lacks records")
    # The terms are taken over all records, so a record of another fold in the same entity lowers precision too.
    return truth.assign(p_correct=p_correct).join(b_cubed_terms(truth.label, entity_id))
