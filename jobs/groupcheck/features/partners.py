"""Finds pairs of records in a large group that are worth comparing because their values are alike.

In a group of many entities, random pairs would hardly ever join two records of the same entity.
"""

from collections.abc import Iterator

import numpy as np

from groupcheck.features.field import Field, View
from groupcheck.features.hashing import mix
from groupcheck.features.pairs import ALL_PAIRS_UP_TO, Graph, first_of_each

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
    if has_links:
        return list(_sharing_tokens(graph, large, [view for field in fields for view in field.views[:1]], TOKEN_ROUNDS))
    views = [view for field in fields for view in field.views[: 2 if field.kind in ("name", "names") else 1]]
    found = list(_sharing_tokens(graph, large, views, TOKEN_ROUNDS_WITHOUT_LINKS))
    for field in fields:
        rows = np.flatnonzero(large & field.present)
        for key in _sort_keys(field, rows):
            found.append(_neighbours(graph, rows[np.lexsort((graph.id_hash[rows], key, graph.group[rows]))]))
    return found


def _sharing_tokens(graph: Graph, large: np.ndarray, views: list[View], rounds: int) -> Iterator[np.ndarray]:
    """Pair up records by weighted MinHash. The rarer a token that two records share, the likelier they are paired."""
    if not views:
        return
    rows, tokens, rarity = map(np.concatenate, zip(*((*view.bag, view.rarity) for view in views), strict=True))
    rows, tokens, rarity = rows[large[rows]], tokens[large[rows]], rarity[large[rows]]
    _, within, holders = np.unique(mix(graph.group[rows]) ^ mix(tokens), return_inverse=True, return_counts=True)
    shared = holders[within] > 1
    rows, draw, weight = rows[shared], tokens[shared], (rarity**2 / holders[within])[shared]
    shuffled = graph.id_hash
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
        yield field.values.fill_null(0).to_numpy()[rows]
    if field.vectors is not None:
        shape = VECTOR_ROUNDS, field.vectors.shape[1], _SIGN_BITS
        for planes in mix(np.arange(np.prod(shape))).reshape(shape) / 2**64 - 0.5:
            yield (field.vectors[rows] @ planes > 0) @ (1 << np.arange(_SIGN_BITS))


def _neighbours(graph: Graph, ordered: np.ndarray, wanted: np.ndarray | bool = True) -> np.ndarray:
    a, b = ordered[:-1], ordered[1:]
    return np.stack([a, b])[:, wanted & (graph.group[a] == graph.group[b])]
