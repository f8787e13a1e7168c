"""The graph of a matcher's links: its components, and metrics of each group."""

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import coo_array, csgraph


def components(size: int, a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """Return the connected component of each of `size` vertices, given edges from `a` to `b`."""
    graph = coo_array((np.ones(np.size(a)), (a, b)), shape=(size, size))
    return csgraph.connected_components(graph, directed=False)[1]


def links_by_group(truth: pd.DataFrame, links: pd.DataFrame) -> dict[int, pd.DataFrame]:
    return dict(list(links.groupby(truth.group.to_numpy()[links.a])))


def graph_metrics(truth: pd.DataFrame, links: pd.DataFrame) -> pd.DataFrame:
    """Describe each group by size, density, bridges and link scores, as Splink does for reviewing clusters."""
    rows = {}
    for group, inside in links_by_group(truth, links).items():
        graph = nx.Graph()
        graph.add_weighted_edges_from(zip(inside.a, inside.b, inside.score, strict=True))
        weakest = min(weight for *_, weight in nx.maximum_spanning_tree(graph).edges(data="weight"))
        rows[group] = len(graph), nx.density(graph), len(list(nx.bridges(graph))), inside.score.mean(), weakest
    return pd.DataFrame.from_dict(rows, orient="index", columns=["size", "density", "bridges", "mean", "weakest"])
