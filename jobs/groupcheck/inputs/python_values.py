"""Python's values, through the same steps as a column of a file takes in the Spark jobs."""

import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from groupcheck.config import FieldConfig
from groupcheck.errors import InputError
from groupcheck.inputs import spelling, values
from groupcheck.inputs.cells import cell_of as cell_of
from groupcheck.inputs.cells import raw_cell
from groupcheck.inputs.cells import text_of as text_of
from groupcheck.store.formats import FEATURE_VERSION


def read_cells(
    cells: Sequence[Any],
    field: FieldConfig,
    key: str,
    trained: FieldConfig | None = None,
    version: int = FEATURE_VERSION,
) -> pa.Array:
    """`trained` is how the field was read in training, and `version` is that of the model's features."""
    try:
        raw = [raw_cell(cell, field) for cell in cells]
    except ValueError as error:
        raise InputError(f"{key}: {error}") from None
    if spelling.is_open(field):
        written = {text.strip() for text in raw if isinstance(text, str)}
        field = spelling.settled(field, lambda pattern: any(map(re.compile(pattern).match, written)), trained)
    return values.parse_cells(raw, field, key, version)
