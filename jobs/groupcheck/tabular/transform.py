"""A fitted transform, which turns table columns into a network's numbers and back. A fit and the Scorer share it.

A column is first encoded compactly, with a category as one code counted from 1. Codes are expanded to one-hot form only
a batch at a time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.hashing import hash_strings
from groupcheck.config import FieldConfig
from groupcheck.config.sections import Section
from groupcheck.errors import InputError
from groupcheck.tabular.config import TabularConfig
from groupcheck.tabular.transform_spec import find_column

# The index columns that pandas adds to a table when it saves it.
_INDEX_COLUMNS = ("", "__index_level_0__")
# The version of inputs.values that parses a table. Version 1 leaves "7.0" as it is, which is enough because Column
# itself matches "7.0" with "7".
TABLE_PARSING = 1


class Column(Section):
    """One column's fitted transform, as the model file stores it."""

    name: str
    length: int | None = None  # set if each value is a list of numbers
    categories: list[str] | None = None
    edges: list[float] | None = None  # the edges of its bins, including the outer two
    buckets: int | None = None
    dummycode: bool = False
    impute: str | float | None = None
    omit: bool = False

    @property
    def codes(self) -> int:
        """Return the number of categories, bins or hash buckets, or 0 for a column of plain numbers."""
        return len(self.categories or ()) or len(self.edges or [0]) - 1 or self.buckets or 0

    @property
    def width(self) -> int:
        return self.codes if self.dummycode else self.length or 1

    def field(self, decimal: Literal[".", ","] | None) -> FieldConfig:
        """Return the FieldConfig that parses this column's text."""
        if self.length:
            return FieldConfig(type="vector")
        is_text = self.categories is not None or self.buckets
        return FieldConfig(type="category") if is_text else FieldConfig(type="number", decimal=decimal)

    def encode(self, values: pa.Array) -> np.ndarray:
        """Encode values that were parsed with `field`, one row each. A missing value is NaN unless it is imputed."""
        if self.length:
            return self._vectors(values)
        encoded = self._encode(values)
        if self.impute is not None:
            encoded = np.where(np.isnan(encoded), self._encode(pa.array([self.impute])), encoded)
        return encoded[:, None]

    def expand(self, encoded: np.ndarray) -> np.ndarray:
        """Turn encoded values into the network's numbers. A missing code becomes 0, or all zeros if one-hot."""
        if self.dummycode:
            return encoded == np.arange(1, self.codes + 1, dtype=encoded.dtype)
        return np.nan_to_num(encoded) if self.codes else encoded

    def decode(self, output: np.ndarray) -> pa.Array:
        """Turn a network's output back into values: a category becomes its text, and a bin its midpoint."""
        if not self.codes:
            flat = pa.array(output.ravel())
            return pa.FixedSizeListArray.from_arrays(flat, self.length) if self.length else flat
        at = output.argmax(axis=1) if self.dummycode else output[:, 0].round().clip(1, self.codes).astype(np.int64) - 1
        if self.edges:
            return pa.array((np.take(self.edges, at) + np.take(self.edges, at + 1)) / 2)
        return self._known[0].take(at)

    def _encode(self, values: pa.Array) -> np.ndarray:
        if self.categories is not None:
            exact, loose = self._known
            at = pc.index_in(values, exact)
            if at.null_count > values.null_count:
                at = pc.coalesce(at, pc.index_in(_loosely(values), loose))
            return _floats(at) + 1
        if self.buckets:
            codes = hash_strings(_loosely(values)) % np.uint64(self.buckets) + 1.0
            return np.where(values.is_valid().to_numpy(zero_copy_only=False), codes, np.nan)
        numbers = _floats(values)
        if np.isinf(numbers).any():
            raise InputError(f'"{self.name}" holds an infinite number. Fix it, or leave it empty.')
        if self.edges:  # a number beyond the outer edges falls in the nearest bin
            return np.where(np.isnan(numbers), np.nan, np.searchsorted(self.edges[1:-1], numbers) + 1)
        return numbers

    def _vectors(self, values: pa.Array) -> np.ndarray:
        lengths = pc.list_value_length(values).fill_null(0).to_numpy()
        if other := set(np.unique(lengths).tolist()) - {0, self.length}:
            raise InputError(f'"{self.name}" holds a list of {other.pop()} numbers. Each must have {self.length}.')
        matrix = np.full((len(values), self.length or 0), np.nan)
        matrix[lengths > 0] = values.flatten().to_numpy().reshape(-1, self.length)
        return matrix

    @cached_property
    def _known(self) -> tuple[pa.Array, pa.Array]:
        exact = pa.array(self.categories, pa.string())
        return exact, _loosely(exact)


def _loosely(text: pa.Array) -> pa.Array:
    """Normalise letter case and a trailing .0.

    The same table may give True and 7.0 as CSV, and true and 7 as Parquet.
    """
    return pc.replace_substring_regex(pc.utf8_lower(text), r"^(-?\d+)\.0+$", r"\1")


def _floats(values: pa.Array) -> np.ndarray:
    return values.cast(pa.float64()).to_numpy(zero_copy_only=False)


class Roles(NamedTuple):
    """One network's input and target columns, in time order."""

    inputs: list[str]
    targets: list[str]


def find_roles(config: TabularConfig, names: Sequence[str], origin: str) -> dict[str, Roles]:
    targets = {
        name: [find_column(column, names, f"{config.key_of(name)}.target", origin) for column in network.target]
        for name, network in config.named.items()
    }
    rest = [name for name in names if name not in _INDEX_COLUMNS and not any(name in own for own in targets.values())]
    roles = {}
    for name, network in config.named.items():
        key = f"{config.key_of(name)}.input.columns"
        inputs = [find_column(column, names, key, origin) for column in network.input.columns or ()] or rest
        if not inputs:
            raise InputError(f"Every column of {origin} is a target. Name the inputs in {key}.")
        roles[name] = Roles(inputs, targets[name])
    return roles


@dataclass(frozen=True, eq=False)
class Transform:
    """The fitted transforms of all the columns that a model reads, and which network uses which column."""

    table_columns: list[str]  # every column of the table that it was fitted on
    columns: dict[str, Column]  # the columns that the model reads, in the table's order
    roles: dict[str, Roles]  # by network
    # Each column's decimal mark in the training data. It does not affect the parsed numbers, so `to_json` omits it.
    # None says that the data showed none. Release 0.2 left such a column out.
    decimals: dict[str, Literal[".", ","] | None] = field(default_factory=dict)

    @classmethod
    def of(cls, config: TabularConfig, table_columns: Sequence[str], columns: Sequence[Column]) -> "Transform":
        roles = find_roles(config, table_columns, "the model's table")
        return cls(list(table_columns), {column.name: column for column in columns}, roles)

    @classmethod
    def from_json(cls, config: TabularConfig, stored: Mapping) -> "Transform":
        columns = [Column.model_validate(column) for column in stored["columns"]]
        transform = cls.of(config, stored.get("tableColumns") or [column.name for column in columns], columns)
        return replace(transform, decimals=stored.get("decimals", {}))

    def to_json(self) -> dict:
        columns = [column.model_dump(exclude_defaults=True) for column in self.columns.values()]
        return {"tableColumns": self.table_columns, "columns": columns}

    @cached_property
    def inputs(self) -> list[str]:
        return [name for name in self.columns if any(name in own.inputs for own in self.roles.values())]

    def complete_rows(self, encoded: Mapping[str, np.ndarray], training: bool) -> np.ndarray:
        """Return a mask of the rows that `omit` keeps. Raise if a kept row lacks a number or, in training, a target."""
        missing = {name: np.isnan(own[:, 0]) for name, own in encoded.items()}
        kept = ~np.any([own & self.columns[name].omit for name, own in missing.items()], axis=0)
        targets = {name for own in self.roles.values() for name in own.targets} if training else set()
        for name, own in missing.items():
            if (name in targets or not self.columns[name].codes) and own[kept].any():
                what = "empty or unseen" if self.columns[name].categories else "empty"
                raise InputError(
                    f'"{name}" has {what} values. Fill them in, or train with it in data.transform.impute or .omit.'
                )
        return kept

    def expand(self, encoded: Mapping[str, np.ndarray], names: Sequence[str], dtype: np.dtype) -> np.ndarray:
        return np.concatenate([self.columns[name].expand(encoded[name]) for name in names], axis=1, dtype=dtype)

    def split(self, matrix: np.ndarray) -> dict[str, np.ndarray]:
        """Split a matrix that holds the encoded columns side by side back into those columns."""
        ends = np.cumsum([column.length or 1 for column in self.columns.values()])
        return dict(zip(self.columns, np.split(matrix, ends[:-1], axis=1), strict=True))


def number_type(config: TabularConfig) -> np.dtype:
    return np.dtype("<f8" if config.double_precision else "<f4")
