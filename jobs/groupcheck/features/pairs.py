"""Which pairs of records to compare: all in a small group, a bounded number a record in a large one.

Records are row numbers, sorted by group. Every choice depends only on the group's own values and links, so a group gets
the same pairs whatever other groups are in its batch.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree

from groupcheck.compute.arrow import codes_of, first_of_each, order_by, rows_of, sorted_distinct
from groupcheck.compute.hashing import hash_strings, mix, ragged
from groupcheck.config import Evidence

ALL_PAIRS_UP_TO = 25  # which makes 12 pairs per record
STRONGEST_LINKS = 3
RANDOM_PATHS = 9


class Pairs(NamedTuple):
    """Two arrays of row numbers, with a < b. The two records of a pair may be in any groups."""

    a: np.ndarray
    b: np.ndarray


_NO_PAIRS = Pairs(np.empty(0, np.int64), np.empty(0, np.int64))


class Graph(NamedTuple):
    """Complete groups, and the matcher's links among their records."""

    group: np.ndarray  # of each record, ascending
    sizes: np.ndarray  # of each group
    hashes: np.ndarray  # of each record; it decides every random choice, and features.value_hashes replaces it
    links: Pairs  # inside a group, sorted
    scores: np.ndarray  # of each link; NaN where there is none

    @classmethod
    def of(cls, record_ids: pa.Array, group_ids: pa.Array, links: pa.Table) -> "Graph":
        """Build the graph of records that are sorted by group. A link to a record that is not among them is ignored."""
        group = codes_of(group_ids)
        ends = rows_of(
            pa.chunked_array(links["source"].chunks + links["target"].chunks, pa.string()), record_ids
        ).reshape(2, -1)
        inside = (ends >= 0).all(axis=0) & (group[ends[0]] == group[ends[1]])
        return cls(
            group,
            np.bincount(group),
            hash_strings(record_ids),
            *_sorted(ends[:, inside], links["score"].to_numpy()[inside]),
        )

    def in_order(self, order: np.ndarray) -> "Graph":
        """The same graph, with the records of each group rearranged."""
        place = np.argsort(order)
        return Graph(self.group, self.sizes, self.hashes[order], *_sorted(place[np.stack(self.links)], self.scores))

    def with_only(self, evidence: Evidence) -> "Graph":
        """Drop the links or their scores if the model was trained without them."""
        if evidence == "groups":
            return Graph(self.group, self.sizes, self.hashes, _NO_PAIRS, self.scores[:0])
        if evidence == "scores":
            return self
        return self._replace(scores=self.scores + np.nan)


def _sorted(ends: np.ndarray, scores: np.ndarray) -> tuple[Pairs, np.ndarray]:
    order = order_by(a := ends.min(axis=0), b := ends.max(axis=0))
    return Pairs(a[order], b[order]), scores[order]


def choose_pairs(graph: Graph, alike: list[np.ndarray]) -> Pairs:
    """Choose the pairs to compare inside each group, sorted. `alike` are the pairs that features.partners found."""
    count = len(graph.group)
    small = graph.sizes[graph.group] <= ALL_PAIRS_UP_TO
    chosen = [_all_pairs(graph, small)]
    if not small.all():
        chosen += [_strongest_links(graph, small), _random_pairs(graph, small), *alike]
    a, b = np.concatenate(chosen, axis=1)
    return Pairs(*np.divmod(sorted_distinct(np.minimum(a, b) * count + np.maximum(a, b)), count))


def _all_pairs(graph: Graph, small: np.ndarray) -> np.ndarray:
    later_in_group = graph.sizes[graph.group] - 1 - ragged(graph.sizes)[1]
    a, step = ragged(later_in_group * small)
    return np.stack([a, a + 1 + step])


def _strongest_links(graph: Graph, small: np.ndarray) -> np.ndarray:
    """The links of a maximum spanning tree, which includes every bridge, plus each record's few best links."""
    large = ~small[graph.links.a]
    a, b, scores = graph.links.a[large], graph.links.b[large], graph.scores[large]
    order = np.lexsort((mix(graph.hashes[a] ^ graph.hashes[b]), -scores))
    a, b, rank = a[order], b[order], np.arange(1, len(order) + 1)
    count = len(graph.group)
    tree = minimum_spanning_tree(csr_array((rank, (a, b)), shape=(count, count))).tocoo()
    ends, others = np.r_[a, b], np.r_[b, a]
    best = first_of_each(ends, np.r_[rank, rank], STRONGEST_LINKS)
    return np.stack([np.r_[tree.row, ends[best]], np.r_[tree.col, others[best]]])


def _random_pairs(graph: Graph, small: np.ndarray) -> np.ndarray:
    """Paths through each group in several shuffled orders. Any one of them connects the group."""
    rows = np.flatnonzero(~small)
    group, shuffled = graph.group[rows], graph.hashes[rows]
    same_group = group[1:] == group[:-1]
    paths = []
    for _ in range(RANDOM_PATHS):
        shuffled = mix(shuffled)
        path = rows[np.lexsort((shuffled, group))]
        paths.append(np.stack([path[:-1][same_group], path[1:][same_group]]))
    return np.concatenate(paths, axis=1)
