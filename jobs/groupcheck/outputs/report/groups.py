"""Turns the sampled records and links into the data that the page shows for each group."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import pyarrow as pa

from groupcheck.config import FieldType
from groupcheck.features.state import FeatureState
from groupcheck.outputs.report.disagreements import disagreements
from groupcheck.outputs.report.reasons import REASONS, Part, Parted, why_apart
from groupcheck.outputs.report.titles import title_fields, title_of
from groupcheck.store.schemas import field_column

Described = dict[str, Any]
_ORDER = ["p_correct", "group_id", "group_key", "-entity_size", "entity_id", "entity_key", "-fit", "record_id"]


def describe_groups(
    records: pa.Table,
    links: pa.Table,
    fields: dict[str, FieldType],
    features: FeatureState,
    joins: pa.Table | None = None,
    parted: Parted = frozenset(),
    titled_by: Sequence[int] | None = None,
    usual: Mapping[str, float] | None = None,
) -> list[dict[str, Any]]:
    """Describe each group for the page's scripts, starting with the group most likely to be wrong.

    With `joins`, the roles are exchanged: each "group" is a joined entity, and its "entities" are the groups in it.
    `parted` names entities by their entity_key. `titled_by` and `usual` are found from these records, if not given.
    """
    if not len(records):
        return []
    records = records.sort_by([(key.lstrip("-"), "descending" if key[0] == "-" else "ascending") for key in _ORDER])
    groups: dict[int, dict[str, Any]] = {}
    entities: dict[tuple[int, int], int] = {}
    parts: defaultdict[int, list[Part]] = defaultdict(list)  # by the identity of each group
    places: dict[int, tuple[dict[str, Any], int]] = {}
    for row in records.to_pylist():
        head = {"id": row["group_id"], "size": row["size"], "pCorrect": row["p_correct"], "parts": row["entities"]}
        head["labelsProve"] = row.get("labels_prove", "unknown")
        group = groups.setdefault(row["group_key"], head | {"entities": [], "records": [], "links": []})
        if (part := (row["group_key"], row["entity_key"])) not in entities:
            entities[part] = len(group["entities"])
            group["entities"].append({"id": row["entity_id"], "size": row["entity_size"]})
            parts[id(group)].append(Part(row["entity_key"], frozenset(row.get("entity_labels") or ())))
        places[row["key"]] = group, len(group["records"])
        record = {"id": row["record_id"], "entity": entities[part], "label": row["label"]}
        group["records"].append(record | {"fit": rounded(row["fit"]), "values": _values(row, fields)})
    for group, ends, link in _placed(links, places):
        one, other = (parts[id(group)][group["records"][end]["entity"]] for end in ends)
        reason = None if link["p_same"] is None else why_apart(one, other, parted)
        group["links"].append([*ends, rounded(link["score"]), rounded(link["p_same"]), reason])
    for group, ends, join in _placed(joins, places) if joins else ():
        group.setdefault("joins", []).append([*ends, rounded(join["p_same"]), join["reason"]])
    if titled_by is None:
        titled_by = title_fields([own["values"] for group in groups.values() for own in group["records"]], fields)
    gaps = disagreements(records, fields, features, usual)
    for number, group in enumerate(groups.values()):
        title = title_of((own["values"] for own in group["records"]), titled_by, group["id"])
        group |= {"title": title, "titleFields": titled_by, "disagreements": gaps[number]}
        if joins is None:
            found = {
                why_apart(*two, parted, group["pCorrect"] is not None) for two in combinations(parts[id(group)], 2)
            }
            group["reasons"] = [reason for reason in REASONS if reason in found]
    return list(groups.values())


def describe_questions(questions: pa.Table, records: pa.Table, fields: dict[str, FieldType]) -> list[Described]:
    """Give each question its two records. `records` has their whole id as `id`."""
    by_id = {row["id"]: {"id": row["record_id"], "values": _values(row, fields)} for row in records.to_pylist()}
    return [
        {"rank": own["rank"], "records": [by_id[own["source"]], by_id[own["target"]]]} for own in questions.to_pylist()
    ]


def _placed(
    pairs: pa.Table, places: dict[int, tuple[Described, int]]
) -> Iterator[tuple[Described, list[int], Described]]:
    """Yield each pair that lies inside one group, with that group and the places of the two records in it."""
    for pair in pairs.sort_by([("source_key", "ascending"), ("target_key", "ascending")]).to_pylist():
        (group, a), (other, b) = places[pair["source_key"]], places[pair["target_key"]]
        if group is other:
            yield group, [a, b], pair


def length_column(name: str) -> str:
    """The column that has the length of a list before it was cut."""
    return f"length_{field_column(name)}"


def _values(row: dict[str, Any], fields: dict[str, FieldType]) -> list[str]:
    return [value_text(row[field_column(name)], row.get(length_column(name))) for name in fields]


def value_text(value: str | float | list[str] | None, length: int | None = None) -> str:
    if isinstance(value, list):
        left_out = (length or 0) - len(value)
        return "; ".join(value + [f"… and {left_out:,} more"] * (left_out > 0))
    return f"{value:.15g}" if isinstance(value, float) else value or ""


def rounded(value: float | None) -> float | None:
    return round(value, 4) if value is not None and math.isfinite(value) else None
