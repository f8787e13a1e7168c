"""Hashes of what a record says. They order the records wherever pairs are sampled, so that ids choose nothing."""

import numpy as np

from groupcheck.features.field import Field
from groupcheck.features.hashing import mix
from groupcheck.features.pairs import Graph


def field_hashes(field: Field) -> np.ndarray:
    """One hash for each record, equal for values that compare as equal, and 0 for an empty value."""
    hashes = np.zeros(len(field.values), np.uint64)
    for view in field.views:
        np.add.at(hashes, view.bag.rows, mix(view.bag.tokens))
    if field.kind == "number":
        hashes += mix((field.values.fill_null(0).to_numpy() + 0.0).view(np.uint64))
    if field.kind == "vector" and field.vectors is not None:
        places = mix(np.arange(field.vectors.shape[1]))
        hashes += mix((field.vectors + 0.0).view(np.uint64) ^ places).sum(axis=1)
    return hashes * field.present


def record_hashes(fields: list[Field], count: int) -> np.ndarray:
    hashes = np.zeros(count, np.uint64)
    for field in fields:
        hashes = mix(hashes ^ field_hashes(field))
    return hashes


def ordered_by_values(graph: Graph, fields: list[Field]) -> Graph:
    """Replace the hashes of the ids with hashes of each record's values and of its links.

    Two records get the same hash only if they say the same and are linked alike, and then it hardly matters which is
    which. Features of versions 1 and 2 keep the ids' hashes, and so do records that have no fields.
    """
    if not fields or fields[0].version < 3:
        return graph
    hashes = record_hashes(fields, len(graph.group))
    ends, others = np.concatenate(graph.links), np.concatenate(graph.links[::-1])
    scores = mix(np.tile(np.nan_to_num(graph.scores) + 0.0, 2).view(np.uint64))
    around = np.zeros_like(hashes)
    np.add.at(around, ends, mix(hashes[others] ^ scores))
    return graph._replace(id_hash=mix(hashes ^ around))
