import logging
import math
import random

import networkx as nx
import pyarrow as pa
import pytest

from groupcheck.compute.spark.components.rounds import connected_components
from groupcheck.console import log

# UTF-16 and UTF-8 order the last two differently.
ODD_IDS = ["007", "7", "NA", "null", " ", "9007199254740993", "50|doi::1a", "Łódź", "\uff5e", "\U0001f600"]


def found_and_expected(spark, scratch, edges, **limits):
    table = pa.table({"source": [a for a, _ in edges], "target": [b for _, b in edges]})
    rows = connected_components(spark.createDataFrame(table).repartition(4), scratch, 4, **limits).collect()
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


@pytest.mark.parametrize(
    ("seed", "limits"),
    [(0, {}), (1, {}), (2, {"single_task_edges": 0}), (3, {"single_task_edges": 100, "task_edges": 150})],
    ids=["one task", "one task again", "rounds alone", "rounds in small chunks, then one task"],
)
def test_random_graphs_match_networkx(spark, scratch, seed, limits):
    found, expected = found_and_expected(spark, scratch, random_graphs(seed), **limits)
    assert found == expected


@pytest.mark.parametrize("shape", ["chain", "star"])
def test_worst_shapes_take_few_rounds(spark, scratch, caplog, monkeypatch, shape):
    size = 2_000
    edges = [(f"{n - 1 if shape == 'chain' else size:06}", f"{n:06}") for n in range(1, size)]
    monkeypatch.setattr(log, "handlers", [caplog.handler])
    monkeypatch.setattr(log, "propagate", False)
    with caplog.at_level(logging.INFO, log.name):
        found, expected = found_and_expected(spark, scratch, edges, single_task_edges=0)
    assert found == expected
    assert 1 <= caplog.text.count("contraction round") <= math.log2(size)
