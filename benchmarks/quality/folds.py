"""The five folds. No group or entity may lie in two, or the labels used in training would give held-out ones away."""

import hashlib
import sys

import numpy as np
import pandas as pd

from benchmarks.quality.graphs import components
from groupcheck.errors import InputError

COUNT = 5
COLUMN = "fold"  # of the records, where the data brings its own folds


def assign(truth: pd.DataFrame, blocks: pd.Series | None) -> pd.Series:
    """Give each record a fold, keeping together the records that share a group, an entity or a block.

    Each set of records connected in that way is placed by a hash of its lowest block, or else of its lowest id, so
    the order of the records does not matter.
    """
    names = truth.id if blocks is None else blocks.astype(str).where(blocks.notna(), truth.id)
    rows = pd.Series(np.arange(len(truth)))
    firsts = [rows.groupby(key).transform("first") for key in (truth.group, truth.label, names)]
    connected = components(len(truth), np.tile(rows, len(firsts)), np.concatenate(firsts))
    return names.groupby(connected).transform("min").map(_fold_of)


def _fold_of(name: str) -> int:
    return int(hashlib.md5(name.encode(), usedforsecurity=False).hexdigest(), 16) % COUNT


def check(truth: pd.DataFrame) -> None:
    """Refuse given folds that divide an entity, and warn of those that divide a group.

    Where a few huge groups hold most records, no folds can keep them intact, but B-cubed still means something.
    """
    fix = f'Fix the column "{COLUMN}", or remove it to have folds assigned.'
    if set(truth.fold) != set(range(COUNT)):
        raise InputError(f"The folds must be the numbers 0 to {COUNT - 1}, each with some records. {fix}")
    entities, groups = ((truth.groupby(key).fold.nunique() > 1).sum() for key in ("label", "group"))
    if entities:
        raise InputError(f"{entities:,} entities lie in more than one fold. {fix}")
    if groups:
        print(f"{groups:,} groups lie in more than one fold. Use --blind, and rely on b3_f1 alone.", file=sys.stderr)
