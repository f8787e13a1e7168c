"""Which pairs of records to compare: all in a small group, a bounded number a record in a large one.

Records are row numbers, sorted by group. Every choice depends only on the group's own values and links, so a group gets
the same pairs whatever other groups are in its batch.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from groupcheck.config import Evidence
from groupcheck.features.hashing import hash_strings, mix, ragged

ALL_PAIRS_UP_TO = 25  # which makes 12 pairs per record
STRONGEST_LINKS = 3
RANDOM_PATHS = 9


class Pairs(NamedTuple):
    """Two arrays of row numbers, with a < b. The two records of a pair may be in any groups."""

    a: np.ndarray
    b: np.ndarray


_NO_PAIRS = Pairs(np.empty(0, np.int64), np.empty(0, np.int64))


class Graph(NamedTuple):
    """Complete groups, and the matcher's links among their records.

    A link from one group to another is kept apart. It is evidence about that one pair, and changes no other feature.
    """

    group: np.ndarray  # of each record, ascending
    sizes: np.ndarray  # of each group
    id_hash: np.ndarray  # of each record; it decides every random choice, and features.value_hashes replaces it
    links: Pairs  # inside a group, sorted
    scores: np.ndarray  # of each link; NaN where there is none
    cross_links: Pairs = _NO_PAIRS
    cross_scores: np.ndarray = np.empty(0)

    @classmethod
    def of(cls, record_ids: pa.Array, group_ids: pa.Array, links: pa.Table) -> "Graph":
        """Build the graph of records that are sorted by group. A link to a record that is not among them is ignored."""
        group = group_ids.dictionary_encode().indices.to_numpy().astype(np.int64)
        a, b = np.sort([rows_of(links[end], record_ids) for end in ("source", "target")], axis=0)
        order = np.lexsort((b, a))
        order = order[a[order] >= 0]
        a, b, scores = a[order], b[order], links["score"].to_numpy()[order]
        inside = group[a] == group[b]
        within, across = ((Pairs(a[kept], b[kept]), scores[kept]) for kept in (inside, ~inside))
        return cls(group, np.bincount(group), hash_strings(record_ids), *within, *across)

    def with_only(self, evidence: Evidence) -> "Graph":
        """Drop the links or their scores if the model was trained without them."""
        if evidence == "groups":
            return Graph(self.group, self.sizes, self.id_hash, _NO_PAIRS, self.scores[:0])
        if evidence == "scores":
            return self
        return self._replace(scores=self.scores + np.nan, cross_scores=self.cross_scores + np.nan)


def rows_of(ids: pa.Array | pa.ChunkedArray, record_ids: pa.Array) -> np.ndarray:
    """The row number of each id among `record_ids`, or -1."""
    return pc.index_in(ids, record_ids).fill_null(-1).to_numpy().astype(np.int64)


def choose_pairs(graph: Graph, alike: list[np.ndarray]) -> Pairs:
    """Choose the pairs to compare inside each group, sorted. `alike` are the pairs that features.partners found."""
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
    """The links of a maximum spanning tree, which includes every bridge, plus each record's few best links."""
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


def components(a: np.ndarray, b: np.ndarray, count: int) -> np.ndarray:
    """Number each of `count` records by the connected component that these pairs put it in."""
    found = connected_components(csr_array((np.ones(len(a)), (a, b)), shape=(count, count)), directed=False)[1]
    return found.astype(np.int64)


def first_of_each(owners: np.ndarray, keys: np.ndarray, count: int) -> np.ndarray:
    """The positions of each owner's `count` smallest keys."""
    order = np.lexsort((keys, owners))
    return order[ragged(np.bincount(owners))[1] < count]
