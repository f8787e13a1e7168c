"""Which pairs of records to compare: all in a small group, a bounded number a record in a large one.

Records are row numbers, sorted by group. Every choice hangs on the hashes of record ids alone, so a group gets the
same pairs whatever other groups share its batch.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree

from groupcheck.features.hashing import mix, ragged
from groupcheck.features.tokens import Bag

ALL_PAIRS_UP_TO = 25  # which makes 12 pairs a record
STRONGEST_LINKS = 3
RANDOM_PARTNERS = 9
ALIKE_PARTNERS = 3
ALIKE_PARTNERS_WITHOUT_LINKS = 9
_VALUES_AT_ONCE = 2**22


class Pairs(NamedTuple):
    """Row numbers with a < b, sorted."""

    a: np.ndarray
    b: np.ndarray


class Graph(NamedTuple):
    """Whole groups, and the matcher's links in them."""

    group: np.ndarray  # of each record, ascending
    sizes: np.ndarray  # of each group
    id_hash: np.ndarray  # of each record
    links: Pairs
    scores: np.ndarray  # of each link; NaN where there is none


def choose_pairs(graph: Graph, bags: list[tuple[Bag, np.ndarray]], alike: int) -> Pairs:
    """`bags` are the fields' tokens with their rarity, by which a record seeks `alike` partners."""
    count = len(graph.group)
    small = graph.sizes[graph.group] <= ALL_PAIRS_UP_TO
    chosen = [_all_pairs(graph, small)]
    if not small.all():
        chosen += [_strongest_links(graph, small), _random_pairs(graph, small), _alike_pairs(graph, bags, alike, small)]
    a, b = np.concatenate(chosen, axis=1)
    return Pairs(*np.divmod(np.unique(np.minimum(a, b) * count + np.maximum(a, b)), count))


def _all_pairs(graph: Graph, small: np.ndarray) -> np.ndarray:
    later_in_group = graph.sizes[graph.group] - 1 - ragged(graph.sizes)[1]
    a, step = ragged(later_in_group * small)
    return np.stack([a, a + 1 + step])


def _strongest_links(graph: Graph, small: np.ndarray) -> np.ndarray:
    """A maximum spanning tree, which holds every bridge, and each record's best few links."""
    large = ~small[graph.links.a]
    a, b, scores = graph.links.a[large], graph.links.b[large], graph.scores[large]
    order = np.lexsort((mix(graph.id_hash[a] ^ graph.id_hash[b]), -scores))
    a, b, rank = a[order], b[order], np.arange(1, len(order) + 1)
    count = len(graph.group)
    tree = minimum_spanning_tree(csr_array((rank, (a, b)), shape=(count, count))).tocoo()
    ends, others = np.r_[a, b], np.r_[b, a]
    best = first_of_each(ends, np.r_[rank, rank], STRONGEST_LINKS)
    return np.stack([np.r_[tree.row, ends[best]], np.r_[tree.col, others[best]]])


def _alike_pairs(graph: Graph, bags: list[tuple[Bag, np.ndarray]], rounds: int, small: np.ndarray) -> np.ndarray:
    """Records that share a token, the rarer the likelier, found by weighted MinHash.

    In a group of many entities, random pairs would hardly ever join two records of the same one.
    """
    found = [np.empty((2, 0), np.int64)]
    if not bags:
        return found[0]
    rows, tokens, rarity = map(np.concatenate, zip(*((*bag, rarity) for bag, rarity in bags), strict=True))
    large = ~small[rows]
    rows, tokens, rarity = rows[large], tokens[large], rarity[large]
    _, within, holders = np.unique(mix(graph.group[rows]) ^ mix(tokens), return_inverse=True, return_counts=True)
    shared = holders[within] > 1
    rows, draw, weight = rows[shared], tokens[shared], (rarity**2 / holders[within])[shared]
    shuffled = graph.id_hash
    for _ in range(rounds):
        draw, shuffled = mix(draw), mix(shuffled)
        best = first_of_each(rows, -np.log((draw + 1.0) / 2**64) / weight, 1)
        best = best[np.lexsort((shuffled[rows[best]], draw[best], graph.group[rows[best]]))]
        a, b = rows[best[:-1]], rows[best[1:]]
        found.append(np.stack([a, b])[:, (draw[best[:-1]] == draw[best[1:]]) & (graph.group[a] == graph.group[b])])
    return np.concatenate(found, axis=1)


def _random_pairs(graph: Graph, small: np.ndarray) -> np.ndarray:
    """Paths through each group in several shuffled orders. Any one of them connects the group."""
    rows = np.flatnonzero(~small)
    group, shuffled = graph.group[rows], graph.id_hash[rows]
    same_group = group[1:] == group[:-1]
    paths = []
    for _ in range(RANDOM_PARTNERS):
        shuffled = mix(shuffled)
        path = rows[np.lexsort((shuffled, group))]
        paths.append(np.stack([path[:-1][same_group], path[1:][same_group]]))
    return np.concatenate(paths, axis=1)


def first_of_each(owners: np.ndarray, keys: np.ndarray, count: int) -> np.ndarray:
    """The positions of each owner's `count` smallest keys."""
    order = np.lexsort((keys, owners))
    return order[ragged(np.bincount(owners))[1] < count]


def row_products(matrix: csr_array | np.ndarray, pairs: Pairs, powers: tuple[float, ...] = (1,)) -> np.ndarray:
    """For each power p and each pair, the sum of (row a * row b) ** p, in bounded memory."""
    widths = np.diff(matrix.indptr) if isinstance(matrix, csr_array) else np.full(len(matrix), matrix.shape[1])
    cost = np.cumsum(widths[pairs.a] + widths[pairs.b]) // _VALUES_AT_ONCE
    sums = np.zeros((len(powers), len(pairs.a)))
    for chunk in np.split(np.arange(len(pairs.a)), np.flatnonzero(np.diff(cost)) + 1):
        product = matrix[pairs.a[chunk]] * matrix[pairs.b[chunk]]
        sums[:, chunk] = [(product if power == 1 else product**power).sum(axis=1) for power in powers]
    return sums
