"""What the matcher's links say about each record and each pair."""

import numpy as np
from scipy.special import logit

from groupcheck.compute.arrow import first_of_each
from groupcheck.features.pairs import Graph, Pairs
from groupcheck.features.products import matrix_of, row_products

NODE_FEATURES = ("logDegree", "linkedShare")
PAIR_FEATURES = (
    "linked",
    "score",
    "scoreLogOdds",
    "neighbourOverlap",
    "neighbourJaccard",
    "lowerLogDegree",
    "higherLogDegree",
    "logGroupSize",
)
# Neighbourhoods are compared on a sample, the members with the smallest hashes, so that a hub stays cheap.
NEIGHBOUR_SAMPLE = 64


def degrees(graph: Graph) -> np.ndarray:
    """Each record's links inside its group. A group that came without links counts as fully linked."""
    degree = np.bincount(np.concatenate(graph.links), minlength=len(graph.group))
    has_links = np.bincount(graph.group[graph.links.a], minlength=len(graph.sizes)) > 0
    return np.where(has_links[graph.group], degree, graph.sizes[graph.group] - 1)


def node_features(graph: Graph) -> np.ndarray:
    degree = degrees(graph)
    return np.column_stack([np.log1p(degree), degree / np.maximum(graph.sizes[graph.group] - 1, 1)]).astype(np.float32)


def pair_features(graph: Graph, pairs: Pairs) -> np.ndarray:
    """A row for each of PAIR_FEATURES, and a column for each pair."""
    linked, scores = link_scores(graph, pairs)
    log_degree = np.log1p(degrees(graph))
    features = [
        linked,
        # Scores may be probabilities or log-odds. arcsinh suits any scale, and logit tells 0.99 from 0.9999.
        np.arcsinh(scores.clip(-1e6, 1e6)),
        logit(scores.clip(1e-6, 1 - 1e-6)),
        *_neighbour_overlap(graph, pairs),
        np.minimum(log_degree[pairs.a], log_degree[pairs.b]),
        np.maximum(log_degree[pairs.a], log_degree[pairs.b]),
        np.log(graph.sizes)[graph.group[pairs.a]],
    ]
    matrix = np.array(features, np.float32)
    matrix[np.isnan(matrix)] = 0  # a pair without a score
    return matrix


def link_scores(graph: Graph, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    count, wanted = len(graph.group), pairs.a * len(graph.group) + pairs.b
    linked, scores = np.zeros(len(wanted), bool), np.full(len(wanted), np.nan)
    if len(keys := graph.links.a * count + graph.links.b):
        at = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
        linked = keys[at] == wanted
        scores[linked] = graph.scores[at[linked]]
    return linked, scores


def _neighbour_overlap(graph: Graph, pairs: Pairs) -> list[np.ndarray]:
    everyone = np.arange(len(graph.group))
    ends, others = np.concatenate([*graph.links, everyone]), np.concatenate([*graph.links[::-1], everyone])
    kept = first_of_each(ends, np.argsort(np.argsort(graph.hashes, kind="stable"))[others], NEIGHBOUR_SAMPLE)
    near = matrix_of(np.ones(len(kept)), ends[kept], others[kept], (len(everyone), len(everyone)))
    shared, sizes = row_products(near, pairs)[:, 0], np.bincount(ends[kept])
    size_a, size_b = sizes[pairs.a], sizes[pairs.b]
    return [shared / np.minimum(size_a, size_b), shared / (size_a + size_b - shared)]
