"""How two records compare on their fields, for many pairs at once."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import OSA, JaroWinkler
from rapidfuzz.process import cpdist

from groupcheck.compute.hashing import numbered, offsets_of
from groupcheck.config import FieldType
from groupcheck.features.field import Field
from groupcheck.features.pairs import Pairs
from groupcheck.features.products import matrix_of, row_products
from groupcheck.features.tokens import view_names

# Edit distances are quadratic in length.
EDIT_DISTANCE_CHARACTERS = 100
_EARTH_RADIUS = 63_710  # in units of 100 m, by which two fixes of one place may well differ
_MOST_VIEWS = 3
_PAIRS_AT_ONCE = 2**12  # so that they stay in the processor's cache
DISTANCES = ("conflict", "gap", "relativeGap", "distance")  # the measures that fall as two values grow alike
_BAG_MEASURES = ("cosine", "shared", "conflict")


@lru_cache(maxsize=1024)
def feature_names(name: str, kind: FieldType, encoded: bool) -> tuple[str, ...]:
    by_view = [f"{view}.{measure}" for view in view_names(kind) for measure in _BAG_MEASURES]
    direct = _DIRECT[kind].names if kind in _DIRECT else ()
    by_vector = ("cosine", "distance") if encoded or kind == "vector" else ()
    return tuple(f"{name}.{feature}" for feature in ("known", *by_view, *direct, *by_vector))


def compare(
    fields: list[Field], pairs: Pairs, into: np.ndarray | None = None, ends: list[Pairs] | None = None
) -> np.ndarray:
    """Return a matrix with a row for each of the fields' `feature_names`, and a column for each pair.

    All of a field's features are 0 for a pair in which either value is empty. The matrix is a view of the leading
    columns of `into`, which has a row for each pair. `ends` take the place of `pairs` in each field; see
    features.respellings.
    """
    widths = [len(feature_names("", field.kind, field.vectors is not None)) for field in fields]
    matrix = np.empty((len(pairs.a), sum(widths)), np.float32) if into is None else into[:, : sum(widths)]
    of_values = list(map(_value_pairs, fields, ends or [pairs] * len(fields)))
    by_field, start = _compare_bags(fields, [values for values, _ in of_values]), 0
    for field, width, (values, places), by_view in zip(fields, widths, of_values, by_field, strict=True):
        direct = _DIRECT[field.kind].compare(field, values) if field.kind in _DIRECT else []
        found = np.zeros((len(values.a) + 1, width), np.float32)  # the last row is for the pairs that lack a value
        found[:-1, 0], found[:-1, 1 : 1 + len(by_view)] = 1, by_view.T
        for column, feature in enumerate(direct, 1 + len(by_view)):
            found[:-1, column] = feature
        found[np.isnan(found)] = 0
        matrix[:, start : (start := start + width)] = found.take(places, axis=0)
        if field.vectors is not None:
            matrix[:, start - 2 : start] = np.where(places < len(values.a), _compare_vectors(field.vectors, pairs), 0).T
    return matrix.T


def _value_pairs(field: Field, pairs: Pairs) -> tuple[Pairs, np.ndarray]:
    """The distinct pairs of values, and each pair's place among them. One that lacks a value is placed past the end."""
    codes = np.where(field.present, field.codes, -1)
    a, b = codes[pairs.a], codes[pairs.b]
    keys = np.minimum(a, b) << 32 | np.maximum(a, b)
    both, places = keys >= 0, np.empty(len(keys), np.int64)
    keys, codes = numbered(keys[both])
    places[:], places[both] = len(keys), codes
    return Pairs(keys >> 32, keys & 2**32 - 1), places


def _compare_bags(fields: list[Field], of_values: list[Pairs]) -> list[np.ndarray]:
    """For each field, return three rows for each view, with a column for each pair: cosine, shared and conflict.

    Shared is the total rarity of the tokens that both values hold. Conflict is the total rarity of a value's unshared
    tokens, for whichever value has less. It tells a contradiction (Kenji against Koichi) from missing information (K.
    against Koichi). The values of all fields are rows of one matrix, so that a small group pays for one product.
    """
    starts = offsets_of(np.array([len(field.values.cells) for field in fields], np.int64))
    entries = [
        (view.rows + start, view.columns, view.rarity, np.full(len(view.rows), number))
        for field, start in zip(fields, starts, strict=False)
        for number, view in enumerate(field.views)
    ]
    if not entries:
        return [np.empty((0, len(a))) for a, _ in of_values]
    rows, columns, rarity, numbers = map(np.concatenate, zip(*entries, strict=True))
    holds = matrix_of(np.ones(len(rows), bool), rows, columns, (starts[-1], columns.max(initial=0) + 1))
    # Summed over a set of tokens, these give each view's rarity and then its squared rarity.
    weights = np.zeros((holds.shape[1], 2 * _MOST_VIEWS))
    weights[columns, numbers], weights[columns, numbers + _MOST_VIEWS] = rarity, rarity**2
    totals = holds @ weights
    counts = [len(values.a) if field.views else 0 for field, values in zip(fields, of_values, strict=True)]
    a, b = (
        np.concatenate([values[end][:count] for values, count in zip(of_values, counts, strict=True)])
        + starts[:-1].repeat(counts)
        for end in (0, 1)
    )
    measures = np.empty((len(a), _MOST_VIEWS, len(_BAG_MEASURES)), np.float32)
    products = row_products(holds, Pairs(a, b), weights)
    for first in range(0, len(a), _PAIRS_AT_ONCE):
        some = slice(first, first + _PAIRS_AT_ONCE)
        _measure(totals.take(a[some], axis=0), totals.take(b[some], axis=0), products[some], measures[some])
    by_pair, end = measures.reshape(len(a), _MOST_VIEWS * len(_BAG_MEASURES)), 0
    return [
        by_pair[end : (end := end + count), : len(field.views) * len(_BAG_MEASURES)].T
        if field.views
        else np.empty((0, len(values.a)))
        for field, values, count in zip(fields, of_values, counts, strict=True)
    ]


def _measure(of_a: np.ndarray, of_b: np.ndarray, of_both: np.ndarray, into: np.ndarray) -> None:
    """The first three have a row for each pair, with each view's total rarity and then its total squared rarity."""
    mass, squares = np.s_[:, :_MOST_VIEWS], np.s_[:, _MOST_VIEWS:]
    conflict = np.minimum(of_a[mass], of_b[mass]) - of_both[mass]
    conflict[conflict < 1e-9] = 0  # the two sums are rounded differently, depending on the size of the batch
    into[..., 0] = of_both[squares] / np.maximum(np.sqrt(of_a[squares] * of_b[squares]), 1e-12)
    into[..., 1], into[..., 2] = np.log1p(of_both[mass]), np.log1p(conflict)


def _string_scores(texts: Iterable[str], pairs: Pairs, *scorers: Callable) -> list[np.ndarray]:
    strings = np.array([text[:EDIT_DISTANCE_CHARACTERS] for text in texts], object)
    return [cpdist(strings[pairs.a], strings[pairs.b], scorer=scorer, dtype=np.float32) for scorer in scorers]


def _compare_names(names: Field, pairs: Pairs) -> list[np.ndarray]:
    return _string_scores(names.cleaned, pairs, JaroWinkler.similarity, OSA.normalized_similarity)


def _compare_numbers(numbers: Field, pairs: Pairs) -> list[np.ndarray]:
    values = numbers.values.cells.to_numpy(zero_copy_only=False).clip(-1e300, 1e300)
    a, b = values[pairs.a], values[pairs.b]
    gap = np.abs(a - b)
    return [gap == 0, np.log1p(gap), gap / np.maximum(np.abs(a) + np.abs(b), 1e-300)]


def _compare_dates(field: Field, pairs: Pairs) -> list[np.ndarray]:
    dates = field.values.cells
    # Dirty data holds dates such as 1861-91-09, so days are estimated from the parts without checking a calendar.
    parts = pc.extract_regex(dates, r"^(?P<year>-?\d{4})(?:-(?P<month>\d\d?))?(?:-(?P<day>\d\d?))?$").flatten()
    year, month, day = (
        pc.if_else(pc.equal(part, ""), "1", part).cast(pa.float64()).to_numpy(zero_copy_only=False) for part in parts
    )
    days = year * 365.25 + month * 30.4375 + day
    gap = np.abs(days[pairs.a] - days[pairs.b])
    spelling = _string_scores((date or "" for date in dates.to_pylist()), pairs, OSA.normalized_similarity)
    return [*spelling, year[pairs.a] == year[pairs.b], np.log1p(np.nan_to_num(gap, nan=365.25 * 100))]


def _compare_spellings(field: Field, pairs: Pairs) -> list[np.ndarray]:
    return _string_scores(field.cleaned, pairs, OSA.normalized_similarity)


def _compare_points(field: Field, pairs: Pairs) -> list[np.ndarray]:
    """The gap is along the great circle."""
    points = np.array(" ".join(point or "0 0" for point in field.cleaned).split(), np.int64).reshape(-1, 2)
    latitude, longitude = np.radians(points.T / 1e6)
    north, east = (np.sin((angle[pairs.a] - angle[pairs.b]) / 2) ** 2 for angle in (latitude, longitude))
    width = np.cos(latitude)
    angle = 2 * np.arcsin(np.sqrt((north + width[pairs.a] * width[pairs.b] * east).clip(0, 1)))
    return [angle == 0, np.log1p(angle * _EARTH_RADIUS)]


def _compare_vectors(matrix: np.ndarray, pairs: Pairs) -> list[np.ndarray]:
    dot = row_products(matrix, pairs)[:, 0]
    squares = (matrix**2).sum(axis=1)
    a, b = squares[pairs.a], squares[pairs.b]
    return [dot / np.maximum(np.sqrt(a * b), 1e-30), np.log1p(np.sqrt(np.maximum(a + b - 2 * dot, 0)))]


class _Direct(NamedTuple):
    """Comparisons that use the values themselves, in addition to the comparisons of their tokens."""

    names: tuple[str, ...]
    compare: Callable[[Field, Pairs], list[np.ndarray]]  # pairs of its values


_DIRECT: dict[FieldType, _Direct] = {
    "name": _Direct(("jaroWinkler", "editSimilarity"), _compare_names),
    "number": _Direct(("equal", "gap", "relativeGap"), _compare_numbers),
    "date": _Direct(("editSimilarity", "sameYear", "gap"), _compare_dates),
    "phone": _Direct(("editSimilarity",), _compare_spellings),
    "email": _Direct(("jaroWinkler", "editSimilarity"), _compare_names),
    "code": _Direct(("jaroWinkler", "editSimilarity"), _compare_names),
    "coordinates": _Direct(("equal", "gap"), _compare_points),
}
