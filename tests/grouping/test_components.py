import logging
import math
import random
from dataclasses import replace

import networkx as nx
import pyarrow as pa
import pytest

from built_groups import spread
from groupcheck.compute.arrow import table_of, tuples_in
from groupcheck.console import log
from groupcheck.grouping import components

# UTF-16 and UTF-8 order the last two differently.
ODD_IDS = ["007", "7", "NA", "null", " ", "9007199254740993", "50|doi::1a", "Łódź", "\uff5e", "\U0001f600"]


def found_and_expected(job, edges):
    table = spread(job, table_of(edges, pa.schema({"source": pa.string(), "target": pa.string()})))
    rows = tuples_in(job.collect(components.connected_components(job, table, len(edges))), ["vertex", "component"])
    assert len(rows) == len(dict(rows))
    return dict(rows), {vertex: min(part) for part in nx.connected_components(nx.Graph(edges)) for vertex in part}


def random_graphs(seed):
    """Graphs from sparse to dense, side by side, with loops and repeats."""
    pick = random.Random(seed)
    edges = [(pick.choice(ODD_IDS), pick.choice(ODD_IDS)) for _ in range(6)] + [tuple(ODD_IDS[-2:])]
    for density in (0.3, 0.5, 0.7, 1, 3):
        ids = [f"{pick.getrandbits(48):x}" for _ in range(pick.randint(50, 400))]
        edges += [(pick.choice(ids), pick.choice(ids)) for _ in range(int(density * len(ids)))]
    return edges + [(b, a) for a, b in edges[::7]]


@pytest.fixture
def count_rounds(caplog, monkeypatch):
    monkeypatch.setattr(log, "handlers", [caplog.handler])
    monkeypatch.setattr(log, "propagate", False)
    with caplog.at_level(logging.INFO, log.name):
        yield lambda: caplog.text.count("contraction round")


@pytest.mark.parametrize("partitions", [1, 2, 7])
@pytest.mark.parametrize("task_edges", [components.TASK_EDGES, 500, 10, 0])
def test_random_graphs_match_networkx(job, monkeypatch, task_edges, partitions):
    monkeypatch.setattr(components, "TASK_EDGES", task_edges)
    found, expected = found_and_expected(replace(job, partitions=partitions), random_graphs(task_edges + partitions))
    assert found == expected


@pytest.mark.parametrize("edges", [[], [("a", "a")], [("b", "a")], [("b", "a"), ("c", "d")]])
@pytest.mark.parametrize("task_edges", [0, 10])
def test_fewer_edges_than_partitions(job, monkeypatch, edges, task_edges):
    monkeypatch.setattr(components, "TASK_EDGES", task_edges)
    found, expected = found_and_expected(job, edges)
    assert found == expected


@pytest.mark.parametrize(
    ("parent_of", "fewest"),
    [(lambda n: n - 1, 3), (lambda n: 9999, 1), (lambda n: n // 2, 2), (lambda n: (n - 1) // 40 * 40, 1)],
    ids=["chain", "star", "tree", "chain of stars"],
)
def test_worst_shapes_take_few_rounds(job, count_rounds, monkeypatch, parent_of, fewest):
    size = 2_000
    monkeypatch.setattr(components, "TASK_EDGES", 0)
    edges = [(f"{parent_of(n):06}", f"{n:06}") for n in range(1, size)]
    found, expected = found_and_expected(replace(job, partitions=8), edges)
    assert found == expected
    assert fewest <= count_rounds() <= math.log2(size)
