"""The per-record features that gat-lstm reads: a text vector, the letter counts of the name, and betweenness."""

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from groupcheck.compute.arrow import first_of_each
from groupcheck.compute.hashing import ragged, utf8_bytes
from groupcheck.features.field import Field
from groupcheck.features.pairs import Graph
from groupcheck.features.state import FeatureState

HASHED_TEXT_WIDTH = 128
LETTERS = 32
# To keep the cost linear, betweenness is estimated from this many records per group, over paths up to this length.
SOURCES = 32
LONGEST_PATH = 16


def profile_width(state: FeatureState) -> int:
    if not state.profiles:
        return 0
    return (sum(len(encoder.probe) for encoder in state.encoders.values()) or HASHED_TEXT_WIDTH) + LETTERS + 1


def profiles(fields: list[Field], graph: Graph) -> np.ndarray:
    count = len(graph.group)
    encoded = [field.vectors for field in fields if field.kind == "text" and field.vectors is not None]
    parts = [*(encoded or [_hashed_text(fields, count)]), _letter_counts(fields, count)]
    return np.column_stack([*parts, betweenness(graph)]).astype(np.float32)


def _hashed_text(fields: list[Field], count: int) -> np.ndarray:
    """Hash every field's tokens into a vector of fixed width, with random signs and weighted by rarity."""
    text = np.zeros((count, HASHED_TEXT_WIDTH))
    for view in (field.by_record(field.views[0]) for field in fields if field.views):
        of_field = np.zeros_like(text)
        np.add.at(of_field, (view.rows, view.tokens % HASHED_TEXT_WIDTH), view.rarity * np.sign(view.tokens))
        text += _unit_rows(of_field)
    return _unit_rows(text)


def _unit_rows(matrix: np.ndarray) -> np.ndarray:
    return matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-30)


def _letter_counts(fields: list[Field], count: int) -> np.ndarray:
    letters = np.zeros((count, LETTERS))
    for field in fields:
        if field.kind == "name":
            data, lengths = utf8_bytes(pa.array(field.cleaned, pa.string()).take(field.codes))
            np.add.at(letters, (ragged(lengths)[0], data % LETTERS), 1)
    return letters


def betweenness(graph: Graph) -> np.ndarray:
    """Estimate the share of its group's shortest paths that each record lies on, counting the ends of a path.

    This is Brandes's algorithm, run one breadth-first level at a time.
    """
    count, (a, b) = len(graph.group), graph.links
    linked = csr_array((np.ones(2 * len(a)), (np.r_[a, b], np.r_[b, a])), shape=(count, count))
    sources, used = first_of_each(graph.group, graph.hashes, SOURCES), np.minimum(graph.sizes, SOURCES)
    # No link crosses groups, so one column can hold a source from every group.
    paths, level = np.zeros((count, SOURCES)), np.full((count, SOURCES), -1, np.int8)
    start = sources, ragged(used)[1]
    paths[start], level[start] = 1, 0
    for step in range(LONGEST_PATH):
        arriving = (linked @ (paths * (level == step))) * (level < 0)
        if not arriving.any():
            break
        paths += arriving
        level[arriving > 0] = step + 1
    through = (level > 0).astype(np.float64)
    for step in range(level.max(), 0, -1):
        through += (level == step - 1) * paths * (linked @ (through * (level == step) / np.maximum(paths, 1)))
    shares = through.sum(axis=1) / (used * np.maximum(graph.sizes - 1, 1))[graph.group]
    # A record without links counts as linked to all, or its profile would be scaled to nothing.
    return np.where(np.diff(linked.indptr) > 0, shares, 2 / graph.sizes[graph.group])
