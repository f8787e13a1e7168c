"""Finds where a group hangs together only through a sparse record.

A record that holds only a city, or only a name, agrees with many people. That two fuller records are both linked to it
is no sign that they are one. So it keeps its links into one part of the group, and is compared only with that part.
Whether the parts belong together is then decided by their fuller records.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from groupcheck.compute.arrow import components
from groupcheck.compute.hashing import mix
from groupcheck.features.copies import SURE_SCORE
from groupcheck.features.field import Field
from groupcheck.features.information import information_by_field, is_bridge, is_sparse
from groupcheck.features.pairs import Graph, Pairs
from groupcheck.features.state import FeatureState

FEATURES = ("bridged", "logParts")
# Two records agree beyond a bridge if the equal values that it lacks weigh more than this share of their unequal
# ones. It is below 1 because those include typing errors.
_AGREEING_SHARE = 0.5


class Parts(NamedTuple):
    """The parts that sparse records bridge. Each array has an entry for each record."""

    part: np.ndarray  # named by its fullest record
    whole: np.ndarray  # the same for all the parts that links connect
    information: np.ndarray
    reach: np.ndarray  # the number of parts that the record could belong to, by its links to fuller records

    def are_bridged(self, pairs: Pairs) -> np.ndarray:
        return (self.part[pairs.a] != self.part[pairs.b]) & (self.whole[pairs.a] == self.whole[pairs.b])

    def without_bridges(self, graph: Graph) -> Graph:
        kept = ~self.are_bridged(graph.links)
        return graph._replace(links=Pairs(graph.links.a[kept], graph.links.b[kept]), scores=graph.scores[kept])

    def comparable(self, pairs: Pairs) -> Pairs:
        """Leave out the pairs of a sparse record with another part."""
        ends = np.stack(pairs)
        is_thin = is_bridge(self.information[ends], self.information[self.part[ends]])
        is_thin |= self.reach[ends].max(axis=0) > 1
        return Pairs(*ends[:, ~(is_thin & self.are_bridged(pairs))])

    def path(self, graph: Graph) -> np.ndarray:
        """Pairs of the parts' fullest records, which keep the compared pairs of a large group connected."""
        fullest = np.unique(self.part)
        fullest = fullest[np.lexsort((graph.hashes[fullest], self.whole[fullest]))]
        a, b = fullest[:-1], fullest[1:]
        return np.stack([a, b])[:, self.whole[a] == self.whole[b]]

    def pair_features(self, pairs: Pairs) -> np.ndarray:
        """A row for each of FEATURES. The second counts the parts that a record of the pair could belong to."""
        bridged, counts = self.are_bridged(pairs), np.bincount(self.whole[np.unique(self.part)])
        sparser = np.where(self.information[pairs.a] < self.information[pairs.b], pairs.a, pairs.b)
        parts = np.where(bridged, counts[self.whole[pairs.a]], self.reach[sparser])
        return np.array([bridged, np.log(parts)], np.float32)


def bridged_parts(graph: Graph, fields: list[Field], state: FeatureState) -> Parts | None:
    """Merge records along their links, from the fullest records down, but not across a bridge.

    Returns None if no group has several parts.
    """
    count, (a, b) = len(graph.group), graph.links
    by_field = information_by_field(fields, state, count)
    information = by_field.sum(axis=1)
    sparser, fuller = np.where(information[a] < information[b], [a, b], [b, a])
    fullest_first = np.lexsort((graph.hashes, -information))
    may_bridge = is_sparse(information, information[_first_in(graph.group, fullest_first)])
    sure = (graph.scores >= SURE_SCORE) & (graph.scores <= 1) & (information[a] != information[b])
    if not fields or not (may_bridge[sparser] | sure).any():
        return None
    hashes = np.column_stack([field.hashes for field in fields])
    abridged = np.zeros(count, bool)
    abridged[sparser[sure][_is_abridged(hashes[sparser[sure]], hashes[fuller[sure]])]] = True
    records = _Records(by_field, information, hashes, abridged)

    is_firm = ~(may_bridge | abridged)[sparser]
    start = _first_in(components(a[is_firm], b[is_firm], count), fullest_first)
    # Of a record's links, those to its equals come first, so that copies stay together, and then the strongest.
    ties = mix(graph.hashes[a] ^ graph.hashes[b]), -graph.scores, information[a] != information[b]
    order = np.lexsort((*ties, -information[sparser]))
    order = order[(start[a] != start[b])[order]]
    part = _merged(start, np.c_[sparser, fuller][order], np.argsort(fullest_first), records)
    if not (across := part[a] != part[b]).any():
        return None
    reached = np.unique(sparser[across] * count + part[fuller[across]]) // count
    return Parts(part, components(a, b, count), information, 1 + np.bincount(reached, minlength=count))


class _Records(NamedTuple):
    by_field: np.ndarray  # the information in each value
    information: np.ndarray
    hashes: np.ndarray  # of each value
    abridged: np.ndarray  # whether the record is another with fields left out, and the matcher is sure of that

    def is_between(self, record: int, first: int, second: int) -> bool:
        """Whether a record is all that connects two fuller ones, of which `second` is the less full."""
        held, beside = self.information[record], self.information[second]
        if held >= beside or not (self.abridged[record] or is_sparse(held, beside)):
            return False
        stake = np.minimum(self.by_field[first], self.by_field[second])
        equal = self.hashes[first] == self.hashes[second]
        if stake[equal & (self.hashes[first] != self.hashes[record])].sum() > _AGREEING_SHARE * stake[~equal].sum():
            return False
        # However little it leaves out, it must not be a copy of two records that differ in just that.
        return bool(is_sparse(held, beside) or stake[~equal & (self.hashes[record] == 0)].any())


def _merged(start: np.ndarray, links: np.ndarray, rank: np.ndarray, records: _Records) -> np.ndarray:
    """Union-find over the links in their order. In `start` and the result, a part is named by its fullest record."""
    parent = start.tolist()

    def root(record: int) -> int:
        while record != parent[record]:
            parent[record] = parent[parent[record]]
            record = parent[record]
        return record

    ranks, is_between = rank.tolist(), cache(records.is_between)
    for sparser, fuller in zip(*links.T.tolist(), strict=True):
        if (first := root(sparser)) != (second := root(fuller)):
            first, second = (first, second) if ranks[first] < ranks[second] else (second, first)
            if not is_between(sparser, first, second):
                parent[second] = first
    return np.array(list(map(root, range(len(parent)))))


def _is_abridged(hashes: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """Whether each record lacks a field of its original, and is equal to it in most of those that both have."""
    both = (hashes != 0) & (originals != 0)
    is_alike = 2 * (both & (hashes == originals)).sum(axis=1) > both.sum(axis=1)
    return is_alike & ((hashes == 0) & (originals != 0)).any(axis=1)


def _first_in(sets: np.ndarray, order: np.ndarray) -> np.ndarray:
    """For each record, the first in `order` of those in its set. The sets are numbered from 0, without gaps."""
    return order[np.unique(sets[order], return_index=True)[1]][sets]
