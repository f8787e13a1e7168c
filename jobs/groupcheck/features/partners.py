"""Finds pairs of records in a large group that are worth comparing because their values are alike.

In a group of many entities, random pairs would hardly ever join two records of the same entity.
"""

from collections.abc import Iterator

import numpy as np

from groupcheck.compute.arrow import first_of_each
from groupcheck.compute.hashing import mix
from groupcheck.features.field import Field, View
from groupcheck.features.pairs import ALL_PAIRS_UP_TO, Graph

# Each round adds at most one pair per record.
TOKEN_ROUNDS = 3
TOKEN_ROUNDS_WITHOUT_LINKS = 9
VECTOR_ROUNDS = 3
_SIGN_BITS = 32


def alike_pairs(graph: Graph, fields: list[Field], has_links: bool) -> list[np.ndarray]:
    """Return pairs of similar records in the large groups, as 2 x n arrays of row numbers.

    The matcher's links already supply most such pairs, so the search is wider where there are no links.
    """
    large = graph.sizes[graph.group] > ALL_PAIRS_UP_TO
    if not large.any():
        return []
    views = [
        field.by_record(view, np.flatnonzero(large))
        for field in fields
        for view in field.views[: 2 if field.kind in ("name", "names") and not has_links else 1]
    ]
    found = list(_sharing_tokens(graph, views, TOKEN_ROUNDS if has_links else TOKEN_ROUNDS_WITHOUT_LINKS))
    for field in () if has_links else fields:
        rows = np.flatnonzero(large & field.present)
        for key in _sort_keys(field, rows):
            found.append(_neighbours(graph, rows[np.lexsort((graph.hashes[rows], key, graph.group[rows]))]))
    return found


def _sharing_tokens(graph: Graph, views: list[View], rounds: int) -> Iterator[np.ndarray]:
    """Pair up records by weighted MinHash. The rarer a token that two records share, the likelier they are paired."""
    if not views:
        return
    rows, tokens, _, _, rarity = map(np.concatenate, zip(*views, strict=True))
    _, within, holders = np.unique(mix(graph.group[rows]) ^ mix(tokens), return_inverse=True, return_counts=True)
    shared = holders[within] > 1
    rows, draw, weight = rows[shared], tokens[shared], (rarity**2 / holders[within])[shared]
    shuffled = graph.hashes
    for _ in range(rounds):
        draw, shuffled = mix(draw), mix(shuffled)
        best = first_of_each(rows, -np.log((draw + 1.0) / 2**64) / weight, 1)
        best = best[np.lexsort((shuffled[rows[best]], draw[best], graph.group[rows[best]]))]
        yield _neighbours(graph, rows[best], draw[best[:-1]] == draw[best[1:]])


def _sort_keys(field: Field, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield sort keys that put close values side by side.

    A number is its own key, and a vector's keys are the signs of random projections.
    """
    if field.kind == "number":
        yield field.numbers[rows]
    if field.vectors is not None:
        shape = VECTOR_ROUNDS, field.vectors.shape[1], _SIGN_BITS
        for planes in mix(np.arange(np.prod(shape))).reshape(shape) / 2**64 - 0.5:
            yield (field.vectors[rows] @ planes > 0) @ (1 << np.arange(_SIGN_BITS))


def _neighbours(graph: Graph, ordered: np.ndarray, wanted: np.ndarray | bool = True) -> np.ndarray:
    a, b = ordered[:-1], ordered[1:]
    return np.stack([a, b])[:, wanted & (graph.group[a] == graph.group[b])]
