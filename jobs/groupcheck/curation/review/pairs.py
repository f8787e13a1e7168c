"""Two records side by side, each with its entity."""

from typing import Any

import numpy as np

from groupcheck.curation.review.explanations import explain
from groupcheck.curation.review.history import described_verdicts
from groupcheck.curation.review.index.lookups import Index, Record
from groupcheck.curation.review.workspace import Workspace
from groupcheck.errors import InputError
from groupcheck.features.folding import plain
from groupcheck.features.pairs import Pairs
from groupcheck.outputs.report.disagreements import likeness
from groupcheck.resolve.verdicts import reasons_for

NEIGHBOURS = 6  # of the other records of each entity
_CANDIDATES = 60  # to choose those from


def side_by_side(index: Index, source: str, target: str) -> dict[str, Any]:
    one, other = index.record(source), index.record(target)
    if one == other:
        raise InputError("That is one record twice. Choose two.")
    sides = zip((one, other), _neighbours(index, one, other), strict=True)
    return {"run": index.run, "records": [_side(index, *own) for own in sides]}


def with_reasons(workspace: Workspace, source: str, target: str) -> dict[str, Any]:
    index, standing = workspace.index, workspace.standing()
    pair, records = side_by_side(index, source, target), [index.record(source), index.record(target)]
    why, now = explain(index, *records), standing.settled
    by_field = likeness(index.columns(records), index.fields, Pairs(np.array([0]), np.array([1])), index.features)
    fields = [
        {"field": list(index.fields).index(name), "across": float(alike[0]), "usual": index.usual_likeness.get(name, 1)}
        for name, (known, alike) in by_field.items()
        if known[0]
    ]
    titles = index.titles(end for join in why.joins for end in join[:2])
    said = standing.latest.get((min(source, target), max(source, target)))
    return pair | {
        "reason": why.reason,
        "sentences": why.sentences,
        "verdicts": described_verdicts(workspace, why.verdicts),
        "joins": [{"edge": join, "titles": [titles[end] for end in join[:2]]} for join in why.joins],
        "likeness": fields if why.reason == "model" else [],
        "implied": now.constraints.implied(source, target),
        "standing": described_verdicts(workspace, reasons_for(now, source, target) or ([said] if said else [])),
    }


def _neighbours(index: Index, one: Record, other: Record) -> list[list[Record]]:
    """For each of the two, the records of its entity that are most like it. If they share one, they divide it."""
    sides: list[list[tuple[float, Record]]] = [[], []]
    texts = [_words(own) for own in (one, other)]
    for entity in {one.entity, other.entity}:
        for record in index.typical("entity", entity, _CANDIDATES):
            words = _words(record)
            likeness = [len(words & own) / (len(words | own) or 1) for own in texts]
            claims = [(own.entity == entity, own.group == record.group) for own in (one, other)]
            side = int((claims[1], likeness[1]) > (claims[0], likeness[0]))
            sides[side] += [(-likeness[side], record)] * (record.id not in (one.id, other.id))
    return [[record for _, record in sorted(own)[:NEIGHBOURS]] for own in sides]


def _words(record: Record) -> set[str]:
    return set(plain(" ".join(record.texts)).split())


def _side(index: Index, record: Record, others: list[Record]) -> dict[str, Any]:
    return {
        "id": record.id,
        "title": index.title(record),
        "values": record.texts,
        "label": record.label,
        "group": record.group,
        "entity": record.entity,
        "size": index.summary("entity", record.entity)["size"],
        "others": [{"id": own.id, "values": own.texts} for own in others],
    }
