"""Rows of groupDataset/ as tensors, taken straight from Arrow's buffers."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from groupcheck.features.dataset import UNKNOWN
from groupcheck.features.hashing import utf8_bytes
from groupcheck.features.structure import NODE_FEATURES

COLUMNS = [
    "group_id",
    "size",
    "label",
    "record_entities",
    "node_features",
    "pair_a",
    "pair_b",
    "pair_linked",
    "pair_features",
]


class GroupBatch(NamedTuple):
    """Several groups as one graph. Labels are 1 (correct, or the same entity), 0 or UNKNOWN."""

    sizes: Tensor
    labels: Tensor
    node_features: Tensor
    node_group: Tensor
    pairs: Tensor  # 2 x pairs, each pair once
    pair_features: Tensor
    pair_group: Tensor
    pair_linked: Tensor
    pair_labels: Tensor

    def to(self, device: torch.device) -> "GroupBatch":
        return GroupBatch(*(tensor.to(device) for tensor in self))


class Prediction(NamedTuple):
    group_logits: Tensor  # of "correct"
    pair_logits: Tensor | None = None  # of "the same entity"


def make_batch(rows: pa.RecordBatch, pair_width: int) -> GroupBatch:
    sizes = rows["size"].to_numpy()
    groups = np.arange(len(rows))
    pair_group = np.repeat(groups, pc.list_value_length(rows["pair_a"]).to_numpy())
    pairs = np.stack([_flat(rows["pair_a"]), _flat(rows["pair_b"])]) + (np.cumsum(sizes) - sizes)[pair_group]
    entities = _flat(rows["record_entities"])[pairs]
    arrays = (
        sizes,
        pc.index_in(rows["label"], pa.array(["wrong", "correct"])).fill_null(UNKNOWN).to_numpy(),
        _matrix(rows["node_features"], len(NODE_FEATURES)),
        np.repeat(groups, sizes),
        pairs,
        _matrix(rows["pair_features"], pair_width),
        pair_group,
        _flat(rows["pair_linked"]),
        np.where((entities == UNKNOWN).any(axis=0), UNKNOWN, entities[0] == entities[1]),
    )
    return GroupBatch(*map(torch.tensor, arrays))


def _flat(lists: pa.Array) -> np.ndarray:
    return lists.flatten().to_numpy(zero_copy_only=False)


def _matrix(blobs: pa.Array, width: int) -> np.ndarray:
    return utf8_bytes(blobs)[0].view("<f4").reshape(-1, width)
