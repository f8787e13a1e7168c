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

_KINDS = ("name", "text", "category")
_EMPTY = hash_each(pa.array([""], pa.large_string()))[0]


def by_field(fields: list[Field], pairs: Pairs) -> list[Pairs]:
    """For each field, the records whose values are to be compared. Where two count as equal, one stands for both."""
    places = [place for place, field in enumerate(fields) if field.kind in _KINDS]
    texts = pa.array(list(chain.from_iterable(fields[place].cleaned for place in places)), pa.large_string())
    spelled, squeezed = hash_each(texts), hash_each(pc.replace_substring(texts, " ", ""))
    squeezed[spelled == _EMPTY] = 0
    starts = offsets_of(np.array([len(fields[place].cleaned) for place in places], np.int64))
    values = [fields[place].codes + start for place, start in zip(places, starts, strict=False)]
    a, b = ([squeezed[codes][end] for codes in values] for end in pairs)
    are_swapped = np.zeros((len(places), len(pairs.a)), bool)
    for one, other in combinations(range(len(places)), 2):
        at = np.flatnonzero((a[one] == b[other]) & (a[other] == b[one]))
        at = at[(a[one][at] != 0) & (a[other][at] != 0)]
        are_swapped[one, at] = are_swapped[other, at] = True
    found = [pairs] * len(fields)
    for place, codes, one, other, is_swapped in zip(places, values, a, b, are_swapped, strict=True):
        at = np.flatnonzero((one == other) | is_swapped)
        at = at[codes[pairs.a[at]] != codes[pairs.b[at]]]
        if len(at) and fields[place].kind == "text":  # "1.5 l" is not "15 l"
            gaps = (pc.count_substring_regex(texts.take(codes[end[at]]), r"\d \d").to_numpy() for end in pairs)
            at = at[np.equal(*gaps) | is_swapped[at]]
        if len(at):
            # By the values, so that the order of a pair cannot matter.
            chosen = np.where(spelled[codes[pairs.a[at]]] > spelled[codes[pairs.b[at]]], pairs.a[at], pairs.b[at])
            found[place] = Pairs(pairs.a.copy(), pairs.b.copy())
            found[place].a[at] = found[place].b[at] = chosen
    return found
