"""The Scorer's way into the parser: from a column of Python objects to a typed Arrow array, in one call.

It chains `cells`, `spelling` and `values`, so the objects are read just as a run reads a column of a file.
"""

import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from groupcheck.config import FieldConfig
from groupcheck.errors import InputError
from groupcheck.store.formats import FEATURE_VERSION
from groupcheck.tables import spelling, values
from groupcheck.tables.cells import raw_cell


def read_cells(
    cells: Sequence[Any],
    field: FieldConfig,
    key: str,
    trained: FieldConfig | None = None,
    version: int = FEATURE_VERSION,
) -> pa.Array:
    """Parse Python objects as the values of one field.

    `key` names the field in messages, `trained` is how the field was read in training, and `version` is the model's
    feature version.
    """
    try:
        raw = [raw_cell(cell, field) for cell in cells]
    except ValueError as error:
        raise InputError(f"{key}: {error}") from None
    if spelling.is_open(field):
        written = {text.strip() for text in raw if isinstance(text, str)}

        def occurs(pattern: str) -> bool:
            return any(map(re.compile(pattern).match, written))

        field = spelling.settled(field, occurs, trained)
        spelling.refuse_guess(field, occurs, key, trained)
    return values.parse_cells(raw, field, key, version)
