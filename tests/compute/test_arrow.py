"""The queries within a partition, against pandas and plain Python on random tables."""

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest

from groupcheck.compute import arrow, hashing
from random_tables import frame_of, random_table, rows_in


@pytest.fixture(params=[0, 1, 2, 40, 500])
def size(request):
    return request.param


@pytest.fixture(params=["whole", "in sliced chunks"])
def rows(request, size):
    table = random_table(size + 3, seed=size)
    chunks = table[3 : 3 + size // 2], table[:0], table[3 + size // 2 :]
    return random_table(size, seed=size) if request.param == "whole" else pa.concat_tables(chunks)


@pytest.fixture
def draw(size):
    return np.random.default_rng(size)


def numbered(values):
    numbers = {}
    return [numbers.setdefault(value, len(numbers)) for value in values]


def test_codes_number_what_is_distinct_with_null_as_a_value(rows):
    assert arrow.codes_of(rows["word"]).tolist() == numbered(rows["word"].to_pylist())
    assert arrow.codes_of(rows["small"].to_numpy()).tolist() == numbered(rows["small"].to_pylist())
    key = ["word", "small", "amount"]
    assert arrow.key_codes(rows, key).tolist() == numbered(arrow.tuples_in(rows, key))


@pytest.mark.parametrize("keys", [[], [None, "7", "Ż", "unused"]])
def test_null_and_unknown_values_find_nothing(rows, keys):
    table = pa.table({"key": pa.array(keys, pa.string()), "place": np.arange(len(keys))})
    expected = [keys.index(word) if word is not None and word in keys else None for word in rows["word"].to_pylist()]
    assert arrow.looked_up(rows["word"], table, "key", {"found": "place"})["found"].to_pylist() == expected
    assert arrow.rows_of(rows["word"], table["key"]).tolist() == [-1 if at is None else at for at in expected]


def test_sorting_and_ranking_put_nulls_last_and_keep_ties_in_order(rows):
    order = ["-amount", "small"]
    expected = frame_of(rows).sort_values(["amount", "small"], ascending=[False, True], kind="stable")
    assert arrow.sorted_by(rows, order)["id"].to_pylist() == expected.id.tolist()
    assert arrow.first_rows(rows, order, 7)["id"].to_pylist() == expected.id[:7].tolist()
    ranks = expected.groupby("word", dropna=False).cumcount().sort_index()
    assert arrow.ranks_within(rows, ["word"], order).tolist() == ranks.tolist()
    assert arrow.first_within(rows, ["word"], order, 2) == rows.filter(ranks.to_numpy() < 2)


def test_grouping(rows):
    figures = {"n": ("amount", "count"), "least": ("id", "min"), "again": ("id", "min"), "total": ("small", "sum")}
    expected = frame_of(rows).groupby(["word", "small"], dropna=False).agg(**figures).reset_index()
    assert rows_in(arrow.grouped(rows, ["word", "small"], figures)) == rows_in(expected)
    assert rows_in(arrow.grouped(rows, ["word"], {})) == rows_in(frame_of(rows)[["word"]].drop_duplicates())
    smallest = frame_of(rows).groupby("small").id.transform("min")
    assert arrow.smallest_of(rows["id"], rows["small"].to_numpy()).to_pylist() == smallest.tolist()


@pytest.mark.parametrize("bound", [1, 5, 2**26, 2**54, 2**63])
def test_integers_of_any_range_are_ordered_as_by_lexsort(draw, size, bound):
    one, other = draw.choice(draw.integers(-bound, bound, 9), (2, size))
    for keys in ((one,), (one, other), (one.astype(np.int8), other), (one, other / 3), (one.view(np.uint64),)):
        assert arrow.order_by(*keys).tolist() == np.lexsort(keys[::-1]).tolist()
    assert arrow.sorted_distinct(one).tolist() == np.unique(one).tolist()
    assert [*map(list, hashing.distinct(one))] == [*map(list, np.unique(one, return_inverse=True))]
    owners = draw.choice([0, 2, 7], size)
    by_owner = (sorted(np.flatnonzero(owners == owner), key=one.__getitem__)[:2] for owner in range(8))
    assert arrow.first_of_each(owners, one, 2).tolist() == [at for first in by_owner for at in first]


def test_components(draw, size):
    a, b = draw.integers(size + 1, size=(2, size // 2)).repeat(256, axis=1)  # a count of repeats must not wrap to 0
    graph = nx.empty_graph(size + 1)
    graph.add_edges_from(zip(a.tolist(), b.tolist(), strict=True))
    expected = [min(nx.node_connected_component(graph, vertex)) for vertex in graph]
    assert numbered(arrow.components(a, b, size + 1)) == numbered(expected)


def test_lists_and_matrices(rows, draw):
    lists = [items or [] for items in rows["items"].to_pylist()]
    items, offsets = arrow.flattened(rows["items"])
    assert arrow.as_lists(offsets, items).to_pylist() == lists
    matrix = draw.random((len(items), 3))
    expected = [part.astype("<f4").tobytes() for part in np.split(matrix, offsets)[1:-1]]
    assert arrow.matrix_rows(offsets, matrix).to_pylist() == expected


def test_a_rows_hash_depends_on_nothing_around_it(rows):
    key = ["word", "small"]
    alone = [hashing.hash_rows(rows.slice(at, 1).select(key).columns)[0] for at in range(len(rows))]
    assert hashing.hash_rows(rows.select(key).columns).tolist() == alone
