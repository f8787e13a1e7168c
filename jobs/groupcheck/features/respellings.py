"""Finds the values that differ only in their spaces, or lie in each other's field. They are compared as equal.

Matchers miss such pairs, so the groups hardly show that the difference is harmless, and no model could learn it there.
"""

from itertools import chain, combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.hashing import hash_each, offsets_of
from groupcheck.features.field import Field
from groupcheck.features.pairs import Pairs
from groupcheck.features.state import UNLISTED_COUNT

# For each type, the gaps that count: "1.5 l" is not "15 l". A name may be a code, such as "AB5 4TJ".
_GAPS_IN_NUMBERS = {"text": r"(\d) (\d)"} | dict.fromkeys(("name", "category"), r"\b(\d+) (\d)")
_EMPTY = hash_each(pa.array([""], pa.large_string()))[0]
_TIMES_AS_RARE = 8


def by_field(fields: list[Field], pairs: Pairs) -> list[Pairs]:
    """For each field, the records whose values are to be compared. Where two count as equal, one stands for both."""
    places = [place for place, field in enumerate(fields) if field.kind in _GAPS_IN_NUMBERS]
    texts = pa.array(list(chain.from_iterable(fields[place].cleaned for place in places)), pa.large_string())
    spelled, squeezed = hash_each(texts), _without_spaces(texts)
    squeezed[spelled == _EMPTY] = 0
    starts = offsets_of(np.array([len(fields[place].cleaned) for place in places], np.int64))
    values = [fields[place].codes + start for place, start in zip(places, starts, strict=False)]
    a, b = ([squeezed[codes][end] for codes in values] for end in pairs)
    are_swapped = np.zeros((len(places), len(pairs.a)), bool)
    for one, other in combinations((at for at, place in enumerate(places) if fields[place].kind != "category"), 2):
        at = np.flatnonzero((a[one] == b[other]) & (a[other] == b[one]))
        if len(at := at[(a[one][at] != 0) & (a[other][at] != 0) & (a[one][at] != a[other][at])]):
            at = at[_is_a_slip(fields[places[one]], fields[places[other]], Pairs(pairs.a[at], pairs.b[at]))]
            are_swapped[one, at] = are_swapped[other, at] = True
    found = [pairs] * len(fields)
    for place, codes, one, other, is_swapped in zip(places, values, a, b, are_swapped, strict=True):
        at = np.flatnonzero((one == other) & (one != 0) | is_swapped)
        if len(at := at[codes[pairs.a[at]] != codes[pairs.b[at]]]):
            gaps = _GAPS_IN_NUMBERS[fields[place].kind]
            kept = (_without_spaces(texts.take(codes[end[at]]), gaps) for end in pairs)
            at = at[np.equal(*kept) | is_swapped[at]]
            # By the values, so that the order of a pair cannot matter.
            chosen = np.where(spelled[codes[pairs.a[at]]] > spelled[codes[pairs.b[at]]], pairs.a[at], pairs.b[at])
            found[place] = Pairs(pairs.a.copy(), pairs.b.copy())
            found[place].a[at] = found[place].b[at] = chosen
    return found


def _without_spaces(texts: pa.Array, kept_gaps: str | None = None) -> np.ndarray:
    for _ in range(2) if kept_gaps else ():  # matches do not overlap
        texts = pc.replace_substring_regex(texts, kept_gaps, r"\1.\2")
    return hash_each(pc.replace_substring(texts, " ", ""))


def _is_a_slip(one: Field, other: Field, pairs: Pairs) -> np.ndarray:
    """Whether one of the two orders is unusual. If both are common, as with "from" and "to", they differ."""
    counts = np.array([_rarest_count(field)[np.stack(pairs)] for field in (one, other)])
    fewer, more = np.sort(counts.prod(axis=0), axis=0)
    return (counts.min(axis=(0, 1)) <= UNLISTED_COUNT) | (more >= _TIMES_AS_RARE * fewer)


def _rarest_count(field: Field) -> np.ndarray:
    """For each record, how many held its rarest token in this field."""
    counts = np.full(len(field.values.cells), np.inf)
    np.minimum.at(counts, field.views[0].rows, field.views[0].counts.astype(float))
    return counts[field.codes]
