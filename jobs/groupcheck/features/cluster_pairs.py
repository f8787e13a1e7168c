"""The features of two clusters: the mean and the maximum of those of their candidate pairs of records.

A cluster is what splitting leaves of a group, or a whole group that was not split.
"""

import numpy as np
import pyarrow as pa

from groupcheck.features.compare import compare
from groupcheck.features.dataset import field_feature_names, matrix_rows
from groupcheck.features.field import Field
from groupcheck.features.information import information, is_bridge
from groupcheck.features.pairs import Pairs, first_of_each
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

    `records` has record_id and cluster. A pair that has no score has NaN. A pair is left out if one of its records is
    sparse beside both clusters, since it would bring fuller records together on evidence that is not theirs.
    """
    clusters = records["cluster"].combine_chunks()
    if state.marks_bridges:
        ends, fullest = np.stack(pairs), clusters.field("information").to_numpy()
        kept = ~is_bridge(information(fields, state, len(records))[ends], fullest[ends])
        pairs, linked, scores = Pairs(*ends[:, kept]), linked[kept], scores[kept]
    if not len(pairs.a):
        return CLUSTER_PAIRS.empty_table()
    numbers = clusters.field("id").dictionary_encode().indices.to_numpy().astype(np.int64)
    _, between, counts = np.unique(
        numbers[pairs.a] * len(records) + numbers[pairs.b], return_inverse=True, return_counts=True
    )
    of_fields = compare(fields, pairs)
    of_links = [linked & (state.evidence != "groups"), np.arcsinh(np.nan_to_num(scores).clip(-1e6, 1e6))]
    of_links[1] *= state.evidence == "scores"
    features = np.concatenate([of_links, of_fields]).T[np.argsort(between, kind="stable")].clip(-6e4, 6e4)
    starts = counts.cumsum() - counts
    pooled = np.c_[np.add.reduceat(features, starts) / counts[:, None], np.maximum.reduceat(features, starts)]

    similarity = of_fields[[name.endswith(".cosine") for name in field_feature_names(state)]].sum(axis=0)
    likest = first_of_each(between, -similarity, 1)
    a, b = pairs.a[likest], pairs.b[likest]
    involved = [np.bincount(np.unique(between * len(records) + end) // len(records)) for end in pairs]
    blobs = matrix_rows(np.arange(len(counts) + 1), pooled, POOLED_TYPE)
    ids = records["record_id"]
    columns = [clusters.take(a), clusters.take(b), ids.take(a), ids.take(b), counts, *involved, blobs]
    return pa.table(columns, names=CLUSTER_PAIRS.names).cast(CLUSTER_PAIRS)
