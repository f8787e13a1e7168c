"""Hashes of what a record says. They order the records wherever pairs are sampled, so that ids choose nothing."""

import numpy as np

from groupcheck.compute.hashing import mix
from groupcheck.features.field import Field
from groupcheck.features.pairs import Graph


def record_hashes(fields: list[Field], count: int) -> np.ndarray:
    hashes = np.zeros(count, np.uint64)
    for field in fields:
        hashes = mix(hashes ^ field.hashes)
    return hashes


def hashed_by_values(graph: Graph, fields: list[Field]) -> Graph:
    """Replace the hashes of the ids with hashes of each record's values and of its links.

    Two records get the same hash only if they say the same and are linked alike, and then it hardly matters which is
    which.
    """
    hashes = record_hashes(fields, len(graph.group))
    ends, others = np.concatenate(graph.links), np.concatenate(graph.links[::-1])
    scores = mix(np.tile(np.nan_to_num(graph.scores) + 0.0, 2).view(np.uint64))
    around = np.zeros_like(hashes)
    np.add.at(around, ends, mix(hashes[others] ^ scores))
    return graph._replace(hashes=mix(hashes ^ around))
