"""Whole groups of records and links to rows of groupDataset/."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.features import compare, structure
from groupcheck.features.encoder import encode
from groupcheck.features.field import Field, prepare_fields
from groupcheck.features.hashing import hash_strings
from groupcheck.features.pairs import Graph, Pairs, choose_pairs
from groupcheck.features.partners import alike_pairs
from groupcheck.features.profiles import profiles
from groupcheck.features.state import FeatureState
from groupcheck.store.schemas import DATASET, field_column

LABELS = ("correct", "wrong", "unknown")
UNKNOWN = -1


def pair_feature_names(state: FeatureState) -> list[str]:
    by_field = [
        feature
        for name, kind in state.fields.items()
        for feature in compare.feature_names(name, kind, name in state.encoders)
    ]
    return [*structure.PAIR_FEATURES, *by_field]


def pair_feature_fields(state: FeatureState) -> list[int]:
    """For each pair feature, the position of its field. The matcher's evidence has -1."""
    widths = [len(compare.feature_names(name, kind, name in state.encoders)) for name, kind in state.fields.items()]
    return np.repeat(np.arange(-1, len(widths)), [len(structure.PAIR_FEATURES), *widths]).tolist()


def group_rows(records: pa.Table, links: pa.Table, state: FeatureState) -> pa.Table:
    """One row a group.

    `records` has record_id, group_id, label, entity_size (of the label, in all the data), split and the fields.
    `links` has source, target and score, with source < target, each link once and both ends in one group.
    """
    if not len(records):
        return DATASET.empty_table()
    rows = records.sort_by([("group_id", "ascending"), ("record_id", "ascending")])
    column = {name: rows[name].combine_chunks() for name in rows.column_names}
    graph = _graph(column["record_id"], column["group_id"], links).with_only(state.evidence)
    fields, pairs, features = compare_records(graph, {name: column[field_column(name)] for name in state.fields}, state)
    linked = features[:, structure.PAIR_FEATURES.index("linked")] > 0

    record_offsets = np.cumulative_sum(graph.sizes, include_initial=True)
    starts = record_offsets[:-1]
    pair_offsets = np.searchsorted(pairs.a, record_offsets)
    pair_starts = starts[graph.group[pairs.a]]
    entities = _entities(column["label"], graph.group, starts)
    return pa.table(
        [
            column["group_id"].take(starts),
            graph.sizes,
            _group_labels(entities, starts),
            np.add.reduceat((entities != UNKNOWN).astype(np.int64), starts),
            column["split"].take(starts),
            _lists(record_offsets, column["record_id"].cast(pa.string())),
            _lists(record_offsets, entities.astype(np.int32)),
            _lists(record_offsets, column["entity_size"]),
            matrix_rows(record_offsets, structure.node_features(graph)),
            matrix_rows(record_offsets, profiles(fields, graph) if state.profiles else np.empty((len(rows), 0))),
            _lists(pair_offsets, (pairs.a - pair_starts).astype(np.int32)),
            _lists(pair_offsets, (pairs.b - pair_starts).astype(np.int32)),
            _lists(pair_offsets, linked),
            matrix_rows(pair_offsets, features),
        ],
        schema=DATASET,
    )


def compare_records(
    graph: Graph, columns: dict[str, pa.Array], state: FeatureState
) -> tuple[list[Field], Pairs, np.ndarray]:
    """The prepared fields, the pairs worth comparing, and a row of features for each."""
    encoded = {name: encode(encoder.source, columns[name]) for name, encoder in state.encoders.items()}
    fields = prepare_fields({name: columns[name] for name in state.fields}, state, encoded)
    pairs = choose_pairs(graph, alike_pairs(graph, fields, has_links=state.evidence != "groups"))
    features = np.concatenate([structure.pair_features(graph, pairs), compare.compare(fields, pairs)])
    return fields, pairs, np.ascontiguousarray(features.T)


def _graph(record_ids: pa.Array, group_ids: pa.Array, links: pa.Table) -> Graph:
    scores = links["score"].to_numpy()
    a, b = (pc.index_in(links[end], record_ids).to_numpy().astype(np.int64) for end in ("source", "target"))
    order = np.lexsort((b, a))
    group = group_ids.dictionary_encode().indices.to_numpy().astype(np.int64)
    return Graph(group, np.bincount(group), hash_strings(record_ids), Pairs(a[order], b[order]), scores[order])


def _entities(labels: pa.Array, group: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """For each record, the position in its group of the first record with the same label."""
    codes = labels.dictionary_encode().indices.fill_null(UNKNOWN).to_numpy()
    _, first, inverse = np.unique(group * (len(group) + 1) + codes + 1, return_index=True, return_inverse=True)
    return np.where(codes == UNKNOWN, UNKNOWN, first[inverse] - starts[group])


def _group_labels(entities: np.ndarray, starts: np.ndarray) -> np.ndarray:
    labelled = entities != UNKNOWN
    lowest = np.minimum.reduceat(np.where(labelled, entities, len(entities)), starts)
    differ = np.maximum.reduceat(entities, starts) > lowest
    return np.select([differ, np.logical_and.reduceat(labelled, starts)], ["wrong", "correct"], "unknown")


def _lists(offsets: np.ndarray, values: pa.Array | np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(offsets.astype(np.int32), values)


def matrix_rows(offsets: np.ndarray, matrix: np.ndarray, dtype: np.dtype | str = "<f4") -> pa.Array:
    """The bytes of the rows between each two offsets."""
    matrix = np.ascontiguousarray(matrix, dtype)
    buffers = [None, pa.py_buffer(offsets * matrix.shape[1] * matrix.itemsize), pa.py_buffer(matrix.ravel())]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers).cast(pa.binary())
