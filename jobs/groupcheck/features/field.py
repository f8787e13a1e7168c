"""The fields of many records, prepared once for all the comparisons that need them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from groupcheck.config import FieldType
from groupcheck.features.folding import FOLDINGS
from groupcheck.features.state import FeatureState, compared_values
from groupcheck.features.tokens import Bag, bags, view_names
from groupcheck.store.formats import FEATURE_VERSION


class View(NamedTuple):
    """One tokenisation of a field, such as its words or its trigrams."""

    bag: Bag
    rarity: np.ndarray  # the inverse document frequency of each token in the bag


class Field(NamedTuple):
    kind: FieldType
    values: pa.Array
    present: np.ndarray
    views: list[View]
    vectors: np.ndarray | None  # a vector field's values, or the encoded text; zero where the value is empty
    version: int = FEATURE_VERSION

    def plain_names(self) -> list[str]:
        return [FOLDINGS[self.version].plain_name(name or "") for name in self.values.to_pylist()]


def prepare_fields(
    columns: Mapping[str, pa.Array], state: FeatureState, encoded: Mapping[str, np.ndarray]
) -> list[Field]:
    kinds = {name: state.fields[name] for name in columns}
    columns = compared_values(kinds, columns, state.not_placeholders) if state.version > 1 else columns
    all_bags = bags(kinds, columns, state.version)
    rarity = state.rarity(np.concatenate([np.empty(0, np.int64), *(bag.tokens for bag in all_bags)]))
    views, fields, start = iter(all_bags), [], 0
    for name, kind in kinds.items():
        values, field_views = columns[name], []
        for _ in view_names(kind):
            bag = next(views)
            field_views.append(View(bag, rarity[start : (start := start + len(bag.rows))]))
        present = values.is_valid().to_numpy(zero_copy_only=False) if values.null_count else np.ones(len(values), bool)
        vectors = _matrix(values, present) if kind == "vector" else None
        if name in encoded:
            vectors = encoded[name] * present[:, None]  # zeroes placeholders, which were encoded like any text
        fields.append(Field(kind, values, present, field_views, vectors, state.version))
    return fields


def _matrix(vectors: pa.Array, present: np.ndarray) -> np.ndarray:
    flat = vectors.flatten().to_numpy()
    matrix = np.zeros((len(vectors), len(flat) // max(present.sum(), 1)))
    matrix[present] = flat.reshape(present.sum(), matrix.shape[1])
    return matrix
