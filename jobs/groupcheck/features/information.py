"""How much a record says of who it is: the rarity of its values."""

import numpy as np

from groupcheck.features.field import Field
from groupcheck.features.state import FeatureState
from groupcheck.features.tokens import view_names

# A record is sparse beside another if it holds less than this share of the other's information.
SPARSE_SHARE = 2 / 3
# Others count by their first view. But a surname alone is rare as a whole value, and a point lies in several cells.
_COUNTED_BY = {"name": "words", "coordinates": "value"}


def information_by_field(fields: list[Field], state: FeatureState, count: int) -> np.ndarray:
    """A row for each record. No field counts more than a unique value, so a long text cannot outweigh the others."""
    unique, found = np.log(state.record_count + 1), np.zeros((count, len(fields)))
    for place, field in enumerate(fields):
        if field.views:
            view = field.views[
                view_names(field.kind).index(_COUNTED_BY[field.kind]) if field.kind in _COUNTED_BY else 0
            ]
            found[:, place] = field.summed(view, view.rarity).clip(max=unique)
        else:  # how common a number or a vector is has not been counted
            found[:, place] = field.present * unique / 2
    return found


def information(fields: list[Field], state: FeatureState, count: int) -> np.ndarray:
    return information_by_field(fields, state, count).sum(axis=1)


def is_sparse(held: np.ndarray, beside: np.ndarray) -> np.ndarray:
    return held < SPARSE_SHARE * beside


def is_bridge(held: np.ndarray, fullest: np.ndarray) -> np.ndarray:
    """Whether a pair across two sets of records has an end that is sparse beside the fullest record of each set.

    Both arguments have a row for each end, and a column for each pair.
    """
    return is_sparse(held.min(axis=0), fullest.min(axis=0))
