"""How two records compare on one field, for many pairs at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import OSA, JaroWinkler
from rapidfuzz.process import cpdist

from groupcheck.config import FieldType
from groupcheck.features.field import Field, View
from groupcheck.features.pairs import Pairs, row_products
from groupcheck.features.tokens import plain_name, view_names

# Edit distances are quadratic in length.
EDIT_DISTANCE_CHARACTERS = 100
_BAG_MEASURES = ("cosine", "shared", "conflict")


def feature_names(name: str, kind: FieldType, encoded: bool) -> list[str]:
    by_view = [f"{view}.{measure}" for view in view_names(kind) for measure in _BAG_MEASURES]
    direct = _DIRECT[kind].names if kind in _DIRECT else ()
    by_vector = ("cosine", "distance") if encoded or kind == "vector" else ()
    return [f"{name}.{feature}" for feature in ("known", *by_view, *direct, *by_vector)]


def compare(field: Field, pairs: Pairs) -> list[np.ndarray]:
    """The features of `feature_names`. All are 0 for a pair in which either value is empty."""
    known = field.present[pairs.a] & field.present[pairs.b]
    features = [known]
    for view in field.views:
        features += _compare_bags(view, pairs)
    if field.kind in _DIRECT:
        features += _DIRECT[field.kind].compare(field.values, pairs)
    if field.vectors is not None:
        features += _compare_vectors(field.vectors, pairs)
    return [np.where(known, np.nan_to_num(feature), 0).astype(np.float32) for feature in features]


def _compare_bags(view: View, pairs: Pairs) -> list[np.ndarray]:
    """Cosine; the rarity that both share; and the rarity that even the poorer record does not share.

    The last tells a contradiction (Kenji against Koichi) from mere silence (K. against Koichi).
    """
    dot, shared = row_products(view.matrix, pairs, powers=(1, 0.5))
    rows, size = view.bag.rows, view.matrix.shape[0]
    norm, mass = np.sqrt(np.bincount(rows, view.rarity**2, size)), np.bincount(rows, view.rarity, size)
    conflict = np.maximum(np.minimum(mass[pairs.a], mass[pairs.b]) - shared, 0)
    return [dot / np.maximum(norm[pairs.a] * norm[pairs.b], 1e-12), np.log1p(shared), np.log1p(conflict)]


def _string_scores(text: pa.Array, pairs: Pairs, *scorers: Callable) -> list[np.ndarray]:
    strings = pc.utf8_slice_codeunits(text, 0, EDIT_DISTANCE_CHARACTERS).fill_null("").to_numpy(zero_copy_only=False)
    return [cpdist(strings[pairs.a], strings[pairs.b], scorer=scorer, dtype=np.float32) for scorer in scorers]


def _compare_names(names: pa.Array, pairs: Pairs) -> list[np.ndarray]:
    return _string_scores(plain_name(names), pairs, JaroWinkler.similarity, OSA.normalized_similarity)


def _compare_numbers(numbers: pa.Array, pairs: Pairs) -> list[np.ndarray]:
    values = np.clip(numbers.fill_null(0).to_numpy(), -1e300, 1e300)
    a, b = values[pairs.a], values[pairs.b]
    gap = np.abs(a - b)
    return [gap == 0, np.log1p(gap), gap / np.maximum(np.abs(a) + np.abs(b), 1e-300)]


def _compare_dates(dates: pa.Array, pairs: Pairs) -> list[np.ndarray]:
    # Dirty data holds dates such as 1861-91-09, so the parts are weighed without asking a calendar.
    parts = pc.extract_regex(dates, r"^(?P<year>-?\d{4})(?:-(?P<month>\d\d?))?(?:-(?P<day>\d\d?))?$").flatten()
    year, month, day = (
        pc.replace_substring_regex(part, "^$", "1").cast(pa.float64()).to_numpy(zero_copy_only=False) for part in parts
    )
    days = year * 365.25 + month * 30.4375 + day
    gap = np.abs(days[pairs.a] - days[pairs.b])
    spelling = _string_scores(dates, pairs, OSA.normalized_similarity)
    return [*spelling, year[pairs.a] == year[pairs.b], np.log1p(np.nan_to_num(gap, nan=365.25 * 100))]


def _compare_vectors(matrix: np.ndarray, pairs: Pairs) -> list[np.ndarray]:
    (dot,) = row_products(matrix, pairs)
    squares = (matrix**2).sum(axis=1)
    a, b = squares[pairs.a], squares[pairs.b]
    return [dot / np.maximum(np.sqrt(a * b), 1e-30), np.log1p(np.sqrt(np.maximum(a + b - 2 * dot, 0)))]


class _Direct(NamedTuple):
    """Comparisons of the values themselves, beside those of their tokens."""

    names: tuple[str, ...]
    compare: Callable[[pa.Array, Pairs], list[np.ndarray]]


_DIRECT: dict[FieldType, _Direct] = {
    "name": _Direct(("jaroWinkler", "editSimilarity"), _compare_names),
    "number": _Direct(("equal", "gap", "relativeGap"), _compare_numbers),
    "date": _Direct(("editSimilarity", "sameYear", "gap"), _compare_dates),
}
