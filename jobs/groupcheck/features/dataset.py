"""From records and links to the rows of groupDataset/."""

from itertools import chain, count
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import as_lists, codes_of, matrix_rows
from groupcheck.compute.hashing import offsets_of, whole
from groupcheck.features import bridges, compare, copies, respellings, sketches, structure
from groupcheck.features.field import Field
from groupcheck.features.pairs import Graph, Pairs, choose_pairs
from groupcheck.features.partners import alike_pairs
from groupcheck.features.profiles import profiles
from groupcheck.features.state import FeatureState
from groupcheck.features.value_hashes import hashed_by_values, rule_hashes, value_order
from groupcheck.store.schemas import GROUP_FEATURES, VALUES_HASH

_ROWS = GROUP_FEATURES.append(VALUES_HASH)
BRIDGED, LOG_PARTS = -2, -1  # the places of bridges.FEATURES, in the versions that have them


def pair_feature_names(state: FeatureState) -> list[str]:
    return [*learnt_feature_names(state), *bridges.FEATURES * state.marks_bridges]


def learnt_feature_names(state: FeatureState) -> list[str]:
    """The leading pair features, for which a network has weights. Too few groups have bridges to learn the rest."""
    return [*structure.PAIR_FEATURES, *field_feature_names(state), *[copies.FEATURE] * state.marks_copies]


def copy_place(state: FeatureState) -> int:
    return -1 - len(bridges.FEATURES) * state.marks_bridges


def field_feature_names(state: FeatureState) -> list[str]:
    by_field = (compare.feature_names(name, kind, name in state.encoders) for name, kind in state.fields.items())
    return [*chain.from_iterable(by_field), *sketches.feature_names(state)]


def compare_fields(fields: list[Field], pairs: Pairs, state: FeatureState, into: np.ndarray) -> np.ndarray:
    """Fill the leading columns of `into` with `field_feature_names`. Returns those of `compare`, transposed."""
    ends = respellings.by_field(fields, pairs) if state.sees_respellings else [pairs] * len(fields)
    by_field = compare.compare(fields, pairs, into, ends)
    if state.has_sketches:
        sketches.compare(fields, pairs, ends, into[:, len(by_field) :])
    return by_field


def measures_by_field(state: FeatureState) -> list[dict[str, int]]:
    """For each field, the places of its features among `field_feature_names`, by their names without the field's."""
    places = count()
    found = [
        {feature[1:]: next(places) for feature in compare.feature_names("", kind, name in state.encoders)}
        for name, kind in state.fields.items()
    ]
    for measures, kind in zip(found, state.fields.values(), strict=True):
        measures |= {feature: next(places) for feature in sketches.of_field(kind, state)}
    return found


def pair_feature_fields(state: FeatureState) -> list[int]:
    """For each learnt feature, the position of the field that it compares, or -1 if it compares no single one."""
    fields = [-1] * len(learnt_feature_names(state))
    for field, measures in enumerate(measures_by_field(state)):
        for place in measures.values():
            fields[len(structure.PAIR_FEATURES) + place] = field
    return fields


class Compared(NamedTuple):
    """Complete groups with their pairs. In all but `order`, the records of a group are in the order of their values."""

    order: np.ndarray  # each record's row in what was given
    graph: Graph
    fields: list[Field]
    pairs: Pairs
    features: np.ndarray  # a row for each pair

    @property
    def linked(self) -> np.ndarray:
        return self.features[:, structure.PAIR_FEATURES.index("linked")] > 0


def feature_rows(records: pa.Table, fields: list[Field], links: pa.Table, state: FeatureState) -> pa.Table:
    """Compute a row of GROUP_FEATURES and VALUES_HASH for each group of two or more. No feature depends on a label.

    `records` has record_id, group_id, label and split, and `fields` are theirs. `links` has source, target and score.
    """
    rows = pc.sort_indices(records, [("group_id", "ascending"), ("record_id", "ascending")]).to_numpy()
    group = codes_of(records["group_id"])
    if not len(rows := rows[np.bincount(group)[group[rows]] > 1]):
        return _ROWS.empty_table()
    ids, groups, splits = (whole(records[name]).take(rows) for name in ("record_id", "group_id", "split"))
    given = Graph.of(ids, groups, links).with_only(state.evidence)
    ties = rule_hashes(records) + records["label"].is_null().to_numpy()
    order, graph, fields, pairs, features = found = compare_records(
        given, [field.take(rows) for field in fields], state, ties[rows]
    )
    record_offsets = offsets_of(graph.sizes)
    starts, pair_offsets = record_offsets[:-1], np.searchsorted(pairs.a, record_offsets)
    pair_starts = starts[graph.group[pairs.a]]
    columns = [
        groups.take(starts),
        graph.sizes,
        splits.take(starts),
        as_lists(record_offsets, ids.take(order)),
        matrix_rows(record_offsets, structure.node_features(graph)),
        matrix_rows(record_offsets, profiles(fields, graph) if state.profiles else np.empty((len(rows), 0))),
        as_lists(pair_offsets, (pairs.a - pair_starts).astype(np.int32)),
        as_lists(pair_offsets, (pairs.b - pair_starts).astype(np.int32)),
        as_lists(pair_offsets, found.linked),
        matrix_rows(pair_offsets, features),
        pa.array(np.add.reduceat(graph.hashes, starts)).cast(pa.string()),
    ]
    return pa.table(columns, schema=_ROWS)


def compare_records(
    graph: Graph, fields: list[Field], state: FeatureState, ties: np.ndarray | bool = False
) -> Compared:
    """Choose and compare the pairs inside each group. The records must be sorted by group, and then by id.

    Records that are equal in values and links are put in the order of `ties`.
    """
    order = np.arange(len(graph.group))
    if state.version >= 3:  # in earlier versions, the ids chose the pairs
        graph = hashed_by_values(graph, fields) if fields else graph  # without fields, only ids tell records apart
        order = value_order(graph, np.broadcast_to(ties, len(order)))
        graph, fields = graph.in_order(order), [field.take(order) for field in fields]
    parts = bridges.bridged_parts(graph, fields, state) if state.marks_bridges else None
    firm = parts.without_bridges(graph) if parts else graph
    alike = alike_pairs(firm, fields, has_links=state.evidence != "groups")
    pairs = parts.comparable(choose_pairs(firm, [*alike, parts.path(firm)])) if parts else choose_pairs(firm, alike)

    features = np.zeros((len(pairs.a), len(pair_feature_names(state))), np.float32)
    of_links = structure.pair_features(firm, pairs)
    features[:, : len(of_links)] = of_links.T
    of_fields = compare_fields(fields, pairs, state, features[:, len(of_links) :])
    if state.marks_copies:
        is_copy = copies.copies(firm, fields, pairs, of_links, of_fields)
        features[:, copy_place(state)] = (
            copies.with_one_original(firm, fields, pairs, is_copy) if state.marks_bridges else is_copy
        )
    if parts:
        features[:, BRIDGED:] = parts.pair_features(pairs).T
    return Compared(order, graph, fields, pairs, features)
