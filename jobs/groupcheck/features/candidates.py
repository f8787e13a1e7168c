"""Finding the records of other clusters that are worth comparing with a record: those that share its rarest keys.

A key is a token, a pair of common tokens from the record, a number, or a hash of a vector's direction. Every quantity
here is capped, so the work grows only with the number of records.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from groupcheck.features.field import Field
from groupcheck.features.hashing import mix
from groupcheck.features.pairs import first_of_each
from groupcheck.features.state import FeatureState
from groupcheck.features.tokens import view_names
from groupcheck.features.value_hashes import field_hashes

MOST_HOLDERS = 60  # a key that more records hold says too little, and is dropped
HOLDERS_READ = 250  # for each record, starting with its rarest key
BY_KEYS = 6  # the candidates that a record gets from its keys
FROM_ONE_CLUSTER = 3  # of those, so that a large cluster cannot hide its rivals
BY_LINKS = 3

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
    found = [none, *_tokens(fields), *_token_pairs(fields, state), *_numbers_and_vectors(fields, state)]
    return Keys(*map(np.concatenate, zip(*found, strict=True)))


def best_candidates(records: np.ndarray, others: np.ndarray, clusters: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Choose each record's candidates, and return a position in these arrays for each.

    There is an entry for each key that a record (a row number) shares with another (a hash) in some cluster (a hash).
    """
    _, first, pair = np.unique(mix(records) ^ others.view(np.uint64), return_index=True, return_inverse=True)
    # Rounded, because the order of a sum must not decide between equals.
    totals = np.bincount(pair, weights).round(3)
    best_first = first[np.lexsort((others[first], -totals))]
    by_cluster = np.unique(mix(records[best_first]) ^ clusters[best_first].view(np.uint64), return_inverse=True)[1]
    spread = best_first[np.sort(first_of_each(by_cluster, np.arange(len(first)), FROM_ONE_CLUSTER))]
    return spread[first_of_each(records[spread], np.arange(len(spread)), BY_KEYS)]


def _tokens(fields: list[Field]) -> Iterator[Keys]:
    for field in fields:
        for name, ((rows, tokens), rarity) in zip(view_names(field.kind), field.views, strict=True):
            if name not in _TOO_COMMON_VIEWS:
                kept = first_of_each(rows, -rarity, _TOKENS_A_VIEW)
                yield Keys(rows[kept], tokens[kept], rarity[kept])


def _token_pairs(fields: list[Field], state: FeatureState) -> Iterator[Keys]:
    by_field = []
    for (rows, tokens), rarity in (field.views[0] for field in fields if field.views):
        common = np.flatnonzero(state.counts_of(tokens) >= _COMMON_FROM)
        kept = common[first_of_each(rows[common], -rarity[common], _COMMON_A_FIELD)]
        by_field.append((rows[kept], mix(tokens[kept]), rarity[kept]))
    if not by_field:
        return
    rows, hashes, rarity = map(np.concatenate, zip(*by_field, strict=True))
    kept = first_of_each(rows, -rarity, _COMMON_A_RECORD)
    rows, hashes, rarity = rows[kept], hashes[kept], rarity[kept]
    for step in range(1, _COMMON_A_RECORD):
        at = np.flatnonzero(rows[step:] == rows[:-step])
        yield Keys(rows[at], (hashes[at] + hashes[at + step]).view(np.int64), (rarity[at] + rarity[at + step]) / 2)


def _numbers_and_vectors(fields: list[Field], state: FeatureState) -> Iterator[Keys]:
    for place, field in enumerate(fields):
        rows = np.flatnonzero(field.present)
        if field.kind == "number":
            keys = mix(field_hashes(field)[rows] + np.uint64(place))
            yield Keys(rows, keys.view(np.int64), np.full(len(rows), math.log(state.record_count + 1) / 2))
        if field.vectors is not None:
            shape = _VECTOR_TABLES, field.vectors.shape[1], _MOST_BITS
            for table, planes in enumerate(mix(np.arange(np.prod(shape))).reshape(shape) / 2**64 - 0.5):
                signs = (field.vectors[rows] @ planes > 0) @ (1 << np.arange(_MOST_BITS))
                for extra in _EXTRA_BITS:
                    bits = int(np.clip(math.log2(state.record_count + 1) + extra, 1, _MOST_BITS))
                    salt = mix(np.array([(place * _VECTOR_TABLES + table) * 64 + bits]))
                    yield Keys(rows, (mix(signs % (1 << bits)) ^ salt).view(np.int64), np.ones(len(rows)))
