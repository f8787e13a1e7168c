"""Judging whether two entities are one, with the same features and network as repair, but with no rivals in view."""

from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from scipy.sparse import csr_array
from scipy.special import expit

from groupcheck.compute.arrow import first_of_each
from groupcheck.compute.hashing import mix, pairs_within
from groupcheck.features.candidates import BY_LINKS, MOST_HOLDERS, best_candidates, search_keys
from groupcheck.features.cluster_pairs import compare_clusters
from groupcheck.features.field import Field, prepare_fields
from groupcheck.features.information import information
from groupcheck.features.pairs import Graph, Pairs
from groupcheck.features.state import FeatureState
from groupcheck.features.structure import link_scores
from groupcheck.features.value_hashes import record_hashes
from groupcheck.models.file import ModelFile
from groupcheck.models.join_batch import JoinArrays
from groupcheck.models.join_network import join_logits, restore_join
from groupcheck.resolve.joining import reaches
from groupcheck.resolve.rules import Ruled, conflict, pooled
from groupcheck.resolve.truth import UNKNOWN
from groupcheck.store import schemas


class JoinScore(NamedTuple):
    p_same: float  # the model's probability, which does not depend on labels, rules or merge.within
    joined: bool  # whether to join them, by the labels, the rules, merge.within and the model's join cut
    source: str  # the record of the first entity, and
    target: str  # that of the second, which are most alike


class TwoEntities(NamedTuple):
    """The records of both, sorted by id."""

    ids: list[str]
    in_second: np.ndarray
    columns: dict[str, pa.Array]
    graph: Graph
    labels: np.ndarray
    join_keys: list[tuple[str, ...] | None]
    ruled: list[Ruled]  # empty without rules


class JoinPredictor:
    def __init__(self, model: ModelFile, features: FeatureState) -> None:
        assert model.join
        self._features, self._network, self._cut = features, restore_join(model).double(), model.join.cut

    def score(self, entities: TwoEntities) -> JoinScore:
        ids, in_second = entities.ids, entities.in_second
        fields = prepare_fields(entities.columns, self._features)
        pairs = self._candidates(entities, fields)
        linked, scores = link_scores(entities.graph, Pairs(*np.sort(pairs, axis=0)))
        held = information(fields, self._features, len(ids))
        clusters = pa.array([_cluster(ids, side, held) for side in (~in_second, in_second)], schemas.CLUSTER)
        records = pa.table({"record_id": ids, "cluster": clusters.take(in_second.astype(np.int64))})
        compared = compare_clusters(records, fields, pairs, linked, scores, self._features)
        if not len(compared):  # a run would not compare them either, and the network has seen no such pair
            return JoinScore(0.0, _decided(entities, False), ids[in_second.argmin()], ids[in_second.argmax()])
        (found,) = compared.to_pylist()

        # From both sides, so that the order of the two entities cannot matter.
        views = found, {name: found[schemas.REVERSED.get(name, name)] for name in found}
        rows = [{"own": view["own"], "suitors": [view]} for view in views]
        arrays = JoinArrays(pa.RecordBatch.from_pylist(rows, schemas.SUITORS), self._features)
        logits = np.full(2, join_logits(self._network, arrays, torch.device("cpu"))[0].mean())
        by_model = bool(reaches(arrays.suitors.confidence(logits, self._network.size_caution), self._cut)[0])
        return JoinScore(float(expit(logits[0])), _decided(entities, by_model), found["source"], found["target"])

    def _candidates(self, entities: TwoEntities, fields: list[Field]) -> Pairs:
        """The pairs that repair would compare, or else the one that shares most. `a` is in the first entity."""
        side, hashes = entities.in_second, record_hashes(fields, len(entities.ids))
        rows, keys, weights = search_keys(fields, self._features)
        _, key, holders = np.unique(keys, return_inverse=True, return_counts=True)
        is_rare = np.maximum(self._features.counts_of(keys), holders[key]) <= MOST_HOLDERS
        # A few holders of each key on each side, which bounds the pairs that a common key makes.
        kept = first_of_each(2 * key + side[rows], hashes[rows], MOST_HOLDERS)
        one, other = (kept[end] for end in pairs_within(np.bincount(key[kept])))
        across = side[rows[one]] != side[rows[other]]
        a, b, weights, is_rare = rows[one[across]], rows[other[across]], weights[one[across]], is_rare[one[across]]

        order = np.argsort(np.argsort(hashes, kind="stable"))
        shared = csr_array((weights[is_rare], (a[is_rare], order[b[is_rare]])), (len(side), len(side)))
        by_order = np.argsort(order)
        best = best_candidates(shared, side.astype(np.int64), side[by_order].astype(np.int64))
        found = np.c_[[best.a, by_order[best.b]], _strongest_links(entities)]
        if not found.size and len(a):
            _, first, pair = np.unique(mix(order[a]) ^ order[b].view(np.uint64), return_index=True, return_inverse=True)
            found = np.stack([a, b])[:, first[[np.bincount(pair, weights).argmax()]]]
        return Pairs(*np.unique(np.where(side[found[0]], found[::-1], found), axis=1))


def _strongest_links(entities: TwoEntities) -> np.ndarray:
    links, side = entities.graph.links, entities.in_second
    across = side[links.a] != side[links.b]
    ends = np.c_[links, links[::-1]][:, np.tile(across, 2)]
    return ends[:, first_of_each(ends[0], -np.tile(entities.graph.scores[across], 2), BY_LINKS)]


def _cluster(ids: list[str], members: np.ndarray, held: np.ndarray) -> dict[str, str | float]:
    """An entity as a schemas.CLUSTER: a whole group, of which nothing is known."""
    names = dict.fromkeys(("id", "group_id", "whole_id"), ids[members.argmax()])
    sizes = dict.fromkeys(("size", "group_size"), int(members.sum()))
    return {
        **names,
        **sizes,
        "address": int(members[0]),
        "order": 0,
        "split": "",
        "labelled": 0,
        "information": held[members].max(),
    }


def _decided(entities: TwoEntities, by_model: bool) -> bool:
    sides = ~entities.in_second, entities.in_second
    keys = [{key for key, own in zip(entities.join_keys, side, strict=True) if own} - {None} for side in sides]
    labels = [set(entities.labels[side].tolist()) - {UNKNOWN} for side in sides]
    ruled = [list(compress(entities.ruled, side)) for side in sides]
    identifiers = [{key for record in side for key in record.identifiers} for side in ruled]
    is_within = bool(keys[0] & keys[1])
    if len(labels[0] | labels[1]) > 1:
        return False
    if is_within and labels[0] and labels[1]:
        return True
    if conflict(*(pooled(record.claims for record in side) for side in ruled)):
        return False
    return bool(identifiers[0] & identifiers[1]) or (is_within and by_model)
