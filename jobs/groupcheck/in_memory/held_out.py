"""Assigning a small input's groups to the training, validation and test splits, as spark.splits does."""

from collections import Counter, defaultdict

import pyarrow as pa

from groupcheck.compute.spark.splits import LABEL_KEY, LARGEST_HELD_OUT, SPLITS
from groupcheck.in_memory.builder import rows_in, smallest_connected
from groupcheck.in_memory.like_spark import xxhash64
from groupcheck.resolve.truth import LARGE_GROUP
from groupcheck.training.groups.plan import GroupCounts

_KINDS = ("correct", "wrong", "unknown", "agreeing", "largeWrong")


def assign_splits(members: pa.Table, merge: bool) -> dict[str, str]:
    """`members` has group_id, label and split_by. With `merge`, labels tie groups, and a single record has a split."""
    sizes = {own: size for own, size in Counter(members["group_id"].to_pylist()).items() if merge or size > 1}
    keys = defaultdict[str, list[str]](list)
    for group, label, split_by in rows_in(members.select(["group_id", "label", "split_by"])):
        keys[group] += filter(None, [split_by, LABEL_KEY + label if merge and label else None])
    first = {group: min(keys[group]) for group in sizes if keys[group]}
    smallest = smallest_connected({(first[group], key) for group in first for key in keys[group]})
    tie_of = {group: smallest[first[group]] if group in first else group for group in sizes}
    records = Counter[str]()
    for group, tie in tie_of.items():
        records[tie] += sizes[group]
    least = max(LARGEST_HELD_OUT * records.total(), LARGE_GROUP)

    def split_of(tie: str) -> str:
        tenth = xxhash64(tie) % 10
        return "train" if records[tie] > least or tenth > 1 else "test" if tenth == 0 else "validation"

    return {group: split_of(tie) for group, tie in tie_of.items()}


def count_groups(members: pa.Table, splits: dict[str, str]) -> GroupCounts:
    """Count the groups of two or more, by split and by what their labels prove."""
    labels = defaultdict[str, list[str | None]](list)
    for group, label in rows_in(members.select(["group_id", "label"])):
        labels[group].append(label)
    counts = {split: dict.fromkeys(_KINDS, 0) for split in SPLITS}
    for group, own in labels.items():
        if len(own) > 1:
            known, of_split = list(filter(None, own)), counts[splits[group]]
            kind = "wrong" if len(set(known)) > 1 else "correct" if len(known) == len(own) else "unknown"
            of_split[kind] += 1
            of_split["agreeing"] += kind == "unknown" and len(known) > 1
            of_split["largeWrong"] += kind == "wrong" and len(known) > LARGE_GROUP
    return counts
