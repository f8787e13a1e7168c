"""How two records compare on their fields, for many pairs at once."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import OSA, JaroWinkler
from rapidfuzz.process import cpdist

from groupcheck.config import FieldType
from groupcheck.features.field import Field, View
from groupcheck.features.hashing import distinct
from groupcheck.features.pairs import Pairs
from groupcheck.features.products import dense, matrix_of, row_products
from groupcheck.features.tokens import view_names

# Edit distances are quadratic in length.
EDIT_DISTANCE_CHARACTERS = 100
_BAG_MEASURES = ("cosine", "shared", "conflict")


def feature_names(name: str, kind: FieldType, encoded: bool) -> list[str]:
    by_view = [f"{view}.{measure}" for view in view_names(kind) for measure in _BAG_MEASURES]
    direct = _DIRECT[kind].names if kind in _DIRECT else ()
    by_vector = ("cosine", "distance") if encoded or kind == "vector" else ()
    return [f"{name}.{feature}" for feature in ("known", *by_view, *direct, *by_vector)]


def compare(fields: list[Field], pairs: Pairs) -> np.ndarray:
    """Return a matrix with a row for each of the fields' `feature_names`, and a column for each pair.

    All of a field's features are 0 for a pair in which either value is empty.
    """
    views = [view for field in fields for view in field.views]
    by_view = iter(_compare_bags(views, pairs, len(fields[0].values)) if views else ())
    features: list[np.ndarray] = []
    known: list[np.ndarray] = []
    for field in fields:
        both = field.present[pairs.a] & field.present[pairs.b]
        features += [both, *(measure for _ in field.views for measure in next(by_view))]
        if field.kind in _DIRECT:
            features += _DIRECT[field.kind].compare(field, pairs)
        if field.vectors is not None:
            features += _compare_vectors(field.vectors, pairs)
        known += [both] * (len(features) - len(known))
    matrix = np.array(features, np.float32).reshape(len(features), len(pairs.a))
    matrix[~np.array(known, bool).reshape(matrix.shape) | np.isnan(matrix)] = 0
    return matrix


def _compare_bags(views: list[View], pairs: Pairs, count: int) -> np.ndarray:
    """Return three measures for each view and pair: cosine, shared and conflict.

    Shared is the total rarity of the tokens that both records hold. Conflict is the total rarity of a record's unshared
    tokens, for whichever record has less. It tells a contradiction (Kenji against Koichi) from missing information (K.
    against Koichi).
    """
    rows, tokens, rarity = map(np.concatenate, zip(*((*view.bag, view.rarity) for view in views), strict=True))
    numbers = np.arange(len(views)).repeat([len(view.rarity) for view in views])
    found, columns = distinct(tokens)
    first = np.full(len(found), len(tokens))
    np.minimum.at(first, columns, np.arange(len(tokens)))
    holds = matrix_of(np.ones(len(rows)), rows, columns, (count, len(first)))
    # Summed over a set of tokens, these give each view's rarity and then its squared rarity.
    vocabulary, numbers, rarity = np.arange(len(first)), numbers[first], rarity[first]
    places = np.concatenate([vocabulary, vocabulary]), np.concatenate([numbers, numbers + len(views)])
    weights = matrix_of(np.concatenate([rarity, rarity**2]), *places, (len(first), 2 * len(views)))
    mass, squares = dense(holds @ weights).T.reshape(2, len(views), count)
    shared, dot = row_products(holds, pairs, weights).T.reshape(2, len(views), len(pairs.a))
    cosine = dot / np.maximum(np.sqrt(squares[:, pairs.a] * squares[:, pairs.b]), 1e-12)
    conflict = np.maximum(np.minimum(mass[:, pairs.a], mass[:, pairs.b]) - shared, 0)
    return np.stack([cosine, np.log1p(shared), np.log1p(conflict)], axis=1, dtype=np.float32)


def _string_scores(texts: Iterable[str], pairs: Pairs, *scorers: Callable) -> list[np.ndarray]:
    strings = np.array([text[:EDIT_DISTANCE_CHARACTERS] for text in texts], object)
    return [cpdist(strings[pairs.a], strings[pairs.b], scorer=scorer, dtype=np.float32) for scorer in scorers]


def _compare_names(names: Field, pairs: Pairs) -> list[np.ndarray]:
    return _string_scores(names.plain_names(), pairs, JaroWinkler.similarity, OSA.normalized_similarity)


def _compare_numbers(numbers: Field, pairs: Pairs) -> list[np.ndarray]:
    values = numbers.values.to_numpy(zero_copy_only=False).clip(-1e300, 1e300)
    a, b = values[pairs.a], values[pairs.b]
    gap = np.abs(a - b)
    return [gap == 0, np.log1p(gap), gap / np.maximum(np.abs(a) + np.abs(b), 1e-300)]


def _compare_dates(field: Field, pairs: Pairs) -> list[np.ndarray]:
    dates = field.values
    # Dirty data holds dates such as 1861-91-09, so days are estimated from the parts without checking a calendar.
    parts = pc.extract_regex(dates, r"^(?P<year>-?\d{4})(?:-(?P<month>\d\d?))?(?:-(?P<day>\d\d?))?$").flatten()
    year, month, day = (
        pc.replace_substring_regex(part, "^$", "1").cast(pa.float64()).to_numpy(zero_copy_only=False) for part in parts
    )
    days = year * 365.25 + month * 30.4375 + day
    gap = np.abs(days[pairs.a] - days[pairs.b])
    spelling = _string_scores((date or "" for date in dates.to_pylist()), pairs, OSA.normalized_similarity)
    return [*spelling, year[pairs.a] == year[pairs.b], np.log1p(np.nan_to_num(gap, nan=365.25 * 100))]


def _compare_vectors(matrix: np.ndarray, pairs: Pairs) -> list[np.ndarray]:
    dot = row_products(matrix, pairs)[:, 0]
    squares = (matrix**2).sum(axis=1)
    a, b = squares[pairs.a], squares[pairs.b]
    return [dot / np.maximum(np.sqrt(a * b), 1e-30), np.log1p(np.sqrt(np.maximum(a + b - 2 * dot, 0)))]


class _Direct(NamedTuple):
    """Comparisons that use the values themselves, in addition to the comparisons of their tokens."""

    names: tuple[str, ...]
    compare: Callable[[Field, Pairs], list[np.ndarray]]


_DIRECT: dict[FieldType, _Direct] = {
    "name": _Direct(("jaroWinkler", "editSimilarity"), _compare_names),
    "number": _Direct(("equal", "gap", "relativeGap"), _compare_numbers),
    "date": _Direct(("editSimilarity", "sameYear", "gap"), _compare_dates),
}
