"""Cutting large groups into parts for training.

Whole, a group of thousands of records is a single example, and counts no more than a group of 25. A part is a set of
neighbouring records with all the pairs that they are in, so they keep the surroundings that they have in scoring.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array
from scipy.sparse.csgraph import depth_first_order, minimum_spanning_tree

from groupcheck.features.structure import PAIR_FEATURES
from groupcheck.resolve.truth import LARGE_GROUP, UNKNOWN
from groupcheck.store.schemas import TRAINING_ROWS

PART_RECORDS = LARGE_GROUP // 2
_OF_PAIRS = ("pair_linked", "pair_truth", "pair_weight", "pair_features")
_OF_RECORDS = ("record_ids", "record_entities", "record_entity_sizes", "node_features", "node_profiles")


def count_parts(rows: pa.Table) -> int:
    """How many rows `in_parts` makes of these."""
    sizes = pc.list_value_length(rows["record_ids"]).to_numpy()
    return int(np.where(sizes > LARGE_GROUP, sizes // PART_RECORDS, 1).sum())


def in_parts(rows: pa.Table) -> pa.Table:
    """Replace each large group among these TRAINING_ROWS with its parts."""
    rows, is_large = rows.select(TRAINING_ROWS.names).cast(TRAINING_ROWS), pc.field("size") > LARGE_GROUP
    large = rows.filter(is_large)
    parts = [pa.Table.from_pylist(list(_parts_of(large.slice(at, 1))), TRAINING_ROWS) for at in range(len(large))]
    return pa.concat_tables([rows.filter(~is_large), *parts])


def _parts_of(row: pa.Table) -> Iterator[dict[str, Any]]:
    size = row["size"][0].as_py()
    a, b = (row[end][0].values.to_numpy() for end in ("pair_a", "pair_b"))
    of_pairs = {name: _items(row[name][0], len(a)) for name in _OF_PAIRS}
    of_records = {name: _items(row[name][0], size) for name in _OF_RECORDS}
    count = size // PART_RECORDS
    part = _along_the_links(size, a, b, of_pairs["pair_features"]) * count // size
    # A pair between two parts is in both.
    across = np.flatnonzero(part[a] != part[b])
    owners, pairs = np.r_[part[a], part[b[across]]], np.r_[np.arange(len(a)), across]
    by_part = np.split(pairs[np.lexsort((pairs, owners))], np.bincount(owners, minlength=count).cumsum()[:-1])
    for number, own in enumerate(by_part):
        records, ends = np.unique(np.r_[a[own], b[own]], return_inverse=True)
        columns = {name: items[own] for name, items in of_pairs.items()}
        columns |= {name: items[records] for name, items in of_records.items()}
        yield {name: items.tobytes() if items.ndim == 2 else items for name, items in columns.items()} | {
            "group_id": f"{row['group_id'][0].as_py()}/{number}",
            "size": len(records),
            "split": row["split"][0].as_py(),
            "pair_a": ends[: len(own)].astype(np.int32),
            "pair_b": ends[len(own) :].astype(np.int32),
            "known_pairs": int((columns["pair_truth"] != UNKNOWN).sum()),
            **_truth_of_part(columns["record_entities"]),
        }


def _along_the_links(size: int, a: np.ndarray, b: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Each record's place in a walk through the tree of the strongest links, which keeps an entity mostly together."""
    strength = features[:, [PAIR_FEATURES.index("linked"), PAIR_FEATURES.index("score")]].sum(axis=1)
    tree = minimum_spanning_tree(csr_array((strength.max() + 1 - strength, (a, b)), shape=(size, size)))
    return np.argsort(depth_first_order(tree, 0, directed=False, return_predecessors=False))


def _truth_of_part(entities: np.ndarray) -> dict[str, Any]:
    known = entities != UNKNOWN
    _, first, inverse = np.unique(entities, return_index=True, return_inverse=True)
    label = "wrong" if len(np.unique(entities[known])) > 1 else "correct" if known.all() else "unknown"
    renumbered = np.where(known, first[inverse], UNKNOWN).astype(np.int32)
    return {"label": label, "labelled": int(known.sum()), "record_entities": renumbered}


def _items(cell: pa.Scalar, count: int) -> np.ndarray:
    """A list's items, or the rows of a matrix."""
    if isinstance(cell, pa.BinaryScalar):
        return np.frombuffer(cell.as_buffer(), "<f4").reshape(count, -1)
    return cell.values.to_numpy(zero_copy_only=False)
