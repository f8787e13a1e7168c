"""The figures that `groupcheck check` reports of a small input: its commonest values, and its groups by label."""

from collections import Counter

import pyarrow.compute as pc

from groupcheck.compute.spark.ingest.common_values import KNOWN_PLACEHOLDERS, LISTED, SHOWN_CHARACTERS, CommonValue
from groupcheck.config import FieldConfig
from groupcheck.in_memory.builder import BuiltInMemory
from groupcheck.in_memory.held_out import assign_splits, count_groups
from groupcheck.in_memory.like_spark import as_text
from groupcheck.store.outputs import CHECKED_RECORDS, GROUPS, OVERSIZED
from groupcheck.store.schemas import field_column
from groupcheck.training.groups.plan import GroupCounts


def commonest(built: BuiltInMemory, fields: dict[str, FieldConfig]) -> list[CommonValue]:
    found, groups = [], built.tables[GROUPS.name]["group_id"].to_pylist()
    for position, (name, field) in enumerate(fields.items()):
        cells = zip(built.tables[CHECKED_RECORDS][field_column(name)].to_pylist(), groups, strict=True)
        held = [
            (as_text(value), group)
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
    members = built.tables[CHECKED_RECORDS].append_column("group_id", built.tables[GROUPS.name]["group_id"])
    if OVERSIZED in built.tables:
        members = members.filter(~pc.field("group_id").isin(built.tables[OVERSIZED]["group_id"]))
    return count_groups(members, assign_splits(members, built.config.merge is not None))
