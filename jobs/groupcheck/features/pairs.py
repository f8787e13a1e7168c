"""Which pairs of records to compare: all in a small group, a bounded number a record in a large one.

Records are row numbers, sorted by group. Every choice hangs on the group's own ids and links, so it gets the
same pairs whatever other groups share its batch.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree

from groupcheck.config import Evidence
from groupcheck.features.hashing import mix, ragged

ALL_PAIRS_UP_TO = 25  # which makes 12 pairs a record
STRONGEST_LINKS = 3
RANDOM_PATHS = 9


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

    def with_only(self, evidence: Evidence) -> "Graph":
        """A model sees no more of the matcher's evidence than it was trained with."""
        if evidence == "groups":
            return self._replace(links=Pairs(self.links.a[:0], self.links.b[:0]), scores=self.scores[:0])
        return self if evidence == "scores" else self._replace(scores=np.full(len(self.scores), np.nan))


def choose_pairs(graph: Graph, alike: list[np.ndarray]) -> Pairs:
    """`alike` are the pairs that features.partners found."""
    count = len(graph.group)
    small = graph.sizes[graph.group] <= ALL_PAIRS_UP_TO
    chosen = [_all_pairs(graph, small)]
    if not small.all():
        chosen += [_strongest_links(graph, small), _random_pairs(graph, small), *alike]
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


def _random_pairs(graph: Graph, small: np.ndarray) -> np.ndarray:
    """Paths through each group in several shuffled orders. Any one of them connects the group."""
    rows = np.flatnonzero(~small)
    group, shuffled = graph.group[rows], graph.id_hash[rows]
    same_group = group[1:] == group[:-1]
    paths = []
    for _ in range(RANDOM_PATHS):
        shuffled = mix(shuffled)
        path = rows[np.lexsort((shuffled, group))]
        paths.append(np.stack([path[:-1][same_group], path[1:][same_group]]))
    return np.concatenate(paths, axis=1)


def first_of_each(owners: np.ndarray, keys: np.ndarray, count: int) -> np.ndarray:
    """The positions of each owner's `count` smallest keys."""
    order = np.lexsort((keys, owners))
    return order[ragged(np.bincount(owners))[1] < count]
