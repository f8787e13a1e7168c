"""One field of many records, prepared once for all the comparisons that need it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from groupcheck.config import FieldType
from groupcheck.features.state import FeatureState
from groupcheck.features.tokens import Bag, bags


class View(NamedTuple):
    """A bag of tokens, weighted by rarity."""

    bag: Bag
    rarity: np.ndarray  # of each entry of the bag
    matrix: csr_array  # records x tokens


@dataclass(frozen=True)
class Field:
    kind: FieldType
    values: pa.Array
    present: np.ndarray
    views: list[View]
    vectors: np.ndarray | None  # a vector field's own, or an encoder's for the text; zero where the value is empty

    @classmethod
    def of(cls, name: str, values: pa.Array, state: FeatureState, encoded: np.ndarray | None = None) -> "Field":
        kind, present = state.fields[name], values.is_valid().to_numpy(zero_copy_only=False)
        views = [_view(bag, state.rarity(bag.tokens), len(values)) for bag in bags(name, kind, values).values()]
        return cls(kind, values, present, views, _matrix(values, present) if kind == "vector" else encoded)


def _view(bag: Bag, rarity: np.ndarray, size: int) -> View:
    vocabulary, columns = np.unique(bag.tokens, return_inverse=True)
    return View(bag, rarity, csr_array((rarity, (bag.rows, columns)), shape=(size, len(vocabulary))))


def _matrix(vectors: pa.Array, present: np.ndarray) -> np.ndarray:
    flat = vectors.flatten().to_numpy()
    matrix = np.zeros((len(vectors), len(flat) // max(present.sum(), 1)))
    matrix[present] = flat.reshape(present.sum(), matrix.shape[1])
    return matrix
