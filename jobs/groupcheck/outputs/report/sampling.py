"""Choosing what the report shows. Only that sample, of a fixed size, reaches the driver."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import (
    as_lists,
    first_rows,
    flattened,
    grouped,
    key_codes,
    looked_up,
    ranks_within,
    with_columns,
)
from groupcheck.compute.hashing import hash_rows, whole
from groupcheck.compute.job import Job
from groupcheck.compute.stage import Table, View
from groupcheck.config import FieldType
from groupcheck.outputs.report import limits
from groupcheck.outputs.report.groups import length_column
from groupcheck.resolve.splitting import JUDGED_CORRECT
from groupcheck.store.schemas import field_column

_ENDS = ("source", "target")
_OF_GROUPS = ("size", "p_correct", "labels_prove")


def groups_to_show(job: Job, scores: Table) -> pa.Table:
    """Pick the closest calls, the largest groups and those that labels dispute. The most doubted fill the list."""

    def picked(rows: pa.Table) -> pa.Table:
        p_correct = rows["p_correct"].to_numpy()
        rows = with_columns(rows, {"sureness": np.abs(p_correct - JUDGED_CORRECT), "place": np.arange(len(rows))})
        disputed = rows.filter(
            pc.equal(rows["labels_prove"], pc.if_else(p_correct < JUDGED_CORRECT, "correct", "wrong"))
        )
        picks = [
            first_rows(rows, ["sureness", "group_id"], limits.CLOSEST),
            first_rows(rows, ["-size", "group_id"], limits.LARGEST),
            first_rows(disputed, ["-sureness", "group_id"], limits.DISPUTED),
            first_rows(rows, ["p_correct", "group_id"], limits.GROUPS),
        ]
        return rows.take(pa.concat_tables(picks)["place"].unique())

    return job.best(scores, picked)[: limits.GROUPS]


def joined_entities_to_show(job: Job, entities: Table, joins: Table) -> pa.Table:
    """Pick the joined entities with the most to lose, and describe each as a group, whose parts are its groups."""

    def described(parts: pa.Table, made: pa.Table) -> pa.Table:
        made = with_columns(made, {"by_label": pc.equal(made["reason"], "label")})
        doubts = grouped(made, ["entity_id"], {"p_correct": ("p_same", "min"), "is_proven": ("by_label", "min")})
        parts = grouped(parts, ["entity_id", "group_id"], {"size": ("size", "sum")})
        sizes = grouped(parts, ["entity_id"], {"size": ("size", "sum"), "largest": ("size", "max")})
        size, largest = (
            column.to_numpy()
            for column in looked_up(doubts["entity_id"], sizes, "entity_id", {"a": "size", "b": "largest"}).values()
        )
        proof, at_stake = (
            pc.if_else(doubts["is_proven"], "correct", "unknown"),
            (1 - doubts["p_correct"].to_numpy()) * (size - largest),
        )
        return with_columns(
            doubts, {"group_id": doubts["entity_id"], "size": size, "labels_prove": proof, "at_stake": at_stake}
        )

    parts = View(lambda rows: grouped(rows, ["entity_id", "group_id"], {"size": ("record_id", "count")}), entities)
    by_entity = (job.shuffle(table, "entity_id") for table in (parts, joins))
    return job.top(View(described, *by_entity), ["-at_stake", "-size", "group_id"], limits.GROUPS)


def exchanged(rows: pa.Table) -> pa.Table:
    """Let the entities pass for groups, and the groups for their entities."""
    return rows.rename_columns(
        [{"group_id": "entity_id", "entity_id": "group_id"}.get(name, name) for name in rows.column_names]
    )


class Shown(NamedTuple):
    """The records that the page shows. Ids may be of any length and are shortened, so their hashes serve as keys."""

    job: Job
    records: pa.Table

    @classmethod
    def of(cls, job: Job, chosen: pa.Table, entities: Table, labels: Table, changed: Table) -> "Shown":
        """Pick the records of the `chosen` groups. `changed` are the cut links or the joins, with their group_id."""
        is_chosen = pc.field("group_id").isin(whole(chosen["group_id"]))

        def members(rows: pa.Table, known: pa.Table) -> pa.Table:
            return with_columns(
                rows := rows.filter(is_chosen), looked_up(rows["record_id"], known, "record_id", {"label": "label"})
            )

        tables = View(members, entities, labels), View(lambda rows: rows.filter(is_chosen), changed)
        return cls(
            job,
            job.collect(View(partial(_records_to_show, chosen), *(job.shuffle(table, "group_id") for table in tables))),
        )

    def with_values(self, records: Table, fields: dict[str, FieldType]) -> pa.Table:
        values = values_of(self.job, records, self.records["record_id"], fields).drop_columns("id")
        names = {name: name for name in values.column_names if name != "key"}
        rows = with_columns(self.records, looked_up(self.records["key"], values, "key", names))
        return with_columns(rows, {name: shortened(rows[name]) for name in ("group_id", "entity_id", "label")})

    def pairs_among(self, pairs: Table) -> pa.Table:
        """Those whose records are both shown, with their keys."""
        ids = whole(self.records["record_id"])
        found = self.job.collect(
            View(lambda rows: rows.filter(pc.field("source").isin(ids) & pc.field("target").isin(ids)), pairs)
        )
        keys = {f"{end}_key": keys_of(found[end]) for end in _ENDS}
        return with_columns(found, keys | {"pair": keys_of(found["source"], found["target"])})

    def links_among(self, links: Table, cut_links: Table) -> pa.Table:
        found = self.pairs_among(links)
        return with_columns(found, looked_up(found["pair"], self.pairs_among(cut_links), "pair", {"p_same": "p_same"}))


def values_of(job: Job, records: Table, ids: pa.ChunkedArray, fields: dict[str, FieldType]) -> pa.Table:
    """Collect these records with their `id`, `key` and `record_id`, and their values cut to the page's limits."""
    wanted = whole(ids)

    def cut_down(rows: pa.Table) -> pa.Table:
        rows = rows.filter(pc.is_in(rows["record_id"], wanted))
        columns = {
            "id": rows["record_id"],
            "key": keys_of(rows["record_id"]),
            "record_id": shortened(rows["record_id"]),
        }
        for name, kind in fields.items():
            values = whole(rows[field_column(name)])
            if kind in ("names", "set"):
                columns[length_column(name)] = values.value_lengths()
                items, offsets = flattened(pc.list_slice(values, 0, limits.ITEMS))
                values = pc.if_else(
                    values.is_valid(), as_lists(offsets, shortened(items, limits.ITEM_CHARACTERS)), values
                )
            columns[field_column(name)] = shortened(values) if values.type == pa.string() else values
        return pa.table(columns)

    return job.collect(View(cut_down, records))


def keys_of(*columns: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return hash_rows(columns).view(np.int64)


def shortened(text: pa.Array | pa.ChunkedArray, length: int = limits.CHARACTERS) -> pa.Array:
    cut = pc.binary_join_element_wise(pc.utf8_slice_codeunits(text, 0, length), "…", "")
    return whole(pc.if_else(pc.greater(pc.utf8_length(text), length), cut, text))


def _records_to_show(chosen: pa.Table, members: pa.Table, changed: pa.Table) -> pa.Table:
    """A large group shows some records from each of its largest entities, those with the most changes first."""
    ends = pa.table({"id": pa.chunked_array([whole(changed[end]) for end in _ENDS])})
    changes = looked_up(
        members["record_id"], grouped(ends, ["id"], {"count": ("id", "count")}), "id", {"changes": "count"}
    )
    group, part = key_codes(members, ["group_id"]), key_codes(members, ["group_id", "entity_id"])
    members = with_columns(
        members, looked_up(members["group_id"], chosen, "group_id", dict(zip(_OF_GROUPS, _OF_GROUPS, strict=True)))
    )
    members = with_columns(members, changes | {"entity_size": np.bincount(part)[part], "part": part})
    place = ranks_within(members, ["part"], ["-changes", "record_id"])
    part_place = np.empty(len(members), np.int64)
    part_place[part[place == 0]] = ranks_within(members.filter(place == 0), ["group_id"], ["-entity_size", "entity_id"])
    labels = defaultdict[int, set[int]](set)
    labelled = members.filter(pc.field("label").is_valid())
    for number, label in zip(labelled["part"].to_pylist(), keys_of(labelled["label"]).tolist(), strict=True):
        labels[number].add(label)
    added = {
        "entities": np.bincount(group[place == 0])[group],
        "turn": (1 + place) / (1 + np.log(np.bincount(part)[part])),
    }
    members = with_columns(members, added).filter(
        (members["size"].to_numpy() <= limits.RECORDS) | (part_place[part] < limits.ENTITIES)
    )
    members = members.filter(ranks_within(members, ["group_id"], ["turn", "record_id"]) < limits.RECORDS)
    keys = {
        key: keys_of(members[name])
        for key, name in {"key": "record_id", "group_key": "group_id", "entity_key": "entity_id"}.items()
    }
    of_parts = pa.array([list(labels[number]) for number in members["part"].to_pylist()], pa.list_(pa.int64()))
    return with_columns(members, keys | {"entity_labels": of_parts})
