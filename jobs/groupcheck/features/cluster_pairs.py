"""The features of two clusters: the mean and the maximum of those of their candidate pairs of records.

A cluster is what splitting leaves of a group, or a whole group that was not split.
"""

import numpy as np
import pyarrow as pa

from groupcheck.compute.arrow import codes_of, matrix_rows, order_by, sorted_distinct
from groupcheck.compute.hashing import offsets_of, whole
from groupcheck.features.dataset import compare_fields, field_feature_names
from groupcheck.features.field import Field
from groupcheck.features.information import information, is_bridge
from groupcheck.features.pairs import Pairs
from groupcheck.features.state import FeatureState
from groupcheck.store.schemas import CLUSTER_PAIRS

POOLED_TYPE = "<f2"
_OF_LINKS = ("linked", "score")


def pooled_width(state: FeatureState) -> int:
    return 2 * (len(_OF_LINKS) + len(field_feature_names(state)))


def compare_clusters(
    records: pa.Table, fields: list[Field], pairs: Pairs, linked: np.ndarray, scores: np.ndarray, state: FeatureState
) -> pa.Table:
    """Return a row of CLUSTER_PAIRS for every two clusters that `pairs` connect. `own` is the cluster of `pairs.a`.

    `records` has record_id and cluster. Of equally alike pairs, the first stands for its two clusters.
    A pair that has no score has NaN. A pair is left out if one of its records is
    sparse beside both clusters, since it would bring fuller records together on evidence that is not theirs.
    """
    clusters = whole(records["cluster"])
    if state.marks_bridges:
        ends, fullest = np.stack(pairs), clusters.field("information").to_numpy()
        kept = ~is_bridge(information(fields, state, len(records))[ends], fullest[ends])
        pairs, linked, scores = Pairs(*ends[:, kept]), linked[kept], scores[kept]
    if not len(pairs.a):
        return CLUSTER_PAIRS.empty_table()
    numbers = codes_of(clusters.field("address"))
    order = order_by(between := codes_of(numbers[pairs.a] * len(records) + numbers[pairs.b]))
    pairs, between, counts = Pairs(pairs.a[order], pairs.b[order]), between[order], np.bincount(between)
    features = np.empty((len(order), pooled_width(state) // 2), np.float32)
    features[:, 0] = linked[order] & (state.evidence != "groups")
    features[:, 1] = np.arcsinh(np.nan_to_num(scores[order]).clip(-1e6, 1e6)) * (state.evidence == "scores")
    of_fields = compare_fields(fields, pairs, state, features[:, len(_OF_LINKS) :])
    similarity = of_fields[[name.endswith(".cosine") for name in field_feature_names(state)[: len(of_fields)]]].sum(
        axis=0
    )
    starts = offsets_of(counts)[:-1]
    is_likest = np.flatnonzero(similarity >= np.maximum.reduceat(similarity, starts)[between])
    a, b = (end[is_likest[is_likest.searchsorted(starts)]] for end in pairs)
    involved = [np.bincount(sorted_distinct(between << 32 | end) >> 32) for end in pairs]
    blobs = matrix_rows(
        np.arange(len(counts) + 1), _pooled(features.clip(-6e4, 6e4, features), starts, counts), POOLED_TYPE
    )
    ids = records["record_id"]
    columns = [clusters.take(a), clusters.take(b), ids.take(a), ids.take(b), counts, *involved, blobs]
    return pa.table(columns, schema=CLUSTER_PAIRS)


def _pooled(features: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The mean and the maximum of each run of rows. Runs of one length are taken together, as reduceat is slow."""
    pooled = np.empty((len(counts), 2, features.shape[1]), POOLED_TYPE)
    for count in np.flatnonzero(np.bincount(counts)):
        runs = np.flatnonzero(counts == count)
        rows = features[starts[runs] + np.arange(count)[:, None]]
        pooled[runs, 0], pooled[runs, 1] = rows.sum(axis=0) / np.float32(count), rows.max(axis=0)
    return pooled.reshape(len(counts), -1)
