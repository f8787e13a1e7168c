"""Rows of groupDataset/ as tensors, taken straight from Arrow's buffers."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from scipy.special import beta
from torch import Tensor

from groupcheck.features.dataset import UNKNOWN, pair_feature_names
from groupcheck.features.hashing import utf8_bytes
from groupcheck.features.profiles import profile_width
from groupcheck.features.state import FeatureState
from groupcheck.features.structure import NODE_FEATURES

WRONG = 0
_CONCENTRATION = 0.5


class GroupBatch(NamedTuple):
    """Several groups as one graph. Labels are 1 (correct, or the same entity), 0 or UNKNOWN."""

    sizes: Tensor
    labels: Tensor
    visibility: Tensor  # the chance that a group's labels would show it to be wrong, if it is
    node_features: Tensor
    node_profiles: Tensor
    node_group: Tensor
    pairs: Tensor  # 2 x pairs, each pair once
    pair_features: Tensor
    pair_group: Tensor
    pair_linked: Tensor
    pair_labels: Tensor

    def to(self, device: torch.device) -> "GroupBatch":
        return GroupBatch(*(tensor.to(device) for tensor in self))


class Prediction(NamedTuple):
    """In training, an ensemble gives a row for each member."""

    group_logits: Tensor  # of "correct"
    pair_logits: Tensor  # of "the same entity"


def make_batch(rows: pa.RecordBatch, features: FeatureState) -> GroupBatch:
    sizes = rows["size"].to_numpy()
    groups = np.arange(len(rows))
    pair_group = np.repeat(groups, pc.list_value_length(rows["pair_a"]).to_numpy())
    pairs = np.stack([_flat(rows["pair_a"]), _flat(rows["pair_b"])]) + (np.cumsum(sizes) - sizes)[pair_group]
    entities = _flat(rows["record_entities"])[pairs]
    node_group = np.repeat(groups, sizes)
    arrays = (
        sizes,
        group_labels(rows),
        visibility(rows),
        _matrix(rows["node_features"], len(node_group), len(NODE_FEATURES)),
        _matrix(rows["node_profiles"], len(node_group), profile_width(features)),
        node_group,
        pairs,
        _matrix(rows["pair_features"], len(pair_group), len(pair_feature_names(features))),
        pair_group,
        _flat(rows["pair_linked"]),
        np.where((entities == UNKNOWN).any(axis=0), UNKNOWN, entities[0] == entities[1]),
    )
    return GroupBatch(*map(torch.tensor, arrays))


def group_labels(rows: pa.RecordBatch) -> np.ndarray:
    return pc.index_in(rows["label"], pa.array(["wrong", "correct"])).fill_null(UNKNOWN).to_numpy()


def visibility(rows: pa.RecordBatch) -> np.ndarray:
    """The chance that the labelled records are of several entities, given that the whole group is.

    It takes labels to fall at random, and groups to divide into entities as in a Chinese restaurant process.
    """
    counts = np.maximum([rows["labelled"].to_numpy(), rows["size"].to_numpy()], 1)
    mixed = np.where(counts > 1, 1 - _CONCENTRATION * beta(counts, _CONCENTRATION), 0)
    return (mixed[0] / mixed[1]).astype(np.float32)


def _flat(lists: pa.Array) -> np.ndarray:
    return lists.flatten().to_numpy(zero_copy_only=False)


def _matrix(blobs: pa.Array, height: int, width: int) -> np.ndarray:
    return utf8_bytes(blobs)[0].view("<f4").reshape(height, width)
