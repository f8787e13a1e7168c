"""Finds the pairs in which one record is a copy of the other. Repair keeps them together, whatever the network says.

A network judges a pair by how much its records share. Two sparse records share little even when they are identical,
and real training data holds too few copies to teach otherwise.
"""

import numpy as np

from groupcheck.features import compare, structure
from groupcheck.features.field import Field
from groupcheck.features.pairs import Graph, Pairs
from groupcheck.features.value_hashes import field_hashes

FEATURE = "copy"
SURE_SCORE = 0.9999
MOST_EDITED_FIELDS = 2
_SIMILAR = 0.7
_SIMILARITIES = (".cosine", ".editSimilarity")


def copies(graph: Graph, fields: list[Field], pairs: Pairs, of_links: np.ndarray, of_fields: np.ndarray) -> np.ndarray:
    """Mark the copies among `pairs`, given their features from `structure` and from `compare`.

    An exact copy has the same values and is linked, unless its group came without links. An edited copy needs a
    matcher that is sure of it. It may differ in two fields, of which one may hold something else altogether.
    """
    edited, replaced, agreeing = np.zeros((3, len(pairs.a)), np.int64)
    start = 0
    for field in fields:
        names = compare.feature_names("", field.kind, field.vectors is not None)
        rows = [start + at for at, name in enumerate(names) if name.endswith(_SIMILARITIES) and "initials" not in name]
        hashes, both = field_hashes(field), field.present[pairs.a] & field.present[pairs.b]
        equal = hashes[pairs.a] == hashes[pairs.b]
        similar = equal | (of_fields[rows].max(axis=0, initial=0) >= _SIMILAR)
        edited += ~equal
        replaced += both & ~similar
        agreeing += both & similar
        start += len(names)

    linked, score = (of_links[structure.PAIR_FEATURES.index(name)] for name in ("linked", "score"))
    sure = (score >= np.float32(np.arcsinh(SURE_SCORE))) & (score <= np.float32(np.arcsinh(1)))
    has_links = np.bincount(graph.group[graph.links.a], minlength=len(graph.sizes))[graph.group[pairs.a]] > 0
    exact = (edited == 0) & (agreeing > 0) & ((linked > 0) | ~has_links)
    return exact | (sure & bool(fields) & (edited <= MOST_EDITED_FIELDS) & (replaced <= np.minimum(agreeing, 1)))
