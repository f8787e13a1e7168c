"""Finds the pairs in which one record is a copy of the other. Repair keeps them together, whatever the network says.

A network judges a pair by how much its records share. Two sparse records share little even when they are identical,
and real training data holds too few copies to teach otherwise.
"""

import numpy as np
from rapidfuzz.distance import OSA

from groupcheck.compute.arrow import components, first_of_each
from groupcheck.compute.hashing import mix
from groupcheck.features import compare, structure
from groupcheck.features.field import Field
from groupcheck.features.pairs import Graph, Pairs
from groupcheck.features.tokens import view_names

FEATURE = "copy"
SURE_SCORE = 0.9999
MOST_EDITED_FIELDS = 3
MOST_EMPTIED_FIELDS = 2
_SIMILAR = 0.8
_SHORTEST_WITH_A_TYPO = 3


def copies(graph: Graph, fields: list[Field], pairs: Pairs, of_links: np.ndarray, of_fields: np.ndarray) -> np.ndarray:
    """Mark the copies among `pairs`, given their features from `structure` and from `compare`.

    An exact copy has the same values and is linked, unless its group came without links. An edited copy needs a
    matcher that is sure of it, and no field that holds something else altogether. A score of exactly 1 says less, as a
    matcher that works by rules gives it to every link, so then most fields must be equal too.
    """
    linked, score = (of_links[structure.PAIR_FEATURES.index(name)] for name in ("linked", "score"))
    sure = (score >= np.float32(np.arcsinh(SURE_SCORE))) & (score <= np.float32(np.arcsinh(1))) & bool(fields)
    edited, emptied, filled, equal = np.zeros((4, len(pairs.a)), np.int64)
    start = 0
    for field in fields:
        names = compare.feature_names("", field.kind, field.vectors is not None)
        of_field = of_fields[start : (start := start + len(names))]
        hashes, both = field.hashes, field.present[pairs.a] & field.present[pairs.b]
        differs = hashes[pairs.a] != hashes[pairs.b]
        edited += differs
        emptied += differs & ~both
        filled += both
        equal += both & ~differs
        if len(unequal := (sure & both & differs).nonzero()[0]):
            unlike = unequal[~_similar(dict(zip(names, of_field[:, unequal], strict=True)))]
            sure[unlike] = _one_typo_apart(field, pairs.a[unlike], pairs.b[unlike])

    has_links = np.bincount(graph.group[graph.links.a], minlength=len(graph.sizes))[graph.group[pairs.a]] > 0
    exact = (edited == 0) & (filled > 0) & ((linked > 0) | ~has_links)
    sure &= (score < np.float32(np.arcsinh(1))) | (equal > edited)
    return exact | (sure & (edited <= MOST_EDITED_FIELDS) & (emptied <= np.minimum(filled, MOST_EMPTIED_FIELDS)))


def with_one_original(graph: Graph, fields: list[Field], pairs: Pairs, is_copy: np.ndarray) -> np.ndarray:
    """Let a record that leaves something out be the copy of only one original, the one with the strongest link.

    Two originals may differ in just what it leaves out, and it would chain them. Copies that leave nothing out count as
    one record here.
    """
    if is_copy.sum() < 2:
        return is_copy
    ends, count = np.stack(pairs)[:, is_copy], len(graph.group)
    lengths = np.column_stack([_length(field) for field in fields])
    leaves_out = (lengths[ends] < lengths[ends[::-1]]).any(axis=2)
    if leaves_out.sum() < 2:
        return is_copy
    a, b = ends[:, ~leaves_out.any(axis=0)]
    sides = components(a, b, count)[ends]
    scores = structure.link_scores(graph, Pairs(*ends))[1]
    rank = np.argsort(np.lexsort((mix(graph.hashes[ends[0]] ^ graph.hashes[ends[1]]), -scores)))
    copy, original = sides[leaves_out], sides[::-1][leaves_out]
    strongest, chosen = first_of_each(copy, np.stack([rank, rank])[leaves_out], 1), np.full(count, -1)
    chosen[copy[strongest]] = original[strongest]
    kept = is_copy.copy()
    kept[is_copy] = (~leaves_out | (chosen[sides] == sides[::-1])).all(axis=0)
    return kept


def _length(field: Field) -> np.ndarray:
    """For each record, a count that falls if its value is emptied, or loses words or items."""
    views = zip(view_names(field.kind), field.views, strict=True)
    counts = (field.summed(view) for name, view in views if name != "trigrams")
    return sum(counts, field.present.astype(np.int64))


def _similar(features: dict[str, np.ndarray]) -> np.ndarray:
    """Whether two values are nearly the same, or one is the other with some words or items left out."""
    similar = np.zeros(len(features[".known"]), bool)
    for name, values in features.items():
        if name.endswith((".cosine", ".editSimilarity")) and "initials" not in name:
            similar |= values >= _SIMILAR
        if name in (".words.conflict", ".items.conflict"):
            similar |= (values < 1e-3) & (features[name.replace("conflict", "shared")] > 0)
    return similar


def _one_typo_apart(field: Field, a: np.ndarray, b: np.ndarray) -> list[bool]:
    if not len(a):
        return []
    texts = (
        [str(value).casefold() for value in field.values.cells.take(field.codes[end]).to_pylist()] for end in (a, b)
    )
    return [
        max(len(one), len(other)) >= _SHORTEST_WITH_A_TYPO and OSA.distance(one, other, score_cutoff=1) <= 1
        for one, other in zip(*texts, strict=True)
    ]
