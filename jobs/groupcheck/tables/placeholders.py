"""Placeholders: values such as N/A that stand in for a missing one. Two records that share one are not alike.

The list is fixed, not learned from the data, so that the Scorer, which sees one group, treats the same values as empty
as a job that sees all groups. Models are trained with the list, so changing it needs a new feature version.
"""

from collections.abc import Callable, Collection, Sequence
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.hashing import whole
from groupcheck.config import FieldType
from groupcheck.tables.arrow_text import refilled, rewritten

WORDS = frozenset(
    [
        *("n/a", "#n/a", "<na>", "\\n", "(null)", "<null>", "(blank)", "#value!", "#ref!", "[]"),
        *("unknown", "undefined", "unspecified", "not available", "not applicable", "not known", "not specified"),
        *("-", "--", "---", "?", "??", "???", "."),
    ]
)
# Na, Nan, Null and N.A. are names too. In a name, only the spellings that programs write are placeholders.
SPELLINGS_IN_NAMES = frozenset(["NA", "n.a.", "NULL", "null", "None", "none", "NONE", "NaN", "nan", "NaT", "missing"])
ANY_CASE = WORDS | {spelling.lower() for spelling in SPELLINGS_IN_NAMES}
# The zero, earliest and latest dates of databases, spreadsheets and Unix.
DATES = frozenset(
    ["0000-00-00", "0001-01-01", "1753-01-01", "1899-12-30", "1899-12-31", "1900-01-00", "1900-01-01", "1970-01-01"]
) | {"9999-01-01", "9999-12-31", "9999-99-99"}
LONGEST = max(map(len, ANY_CASE))
_LISTS = ("names", "set")


def placeholder_test(kind: FieldType, real_values: Collection[str] = ()) -> Callable[[str], bool]:
    """Return a function that says whether a value or list item is a placeholder.

    `real_values` are the field's notPlaceholders.
    """
    real = {value.lower() for value in real_values}
    words = (WORDS if kind in ("name", "names") else ANY_CASE | DATES if kind == "date" else ANY_CASE) - real
    spellings = {spelling for spelling in SPELLINGS_IN_NAMES if spelling.lower() not in real}
    return lambda text: len(text) <= LONGEST and (text.lower() in words or text in spellings)


def without_placeholders(values: pa.Array, kind: FieldType, real_values: Collection[str] = ()) -> pa.Array:
    """Replace placeholders with null. A list loses its placeholder items, and becomes null if none are left."""
    return each_without_placeholders([whole(values)], [kind], [real_values])[0]


def each_without_placeholders(
    columns: Sequence[pa.Array], kinds: Sequence[FieldType], real_values: Sequence[Collection[str]]
) -> list[pa.Array]:
    """As `without_placeholders`. The columns are searched together, since each call counts in the Scorer."""
    texts = {
        place: values.flatten() if kind in _LISTS else values
        for place, (values, kind) in enumerate(zip(columns, kinds, strict=True))
        if kind not in ("number", "vector")
    }
    texts = {place: items if items.type == pa.string() else items.cast(pa.string()) for place, items in texts.items()}
    lower = pc.utf8_lower(pa.chunked_array(texts.values(), pa.string()))
    all_doubtful, found, end = whole(pc.is_in(lower, options=_in_lower_case())), list(columns), 0
    for place, items in texts.items():
        values, is_list = columns[place], kinds[place] in _LISTS
        doubtful = all_doubtful[end : (end := end + len(items))]
        if doubtful.true_count or (is_list and (items.null_count or _has_empty_list(values))):
            kept = rewritten(items, doubtful, partial(_unless, placeholder_test(kinds[place], real_values[place])))
            found[place] = (refilled(values, kept) if is_list else kept).cast(values.type)
    return found


def _unless(is_placeholder: Callable[[str], bool], text: str) -> str | None:
    return None if is_placeholder(text) else text


def _has_empty_list(lists: pa.Array) -> bool:
    offsets = lists.offsets.to_numpy()
    is_empty = offsets[1:] == offsets[:-1]
    return bool(is_empty.any() and (is_empty & np.asarray(lists.is_valid())).any())


@cache
def _in_lower_case() -> pc.SetLookupOptions:
    return pc.SetLookupOptions(pa.array(ANY_CASE | DATES))
