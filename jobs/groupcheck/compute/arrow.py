"""Queries within one partition, on Arrow tables and NumPy arrays."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csgraph, csr_array

from groupcheck.compute.hashing import offsets_of, spans, whole

Column: TypeAlias = pa.Array | pa.ChunkedArray
Order = Sequence[str]  # column names, with a minus before those that descend
Aggregates = Mapping[str, tuple[str, str]]  # each new column's source, and one of count, sum, min and max


def with_columns(rows: pa.Table, columns: Mapping[str, Any]) -> pa.Table:
    """Add or replace columns."""
    return pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | dict(columns))


def marks(test: Column) -> np.ndarray:
    """A column of booleans as a mask, with null for false."""
    return test.fill_null(False).to_numpy(zero_copy_only=False)


def rows_of(values: Column, keys: Column) -> np.ndarray:
    """The place of each value among `keys`, or -1."""
    return pc.index_in(values, whole(keys), skip_nulls=True).fill_null(-1).to_numpy().astype(np.int64)


def looked_up(values: Column, table: pa.Table, key: str, added: Mapping[str, str]) -> dict[str, Column]:
    places = pc.index_in(values, whole(table[key]), skip_nulls=True)
    return {name: table[column].take(places) for name, column in added.items()}


def codes_of(column: Column | np.ndarray) -> np.ndarray:
    """Number the distinct values from 0, in the order in which they first occur."""
    values = pa.array(column) if isinstance(column, np.ndarray) else whole(column)
    return values.dictionary_encode(null_encoding="encode").indices.to_numpy().astype(np.int64)


def key_codes(rows: pa.Table, key: Sequence[str]) -> np.ndarray:
    """Number the distinct combinations of these columns."""
    return reduce(lambda codes, more: codes_of(codes * len(rows) + more), (codes_of(rows[name]) for name in key))


def sorted_by(rows: pa.Table, order: Order) -> pa.Table:
    return rows.sort_by(_sort_keys(order))


def first_rows(rows: pa.Table, order: Order, count: int) -> pa.Table:
    return rows.take(pc.sort_indices(rows, _sort_keys(order))[:count])


def ranks_within(rows: pa.Table, key: Sequence[str], order: Order) -> np.ndarray:
    """Each row's place, from 0, among the rows with its key."""
    owners = key_codes(rows, key)
    by_owner = pc.sort_indices(with_columns(rows, {"\0": owners}), _sort_keys(["\0", *order])).to_numpy()
    ranks = np.empty(len(rows), np.int64)
    ranks[by_owner] = spans(0, np.bincount(owners))
    return ranks


def first_within(rows: pa.Table, key: Sequence[str], order: Order, count: int = 1) -> pa.Table:
    return rows.filter(ranks_within(rows, key, order) < count)


def sorted_distinct(numbers: np.ndarray) -> np.ndarray:
    """As np.unique, which takes many times as long, since it hashes."""
    numbers = np.sort(numbers)
    is_new = np.ones(len(numbers), bool)
    is_new[1:] = numbers[1:] != numbers[:-1]
    return numbers[is_new]


def order_by(*keys: np.ndarray) -> np.ndarray:
    """The stable order by the first key, and then by the next."""
    if not len(keys[0]) or any(key.dtype.kind != "i" for key in keys):
        return np.lexsort(keys[::-1])
    # Packed into one integer with their places, they sort ten times faster.
    lowest, packed = [int(key.min()) for key in keys], np.arange(len(keys[0]))
    widths = [(int(key.max()) - low).bit_length() for key, low in zip(keys, lowest, strict=True)]
    if (shift := (place_bits := len(packed).bit_length()) + sum(widths)) > 63:
        return np.lexsort(keys[::-1])
    for key, low, width in zip(keys, lowest, widths, strict=True):
        packed |= (key.astype(np.int64, copy=False) - low) << (shift := shift - width)
    packed.sort()
    return packed & (1 << place_bits) - 1


def first_of_each(owners: np.ndarray, keys: np.ndarray, count: int) -> np.ndarray:
    """The positions of each owner's `count` smallest keys, in that order."""
    return order_by(owners, keys)[spans(0, np.bincount(owners)) < count]


def components(a: np.ndarray, b: np.ndarray, count: int) -> np.ndarray:
    """Number each of `count` vertices by the connected component that these edges put it in."""
    graph = csr_array((np.ones(len(a), bool), (a, b)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1].astype(np.int64)


def grouped(rows: pa.Table, key: Sequence[str], figures: Aggregates) -> pa.Table:
    wanted = list(dict.fromkeys(figures.values()))
    needed = rows.select(list(dict.fromkeys([*key, *(column for column, _ in wanted)])))
    found = needed.group_by(list(key), use_threads=False).aggregate(wanted)
    columns = {name: found[f"{column}_{how}"] for name, (column, how) in figures.items()}
    return with_columns(found.select(list(key)), columns)


def smallest_of(values: Column, owners: np.ndarray) -> pa.Array:
    """For each row, the smallest value among the rows of its owner. Text is ordered by its UTF-8 bytes."""
    found = grouped(pa.table({"owner": owners, "value": values}), ["owner"], {"smallest": ("value", "min")})
    return whole(found["smallest"]).take(rows_of(pa.array(owners), found["owner"]))


def table_of(rows: Iterable[Sequence[Any]], schema: pa.Schema) -> pa.Table:
    """Each row has the schema's columns in order."""
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)


def tuples_in(table: pa.Table, names: Sequence[str] | None = None) -> list[tuple]:
    return list(zip(*(table[name].to_pylist() for name in names or table.column_names), strict=True))


def flattened(lists: Column) -> tuple[pa.Array, np.ndarray]:
    """The items of all the lists, and the offset at which each list starts."""
    lists = whole(lists)
    lengths = lists.value_lengths()
    return lists.flatten(), offsets_of((lengths.fill_null(0) if lists.null_count else lengths).to_numpy())


def as_lists(offsets: np.ndarray, values: pa.Array | np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(offsets.astype(np.int32), values)


def matrix_rows(offsets: np.ndarray, matrix: np.ndarray, dtype: np.dtype | str = "<f4") -> pa.Array:
    """Cut a matrix at these row offsets, and return the bytes of each part."""
    matrix = np.ascontiguousarray(matrix, dtype)
    buffers = [None, pa.py_buffer(offsets * matrix.shape[1] * matrix.itemsize), pa.py_buffer(matrix.ravel())]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers).cast(pa.binary())


def _sort_keys(order: Order) -> list[tuple[str, str]]:
    return [(name.removeprefix("-"), "descending" if name.startswith("-") else "ascending") for name in order]
