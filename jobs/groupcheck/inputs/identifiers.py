"""Ids, which name records, and keys such as labels and clusters, which say what records go together."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from groupcheck.config import DATASET_MARK, Markers
from groupcheck.errors import InputError
from groupcheck.inputs import placeholders
from groupcheck.inputs.cells import text_of
from groupcheck.inputs.values import MISSING
from groupcheck.inputs.whole_numbers import LARGEST_EXACT_FLOAT, as_whole_number, has_lost_digits

# -1 is what scikit-learn and HDBSCAN give a record in no cluster, and the usual code for no label.
_USUAL_MARKERS = frozenset([*MISSING, *placeholders.ANY_CASE, "-1", "unassigned", "unlabeled", "unlabelled"])


def markers_for_none(declared: Markers) -> frozenset[str]:
    if declared is None:
        return _USUAL_MARKERS
    return frozenset(as_whole_number(str(own).strip()).lower() for own in declared)


def id_text(value: Any, key: str) -> str | None:
    """Refuses a number that a float has rounded, since several ids may have become that one."""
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
    """Empty where there is none. It may still be a marker for none."""
    return as_whole_number((id_text(value, key) or "").strip())


def whole_id(own: str) -> str:
    dataset, mark, rest = own.rpartition(DATASET_MARK)
    return dataset + mark + as_whole_number(rest)


def matched_ids(named: Iterable[str | None], ids: Collection[str]) -> list[str | None]:
    """Each as it is, where a record has that id. Otherwise 2.0 finds the one record called 2, and the reverse."""
    named = list(named)
    if all(own is None or own in ids for own in named):
        return named
    counts = Counter(map(whole_id, ids))
    by_number = {whole_id(own): own for own in ids if counts[whole_id(own)] == 1}
    return [own if own is None or own in ids else by_number.get(whole_id(own), own) for own in named]


def thousands_shape(text: str) -> str | None:
    """1.000 is read as 1. Beside 1.001 it may mean 1000, which would weld two clusters."""
    found = re.fullmatch(r"[1-9]\d{0,2}\.(\d{3})", text)
    return found and ("round" if found[1] == "000" else "other")
