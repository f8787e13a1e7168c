"""A column's statistics are exact, wherever its rows lie."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

from groupcheck.compute.stage import View
from groupcheck.tabular.statistics import ValueCounts, summaries

PICK = np.random.default_rng(0)
NUMBERS = {
    "spread": PICK.normal(size=3000) * 10.0 ** PICK.integers(-300, 300, 3000),
    "tied": np.repeat([2.5, -1.0, 0.0, -0.0, 7.0], [1000, 1000, 400, 400, 200]),
    "constant": np.full(3000, 1.7e308),
}
TABLE = pa.table(NUMBERS | {"text": ["b", "é", "a", None] * 750})


@pytest.mark.parametrize("partitions", [1, 2, 7])
def test_statistics_depend_on_neither_partitions_nor_order(job, partitions):
    job, order = replace(job, partitions=partitions), np.random.default_rng(partitions).permutation(len(TABLE))
    table = View(TABLE.take, [order[:0], *np.array_split(order, partitions)])
    found, counts = summaries(job, table), ValueCounts(job, table, TABLE.column_names)
    ranks = np.array([1, 1, 2, 1000, 1001, 1800, 1801, 2999, 3000])
    at_ranks = counts.at_ranks(dict.fromkeys(NUMBERS, ranks))
    for name, numbers in NUMBERS.items():
        assert found[name] == (3000, numbers.min(), numbers.max(), sum(map(Fraction, numbers)))
        assert at_ranks[name] == np.sort(numbers)[ranks - 1].tolist()
    assert found["text"].filled == 2250 and sorted(counts.texts(["text"])["text"]) == ["a", "b", "é"]
    assert counts.distinct(["tied", "text"]) == {"tied": 4, "text": 3}
    assert counts.modes(["tied", "text"]) == {"tied": -1, "text": "a"}
