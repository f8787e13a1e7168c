"""Reading ids and keys. An id names one record. A key, such as a label or a cluster, says which records go together."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from groupcheck.config import DATASET_MARK, Markers
from groupcheck.errors import InputError
from groupcheck.tables import placeholders
from groupcheck.tables.cells import text_of
from groupcheck.tables.values import MISSING
from groupcheck.tables.whole_numbers import LARGEST_EXACT_FLOAT, as_whole_number, has_lost_digits

# -1 is what scikit-learn and HDBSCAN give a record in no cluster, and the usual code for no label.
_USUAL_MARKERS = frozenset([*MISSING, *placeholders.ANY_CASE, "-1", "unassigned", "unlabeled", "unlabelled"])


def markers_for_none(declared: Markers) -> frozenset[str]:
    """Return the lower-case values that mean "no label" or "no group": the declared ones, or else the defaults."""
    if declared is None:
        return _USUAL_MARKERS
    return frozenset(as_whole_number(str(marker).strip()).lower() for marker in declared)


def id_text(value: Any, key: str) -> str | None:
    """Return an id as text. Raise if a float has rounded it, since different ids may then have become equal."""
    text = text_of(value)
    if isinstance(value, float | np.floating):
        is_rounded = abs(float(value)) >= (2**24 if isinstance(value, np.float32) else LARGEST_EXACT_FLOAT)
    else:
        is_rounded = text is not None and ("e" in text or "E" in text) and has_lost_digits(text)
    if is_rounded:
        raise InputError(
            f"{key}: {value} has lost its last digits, as a float or in a spreadsheet, so different ids may now be "
            "equal. Export the column again, as text or as integers."
        )
    return text


def key_text(value: Any, key: str) -> str:
    """Return a key as trimmed text, with 7.0 as 7, or "" if it is missing. Markers such as NA are not removed."""
    return as_whole_number((id_text(value, key) or "").strip())


def whole_id(text: str) -> str:
    """Rewrite an id such as 2.0 as 2, keeping any dataset prefix."""
    dataset, mark, rest = text.rpartition(DATASET_MARK)
    return dataset + mark + as_whole_number(rest)


def matched_ids(named: Iterable[str | None], ids: Collection[str]) -> list[str | None]:
    """Return the record id that each of `named` refers to.

    An exact match wins. Otherwise 2.0 matches 2, and the reverse, if only one record has that number. An id with no
    match is returned unchanged.
    """
    named = list(named)
    if all(each is None or each in ids for each in named):
        return named
    counts = Counter(map(whole_id, ids))
    by_number = {whole_id(each): each for each in ids if counts[whole_id(each)] == 1}
    return [each if each is None or each in ids else by_number.get(whole_id(each), each) for each in named]


def thousands_shape(text: str) -> str | None:
    """Classify a key whose point may be a thousands mark: "round" for 1.000, "other" for 1.001, or else None.

    The key 1.000 is read as 1, but in a column that also has 1.001 it may mean 1000, and reading it as 1 would merge
    two clusters.
    """
    found = re.fullmatch(r"[1-9]\d{0,2}\.(\d{3})", text)
    return found and ("round" if found[1] == "000" else "other")
