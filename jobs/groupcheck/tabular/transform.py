"""Table columns to a network's numbers and back, as fitted. Spark and the Scorer both use it.

A column is first encoded compactly, with a category as one code from 1, and only a batch is expanded to one-hot form.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.config import FieldConfig
from groupcheck.config.sections import Section
from groupcheck.errors import InputError
from groupcheck.features.hashing import hash_strings
from groupcheck.tabular.config import TabularConfig
from groupcheck.tabular.transform_spec import find_column

# What pandas adds to a table that it saves.
_INDEX_COLUMNS = ("", "__index_level_0__")
# The version of features.values that reads a table. It leaves 7.0 as it is, since a column matches it with 7 itself.
TABLE_PARSING = 1


class Column(Section):
    name: str
    length: int | None = None  # of a list of numbers
    categories: list[str] | None = None
    edges: list[float] | None = None  # of its bins, the outer two included
    buckets: int | None = None
    dummycode: bool = False
    impute: str | float | None = None
    omit: bool = False

    @property
    def codes(self) -> int:
        """0 for a column that passes as numbers."""
        return len(self.categories or ()) or len(self.edges or [0]) - 1 or self.buckets or 0

    @property
    def width(self) -> int:
        return self.codes if self.dummycode else self.length or 1

    def field(self, decimal: Literal[".", ","] | None) -> FieldConfig:
        """How its text is read."""
        if self.length:
            return FieldConfig(type="vector")
        is_text = self.categories is not None or self.buckets
        return FieldConfig(type="category") if is_text else FieldConfig(type="number", decimal=decimal)

    def encode(self, values: pa.Array) -> np.ndarray:
        """A row for each value, which `field` has read. What is missing and not imputed is NaN."""
        if self.length:
            return self._vectors(values)
        encoded = self._encode(values)
        if self.impute is not None:
            encoded = np.where(np.isnan(encoded), self._encode(pa.array([self.impute])), encoded)
        return encoded[:, None]

    def expand(self, encoded: np.ndarray) -> np.ndarray:
        """A missing code becomes 0, or all zeros."""
        if self.dummycode:
            return encoded == np.arange(1, self.codes + 1, dtype=encoded.dtype)
        return np.nan_to_num(encoded) if self.codes else encoded

    def decode(self, output: np.ndarray) -> pa.Array:
        """A category as its text, and a bin as its middle."""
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
            raise InputError(f'"{self.name}" holds an infinite number. Mend it, or leave it empty.')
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
    """One table gives True and 7.0 as CSV, and true and 7 as Parquet."""
    return pc.replace_substring_regex(pc.utf8_lower(text), r"^(-?\d+)\.0+$", r"\1")


def _floats(values: pa.Array) -> np.ndarray:
    return values.cast(pa.float64()).to_numpy(zero_copy_only=False)


class Roles(NamedTuple):
    """One network's columns, in time order."""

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
    table_columns: list[str]  # all of the table that it was fitted on
    columns: dict[str, Column]  # those that are read, in the table's order
    roles: dict[str, Roles]  # by network
    # By column, as the training data showed them. The numbers are the same either way, so `to_json` leaves them out.
    decimals: dict[str, Literal[".", ","]] = field(default_factory=dict)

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

    def width(self, names: Sequence[str]) -> int:
        return sum(self.columns[name].width for name in names)

    def complete_rows(self, encoded: Mapping[str, np.ndarray], training: bool) -> np.ndarray:
        """Which rows `omit` keeps. A number or a target that one of them still lacks is refused."""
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
        """The encoded columns again, from side by side."""
        ends = np.cumsum([column.length or 1 for column in self.columns.values()])
        return dict(zip(self.columns, np.split(matrix, ends[:-1], axis=1), strict=True))


def number_type(config: TabularConfig) -> np.dtype:
    return np.dtype("<f8" if config.double_precision else "<f4")
