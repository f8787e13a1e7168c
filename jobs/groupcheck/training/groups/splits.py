"""Assigning groups to the training, validation and test splits, and counting what their labels prove."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import grouped, looked_up, marks, with_columns
from groupcheck.compute.hashing import signed, whole, xxhash64
from groupcheck.compute.job import summed
from groupcheck.compute.stage import Routed, Shuffled, View
from groupcheck.grouping.by_group import IS_COMPARED, ByGroup
from groupcheck.grouping.components import connected_components
from groupcheck.resolve.truth import LARGE_GROUP

SPLITS = ("train", "validation", "test")
LARGEST_HELD_OUT = 0.25  # as a share of the records
_LABEL_KEY = "~label:"  # before a label that ties groups, to tell it from a value of splitBy
_KINDS = ("correct", "wrong", "unknown", "agreeing", "largeWrong")


def assign_splits(groups: ByGroup) -> tuple[Shuffled, dict[str, dict[str, int]]]:
    """Return each group's `split`, in the ratio 80 : 10 : 10, and the groups of two or more by split and kind.

    A hash decides, so every run gives the same result. No value of splitBy may straddle two splits, so a group that
    holds two values ties them together. All tied values use the hash of the smallest, and a group with no value that of
    its id. With `merge`, labels tie groups in the same way, so that no entity straddles two splits either, and a group
    of one record has a split too.

    Tied groups that hold over a quarter of the records always go to training, which would have too little without them.
    """
    job, merge = groups.job, groups.config.merge is not None
    described, ties, records = job.map(partial(_described, merge), groups.records(["label", "split_by"]))
    if ties.rows:
        smallest = job.lookup(
            described, connected_components(job, ties, ties.rows), "vertex", {"key": {"smallest": "component"}}
        )
        described = job.keep(
            View(lambda rows: with_columns(rows, {"tie": pc.coalesce(rows["smallest"], rows["tie"])}), smallest)
        )
    sizes, least = (
        job.aggregate(described, ["tie"], {"size": ("size", "sum")}),
        max(LARGEST_HELD_OUT * sum(records), LARGE_GROUP),
    )
    dominant = job.collect(View(lambda rows: rows.filter(pc.field("size") > least), sizes))["tie"]
    splits, counts = job.map(partial(_assigned, whole(dominant)), described)
    total = summed(counts)
    return splits, {split: {kind: total[split, kind] for kind in _KINDS} for split in SPLITS}


def _described(merge: bool, records: pa.Table) -> tuple[Routed, Routed, int]:
    records = records.filter(IS_COMPARED)
    of_labels = {"labelled": ("label", "count"), "first": ("label", "min"), "last": ("label", "max")}
    groups = grouped(records, ["group_id"], {"size": ("record_id", "count"), **of_labels}).filter(
        pc.field("size") > int(not merge)
    )
    values = [records["split_by"], *[pc.binary_join_element_wise(_LABEL_KEY, records["label"], "")] * merge]
    keys = pa.concat_tables(
        pa.table({"group_id": records["group_id"], "target": column}) for column in values
    ).drop_null()
    first = grouped(keys, ["group_id"], {"key": ("target", "min")})
    groups = with_columns(groups, looked_up(groups["group_id"], first, "group_id", {"key": "key"}))
    ties = with_columns(keys, looked_up(keys["group_id"], groups, "group_id", {"source": "key"}))
    ties = grouped(ties.filter(pc.field("source") != pc.field("target")), ["source", "target"], {})
    groups = with_columns(groups, {"tie": pc.coalesce(groups["key"], groups["group_id"])})
    return Routed(groups), Routed(ties), int(groups["size"].to_numpy().sum())


def _assigned(dominant: pa.Array, groups: pa.Table) -> tuple[Routed, dict[tuple[str, str], int]]:
    """`agreeing` are the unknown groups with two or more labels. `largeWrong` ones are trained on in parts."""
    tenth = np.array([signed(xxhash64(tie)) % 10 for tie in groups["tie"].to_pylist()], np.int64)
    split = np.where(marks(pc.is_in(groups["tie"], dominant)), 0, np.maximum(2 - tenth, 0))
    size, labelled = groups["size"].to_numpy(), groups["labelled"].to_numpy()
    wrong = marks(pc.not_equal(groups["first"], groups["last"]))
    unknown = ~wrong & (labelled < size)
    kinds = ~wrong & ~unknown, wrong, unknown, unknown & (labelled > 1), wrong & (labelled > LARGE_GROUP)
    counts = {
        (name, kind): int((is_kind & (split == number) & (size > 1)).sum())
        for number, name in enumerate(SPLITS)
        for kind, is_kind in zip(_KINDS, kinds, strict=True)
    }
    return Routed(pa.table({"group_id": groups["group_id"], "split": pa.array(SPLITS).take(split)})), counts
