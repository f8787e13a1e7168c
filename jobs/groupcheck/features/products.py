"""Products of pairs of matrix rows. A matrix is sparse unless it is so small that scipy's overhead would dominate."""

from itertools import pairwise
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from groupcheck.features.pairs import Pairs

Matrix: TypeAlias = csr_array | np.ndarray
_DENSE_UP_TO = 2**16
_VALUES_AT_ONCE = 2**22


def matrix_of(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Matrix:
    """Build a matrix from its entries, sparse if it is large. No (row, column) may occur twice."""
    if shape[0] * shape[1] > _DENSE_UP_TO:
        return csr_array((values, (rows, columns)), shape=shape)
    matrix = np.zeros(shape)
    matrix[rows, columns] = values
    return matrix


def row_products(matrix: Matrix, pairs: Pairs, weights: np.ndarray | None = None) -> np.ndarray:
    """Compute (row a * row b) @ weights for each pair, in bounded memory.

    Without weights, return one column that holds the dot products.
    """
    weights = np.ones((matrix.shape[1], 1), matrix.dtype) if weights is None else weights
    widths = np.full(len(matrix), matrix.shape[1]) if isinstance(matrix, np.ndarray) else np.diff(matrix.indptr)
    cost = (widths[pairs.a] + widths[pairs.b]).cumsum()
    bounds = np.searchsorted(cost, np.arange(0, cost.max(initial=0), _VALUES_AT_ONCE)).tolist()
    sums = np.zeros((len(cost), weights.shape[1]))
    for start, end in pairwise([*bounds, len(cost)]):
        sums[start:end] = (matrix[pairs.a[start:end]] * matrix[pairs.b[start:end]]) @ weights
    return sums
