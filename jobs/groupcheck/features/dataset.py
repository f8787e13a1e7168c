"""From records and links to features: for the rows of groupDataset/, or for any pairs of records."""

import numpy as np
import pyarrow as pa

from groupcheck.errors import InputError
from groupcheck.features import bridges, compare, copies, structure
from groupcheck.features.encoder import encode
from groupcheck.features.field import Field, prepare_fields
from groupcheck.features.pairs import Graph, Pairs, choose_pairs, rows_of
from groupcheck.features.partners import alike_pairs
from groupcheck.features.profiles import profiles
from groupcheck.features.state import FeatureState
from groupcheck.features.value_hashes import ordered_by_values
from groupcheck.store.schemas import GROUP_FEATURES, field_column

BRIDGED, LOG_PARTS = -2, -1  # the places of bridges.FEATURES, in the versions that have them


def pair_feature_names(state: FeatureState) -> list[str]:
    return [*learnt_feature_names(state), *bridges.FEATURES * state.marks_bridges]


def learnt_feature_names(state: FeatureState) -> list[str]:
    """The leading pair features, for which a network has weights. Too few groups have bridges to learn the rest."""
    return [*structure.PAIR_FEATURES, *field_feature_names(state), *[copies.FEATURE] * state.marks_copies]


def copy_place(state: FeatureState) -> int:
    return -1 - len(bridges.FEATURES) * state.marks_bridges


def field_feature_names(state: FeatureState) -> list[str]:
    return [
        feature
        for name, kind in state.fields.items()
        for feature in compare.feature_names(name, kind, name in state.encoders)
    ]


def pair_feature_fields(state: FeatureState) -> list[int]:
    """For each learnt feature, the position of the field that it compares, or -1 if it comes from the links."""
    widths = [len(compare.feature_names(name, kind, name in state.encoders)) for name, kind in state.fields.items()]
    fields = np.repeat(np.arange(-1, len(widths)), [len(structure.PAIR_FEATURES), *widths]).tolist()
    return fields + [-1] * state.marks_copies


def feature_rows(records: pa.Table, links: pa.Table, state: FeatureState) -> pa.Table:
    """Compute one row of GROUP_FEATURES for each group. Nothing that is known about the records goes in.

    `records` has record_id, group_id, split and the fields. `links` has source, target and score, each link once.
    """
    if not len(records):
        return GROUP_FEATURES.empty_table()
    column, graph = _sorted_by_group(records, links, state)
    fields, pairs, features = compare_records(graph, _field_columns(column, state), state)
    linked = features[:, structure.PAIR_FEATURES.index("linked")] > 0

    record_offsets = np.cumulative_sum(graph.sizes, include_initial=True)
    starts = record_offsets[:-1]
    pair_offsets = np.searchsorted(pairs.a, record_offsets)
    pair_starts = starts[graph.group[pairs.a]]
    return pa.table(
        [
            column["group_id"].take(starts),
            graph.sizes,
            column["split"].take(starts),
            as_lists(record_offsets, column["record_id"].cast(pa.string())),
            matrix_rows(record_offsets, structure.node_features(graph)),
            matrix_rows(record_offsets, profiles(fields, graph) if state.profiles else np.empty((len(records), 0))),
            as_lists(pair_offsets, (pairs.a - pair_starts).astype(np.int32)),
            as_lists(pair_offsets, (pairs.b - pair_starts).astype(np.int32)),
            as_lists(pair_offsets, linked),
            matrix_rows(pair_offsets, features),
        ],
        schema=GROUP_FEATURES,
    )


def compare_pairs(records: pa.Table, links: pa.Table, pairs: pa.Table, state: FeatureState) -> np.ndarray:
    """Compute a row of features for any pairs of record ids, inside one group or across two.

    `pairs` has source and target, in any order. `records` must hold the complete groups of both, because some features
    describe a record's links in its group. A pair inside a group gets the same features as in `feature_rows`,
    except that a copy's original is chosen among the pairs given.
    """
    if not len(pairs):
        return np.empty((0, len(pair_feature_names(state))), np.float32)
    column, graph = _sorted_by_group(records, links, state)
    a, b = np.sort([rows_of(pairs[end], column["record_id"]) for end in ("source", "target")], axis=0)
    if (faulty := np.flatnonzero((a < 0) | (a == b))).size:
        source, target = (pairs[end][faulty[0]].as_py() for end in ("source", "target"))
        raise InputError(f"The pair of {source!r} and {target!r} does not name two different records of the input.")
    fields = prepared_fields(_field_columns(column, state), state)
    graph, parts = _in_parts(graph, fields, state)
    return _pair_features(graph, parts, fields, Pairs(a, b), state)


def compare_records(
    graph: Graph, columns: dict[str, pa.Array], state: FeatureState
) -> tuple[list[Field], Pairs, np.ndarray]:
    """Choose and compare the pairs inside each group. Returns the prepared fields, the pairs and their features."""
    fields = prepared_fields(columns, state)
    graph, parts = _in_parts(graph, fields, state)
    alike = alike_pairs(graph, fields, has_links=state.evidence != "groups")
    pairs = choose_pairs(graph, [*alike, parts.path(graph)] if parts else alike)
    if parts:
        pairs = parts.comparable(pairs)
    return fields, pairs, _pair_features(graph, parts, fields, pairs, state)


def _in_parts(graph: Graph, fields: list[Field], state: FeatureState) -> tuple[Graph, bridges.Parts | None]:
    graph = ordered_by_values(graph, fields)
    parts = bridges.bridged_parts(graph, fields, state) if state.marks_bridges else None
    return (parts.without_bridges(graph), parts) if parts else (graph, None)


def _pair_features(
    graph: Graph, parts: bridges.Parts | None, fields: list[Field], pairs: Pairs, state: FeatureState
) -> np.ndarray:
    of_links, of_fields = structure.pair_features(graph, pairs), compare.compare(fields, pairs)
    features = [of_links, of_fields]
    if state.marks_copies:
        is_copy = copies.copies(graph, fields, pairs, of_links, of_fields)
        if state.marks_bridges:
            is_copy = copies.with_one_original(graph, fields, pairs, is_copy)
        features.append(is_copy[None].astype(np.float32))
    if state.marks_bridges:
        none = np.zeros((len(bridges.FEATURES), len(pairs.a)), np.float32)
        features.append(parts.pair_features(pairs) if parts else none)
    return np.ascontiguousarray(np.concatenate(features).T)


def prepared_fields(columns: dict[str, pa.Array], state: FeatureState) -> list[Field]:
    encoded = {name: encode(encoder.source, columns[name]) for name, encoder in state.encoders.items()}
    return prepare_fields({name: columns[name] for name in state.fields}, state, encoded)


def _sorted_by_group(records: pa.Table, links: pa.Table, state: FeatureState) -> tuple[dict[str, pa.Array], Graph]:
    rows = records.sort_by([("group_id", "ascending"), ("record_id", "ascending")])
    column = {name: rows[name].combine_chunks() for name in rows.column_names}
    return column, Graph.of(column["record_id"], column["group_id"], links).with_only(state.evidence)


def _field_columns(column: dict[str, pa.Array], state: FeatureState) -> dict[str, pa.Array]:
    return {name: column[field_column(name)] for name in state.fields}


def as_lists(offsets: np.ndarray, values: pa.Array | np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(offsets.astype(np.int32), values)


def matrix_rows(offsets: np.ndarray, matrix: np.ndarray, dtype: np.dtype | str = "<f4") -> pa.Array:
    """Cut a matrix at these row offsets, and return the bytes of each part."""
    matrix = np.ascontiguousarray(matrix, dtype)
    buffers = [None, pa.py_buffer(offsets * matrix.shape[1] * matrix.itemsize), pa.py_buffer(matrix.ravel())]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers).cast(pa.binary())
