"""Turns the sampled records and links into the data that the page shows for each group."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from groupcheck.config import FieldType
from groupcheck.features import compare
from groupcheck.features.field import Field, prepare_fields
from groupcheck.features.hashing import ragged
from groupcheck.features.pairs import Pairs
from groupcheck.features.state import FeatureState
from groupcheck.store.schemas import field_column

Described = dict[str, Any]
_ORDER = ["p_correct", "group_id", "group_key", "-entity_size", "entity_id", "entity_key", "-fit", "record_id"]
_MEASURES = {"name": "editSimilarity", "date": "editSimilarity", "number": "gap", "names": "surnames.cosine"}


def describe_groups(
    records: pa.Table,
    links: pa.Table,
    fields: dict[str, FieldType],
    features: FeatureState,
    joins: pa.Table | None = None,
) -> list[dict[str, Any]]:
    """Describe each group for the page's scripts, starting with the group most likely to be wrong.

    With `joins`, the roles are exchanged: each "group" is a joined entity, and its "entities" are the groups in it.
    """
    if not len(records):
        return []
    records = records.sort_by([(key.lstrip("-"), "descending" if key[0] == "-" else "ascending") for key in _ORDER])
    groups: dict[int, dict[str, Any]] = {}
    entities: dict[tuple[int, int], int] = {}
    places: dict[int, tuple[dict[str, Any], int]] = {}
    for row in records.to_pylist():
        head = {"id": row["group_id"], "size": row["size"], "pCorrect": row["p_correct"], "parts": row["entities"]}
        head["labelsProve"] = row.get("labels_prove", "unknown")
        group = groups.setdefault(row["group_key"], head | {"entities": [], "records": [], "links": []})
        if (part := (row["group_key"], row["entity_key"])) not in entities:
            entities[part] = len(group["entities"])
            group["entities"].append({"id": row["entity_id"], "size": row["entity_size"]})
        places[row["key"]] = group, len(group["records"])
        record = {"id": row["record_id"], "entity": entities[part], "label": row["label"]}
        values = [_text(row[field_column(name)]) for name in fields]
        group["records"].append(record | {"fit": round(row["fit"], 3), "values": values})
    for group, ends, link in _placed(links, places):
        group["links"].append([*ends, _rounded(link["score"]), _rounded(link["p_same"])])
    for group, ends, join in _placed(joins, places) if joins else ():
        group.setdefault("joins", []).append([*ends, _rounded(join["p_same"]), join["reason"]])
    disagreements = _disagreements(records, fields, features)
    return [group | {"disagreements": disagreements[number]} for number, group in enumerate(groups.values())]


def describe_questions(questions: pa.Table, records: pa.Table, fields: dict[str, FieldType]) -> list[Described]:
    """Give each question its two records. `records` has their whole id as `key`."""
    by_id = {
        row["key"]: {"id": row["record_id"], "values": [_text(row[field_column(name)]) for name in fields]}
        for row in records.to_pylist()
    }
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


def _disagreements(
    records: pa.Table, fields: dict[str, FieldType], features: FeatureState
) -> dict[int, list[dict[str, Any]]]:
    """Find, for each group, the fields on which its entities are less alike than records of one entity usually are.

    A group that was not split has only one entity, so all its pairs are compared instead.
    """
    group = records["group_key"].combine_chunks().dictionary_encode().indices.to_numpy()
    sizes, entity = np.bincount(group), records["entity_key"].to_numpy()
    a, step = ragged(sizes[group] - 1 - ragged(sizes)[1])
    pairs = Pairs(a, a + 1 + step)
    together = entity[pairs.a] == entity[pairs.b]
    weighed = ~together | (records["entities"].to_numpy()[pairs.a] == 1)
    by_group = defaultdict(list)
    for position, name in enumerate(fields):
        (field,) = prepare_fields({name: records[field_column(name)].combine_chunks()}, features, {})
        known, likeness = _likeness(name, field, pairs)
        usual = float(likeness[known & together].mean()) if (known & together).any() else 1.0
        owner = group[pairs.a][known & weighed]
        totals, counts = np.bincount(owner, likeness[known & weighed]), np.bincount(owner)
        for number in np.flatnonzero(totals < usual * counts):
            across = round(totals[number] / counts[number], 3)
            by_group[int(number)].append({"field": position, "across": across, "usual": round(usual, 3)})
    for gaps in by_group.values():
        gaps.sort(key=lambda each: each["across"] - each["usual"])
    return by_group


def _likeness(name: str, field: Field, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each pair, whether both records have the field, and how alike their values are from 0 to 1."""
    names, features = compare.feature_names(name, field.kind, encoded=False), compare.compare([field], pairs)
    measure = features[names.index(f"{name}.{_MEASURES[field.kind]}") if field.kind in _MEASURES else 1]
    return features[0] > 0, 1 / (1 + measure) if field.kind == "number" else measure


def _text(value: str | float | list[str] | None) -> str:
    if isinstance(value, list):
        return "; ".join(value)
    return f"{value:.15g}" if isinstance(value, float) else value or ""


def _rounded(value: float | None) -> float | None:
    return round(value, 4) if value is not None and math.isfinite(value) else None
