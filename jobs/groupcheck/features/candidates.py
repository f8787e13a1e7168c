"""Finding the records of other clusters that are worth comparing with a record: those that share its rarest keys.

A key is a token, a pair of common tokens from the record, a number, or a hash of a vector's direction. Every quantity
here is capped, so the work grows only with the number of records.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from groupcheck.compute.arrow import first_of_each, order_by
from groupcheck.compute.hashing import mix, offsets_of, spans
from groupcheck.features.field import Field, View
from groupcheck.features.pairs import Pairs
from groupcheck.features.state import FeatureState
from groupcheck.features.tokens import view_names

MOST_HOLDERS = 60  # a key that more records hold says too little, and is dropped
HOLDERS_READ = 250  # for each record, starting with its rarest key
BY_KEYS = 6  # the candidates that a record gets from its keys
FROM_ONE_CLUSTER = 3  # of those, so that a large cluster cannot hide its rivals
BY_LINKS = 3

_ROWS_AT_ONCE, _WEIGHT_BITS, _COLUMN_BITS = 2**10, 22, 31  # few enough rows for their entries to stay in the cache
_TOKENS_A_VIEW = 24
_TOO_COMMON_VIEWS = ("trigrams", "initials")
# Two common tokens together, such as a first name and a year of birth, are often rare.
_COMMON_FROM, _COMMON_A_FIELD, _COMMON_A_RECORD = 21, 2, 5
# Random hyperplanes divide the vectors into cells. How fine those must be depends on the data, so there are several.
_VECTOR_TABLES, _EXTRA_BITS, _MOST_BITS = 8, (-3, 1, 6, 14), 48


class Keys(NamedTuple):
    rows: np.ndarray
    keys: np.ndarray
    weights: np.ndarray  # how much it says that two records share this key


def search_keys(fields: list[Field], state: FeatureState) -> Keys:
    none = Keys(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    found = [none, *_tokens(fields), *_token_pairs(fields), *_numbers_and_vectors(fields, state)]
    return Keys(*map(np.concatenate, zip(*found, strict=True)))


def best_candidates(shared: csr_array, own_clusters: np.ndarray, clusters: np.ndarray) -> Pairs:
    """Choose each record's candidates from other clusters, given the total weight of the keys that they share.

    `shared` has a row for each of `own_clusters`, and a column for each of `clusters`, which are numbered from 0.
    The earlier column wins a tie.
    """
    found = [np.empty((2, 0), np.int64)]
    for start in range(0, len(own_clusters), _ROWS_AT_ONCE):
        ends = shared.indptr[start : start + _ROWS_AT_ONCE + 1]
        rows, entries = np.arange(len(ends) - 1).repeat(np.diff(ends)), slice(ends[0], ends[-1])
        # Rounded, because the order of a sum must not decide between equals.
        lack = (2**_WEIGHT_BITS - 0.5 - 1000 * shared.data[entries]).clip(min=0).astype(np.int64)
        # One integer for each entry sorts many times faster than three.
        packed = (rows << _WEIGHT_BITS | lack) << _COLUMN_BITS | shared.indices[entries]
        packed = np.sort(packed[own_clusters[start:][rows] != clusters[shared.indices[entries]]])
        rows, others = packed >> _WEIGHT_BITS + _COLUMN_BITS, packed & 2**_COLUMN_BITS - 1
        by_cluster = order_by(keys := rows * len(clusters) + clusters[others])
        keys, is_spread = keys[by_cluster], np.ones(len(rows), bool)
        is_spread[by_cluster[FROM_ONE_CLUSTER:]] = keys[FROM_ONE_CLUSTER:] != keys[:-FROM_ONE_CLUSTER]
        spread = np.flatnonzero(is_spread)
        counts = np.bincount(rows[spread])
        best = spread[spans(offsets_of(counts)[:-1], counts.clip(max=BY_KEYS))]
        found.append(np.stack([start + rows[best], others[best]]))
    return Pairs(*np.concatenate(found, axis=1))


def _rarest(view: View, count: int) -> View:
    return view.take(first_of_each(view.rows, view.counts, count))


def _tokens(fields: list[Field]) -> Iterator[Keys]:
    for field in fields:
        for name, view in zip(view_names(field.kind), field.views, strict=True):
            if name not in _TOO_COMMON_VIEWS:
                held = field.by_record(_rarest(view, _TOKENS_A_VIEW))
                yield Keys(held.rows, held.tokens, held.rarity)


def _token_pairs(fields: list[Field]) -> Iterator[Keys]:
    firsts = [(field, field.views[0]) for field in fields if field.views]
    by_field = [
        field.by_record(_rarest(view.take(view.counts >= _COMMON_FROM), _COMMON_A_FIELD)) for field, view in firsts
    ]
    if not by_field:
        return
    rows, tokens, _, _, rarity = _rarest(View(*map(np.concatenate, zip(*by_field, strict=True))), _COMMON_A_RECORD)
    hashes = mix(tokens)
    for step in range(1, _COMMON_A_RECORD):
        at = np.flatnonzero(rows[step:] == rows[:-step])
        yield Keys(rows[at], (hashes[at] + hashes[at + step]).view(np.int64), (rarity[at] + rarity[at + step]) / 2)


def _numbers_and_vectors(fields: list[Field], state: FeatureState) -> Iterator[Keys]:
    for place, field in enumerate(fields):
        rows = np.flatnonzero(field.present)
        if field.kind == "number":
            keys = mix(field.hashes[rows] + np.uint64(place))
            yield Keys(rows, keys.view(np.int64), np.full(len(rows), math.log(state.record_count + 1) / 2))
        if field.vectors is not None:
            shape = _VECTOR_TABLES, field.vectors.shape[1], _MOST_BITS
            for table, planes in enumerate(mix(np.arange(np.prod(shape))).reshape(shape) / 2**64 - 0.5):
                signs = (field.vectors[rows] @ planes > 0) @ (1 << np.arange(_MOST_BITS))
                for extra in _EXTRA_BITS:
                    bits = int(np.clip(math.log2(state.record_count + 1) + extra, 1, _MOST_BITS))
                    salt = mix(np.array([(place * _VECTOR_TABLES + table) * 64 + bits]))
                    yield Keys(rows, (mix(signs % (1 << bits)) ^ salt).view(np.int64), np.ones(len(rows)))
