"""Placeholders: values such as N/A that stand in for a missing one. Two records that share one are not alike.

The list is fixed, not learned from the data, so that the Scorer, which sees one group, treats the same values as empty
as a job that sees all groups. Models are trained with the list, so changing it needs a new feature version.
"""

from collections.abc import Callable, Collection
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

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
    if kind in ("number", "vector"):
        return values
    is_list = kind in ("names", "set")
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    texts = (values.flatten() if is_list else values).cast(pa.string())
    doubtful = pc.is_in(pc.utf8_lower(texts), _in_lower_case())
    has_gaps = is_list and (texts.null_count or pc.min(values.value_lengths()).as_py() == 0)
    if not (doubtful.true_count or has_gaps):  # for the Scorer's few values, each further call would count
        return values
    is_placeholder = placeholder_test(kind, real_values)
    kept = rewritten(texts, doubtful, lambda text: None if is_placeholder(text) else text)
    return (refilled(values, kept) if is_list else kept).cast(values.type)


@cache
def _in_lower_case() -> pa.Array:
    return pa.array(ANY_CASE | DATES)
