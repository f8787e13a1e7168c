"""The figures that `groupcheck check` reports of a small input: its commonest values, and its groups by label."""

from collections import Counter, defaultdict

import pyarrow as pa
from xxhash import xxh64_intdigest

from groupcheck.config import FieldConfig
from groupcheck.in_memory.builder import BuiltInMemory, rows_in, smallest_connected
from groupcheck.resolve.truth import LARGE_GROUP
from groupcheck.spark.ingest.common_values import KNOWN_PLACEHOLDERS, LISTED, SHOWN_CHARACTERS, CommonValue
from groupcheck.spark.splits import LABEL_KEY, LARGEST_HELD_OUT, SPLITS
from groupcheck.store.outputs import CHECKED_RECORDS, GROUPS, OVERSIZED
from groupcheck.store.schemas import field_column
from groupcheck.training.groups.plan import GroupCounts

_SPARK_SEED = 42
_KINDS = ("wrong", "correct", "unknown", "agreeing", "largeWrong")


def commonest(built: BuiltInMemory, fields: dict[str, FieldConfig]) -> list[CommonValue]:
    found, groups = [], built.tables[GROUPS.name]["group_id"].to_pylist()
    for position, (name, field) in enumerate(fields.items()):
        cells = zip(built.tables[CHECKED_RECORDS][field_column(name)].to_pylist(), groups, strict=True)
        held = [
            (str(value), group)
            for cell, group in cells
            if cell is not None
            for value in (set(cell) if field.is_list else [cell])
        ]
        records, in_groups = (Counter(value for value, _ in own) for own in (held, set(held)))
        ranked = sorted(in_groups, key=lambda value: (-in_groups[value], value))
        for is_known in (True, False):
            listed = [value for value in ranked if (value.lower() in KNOWN_PLACEHOLDERS) == is_known][:LISTED]
            found += [CommonValue(position, own[:SHOWN_CHARACTERS], records[own], in_groups[own]) for own in listed]
    return found


def count_labels(built: BuiltInMemory) -> GroupCounts:
    merge, records = built.config.merge is not None, built.tables[CHECKED_RECORDS]
    oversized = set(built.tables[OVERSIZED]["group_id"].to_pylist() if OVERSIZED in built.tables else ())
    labels, keys = defaultdict[str, list](list), defaultdict[str, list](list)
    members = pa.table([built.tables[GROUPS.name]["group_id"], records["label"], records["split_by"]], list("abc"))
    for group, label, split_by in rows_in(members):
        if group not in oversized:
            labels[group].append(label)
            keys[group] += filter(None, [split_by, merge and label and LABEL_KEY + label])
    sizes = {group: len(own) for group, own in labels.items() if merge or len(own) > 1}

    counts = {split: dict.fromkeys(_KINDS, 0) for split in SPLITS}
    for group, split in _splits(sizes, keys).items():
        if (size := sizes[group]) > 1:
            known = list(filter(None, labels[group]))
            kind = "wrong" if len(set(known)) > 1 else "correct" if len(known) == size else "unknown"
            counts[split][kind] += 1
            counts[split]["agreeing"] += kind == "unknown" and len(known) > 1
            counts[split]["largeWrong"] += kind == "wrong" and len(known) > LARGE_GROUP
    return counts


def _splits(sizes: dict[str, int], keys: dict[str, list[str]]) -> dict[str, str]:
    """The same as spark.splits.assign_splits."""
    first = {group: min(keys[group]) for group in sizes if keys[group]}
    smallest = smallest_connected({(first[group], key) for group in first for key in keys[group]})
    tie_of = {group: smallest[first[group]] if group in first else group for group in sizes}
    records = Counter[str]()
    for group, tie in tie_of.items():
        records[tie] += sizes[group]
    least = max(LARGEST_HELD_OUT * records.total(), LARGE_GROUP)

    def split_of(tie: str) -> str:
        hashed = xxh64_intdigest(tie.encode(), _SPARK_SEED)
        tenth = (hashed - 2**64 * (hashed >= 2**63)) % 10
        return "train" if records[tie] > least or tenth > 1 else "test" if tenth == 0 else "validation"

    return {group: split_of(tie) for group, tie in tie_of.items()}
