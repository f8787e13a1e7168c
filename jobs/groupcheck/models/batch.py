"""Rows of groupDataset/ as tensors, taken straight from Arrow's buffers."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from scipy.special import beta
from torch import Tensor

from groupcheck.compute.hashing import spans, utf8_bytes
from groupcheck.features.dataset import pair_feature_names
from groupcheck.features.profiles import profile_width
from groupcheck.features.state import FeatureState
from groupcheck.features.structure import NODE_FEATURES
from groupcheck.resolve.truth import UNKNOWN, with_truth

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
    pair_weights: Tensor  # in the loss
    total_weights: Tensor  # of the groups and of the pairs, in this step's batches on all ranks

    @classmethod
    def of_one(
        cls, nodes: np.ndarray, profiles: np.ndarray, pairs: np.ndarray, features: np.ndarray, linked: np.ndarray
    ) -> "GroupBatch":
        """A batch of one group that is only to be scored, and so has no labels."""
        unknown, nothing = np.full(len(features), UNKNOWN), np.zeros(len(features), np.float32)
        of_group = np.array([len(nodes)]), unknown[:1], nothing[:1]
        of_nodes = nodes, profiles, np.zeros(len(nodes), np.int64)
        of_pairs = pairs, features, np.zeros(len(features), np.int64), linked, unknown, nothing
        return cls(*map(torch.from_numpy, (*of_group, *of_nodes, *of_pairs, np.zeros(2, np.float32))))

    @property
    def examples(self) -> int:
        return len(self.sizes)

    def pinned(self) -> "GroupBatch":
        return GroupBatch(*(tensor.pin_memory() for tensor in self))

    def to(self, device: torch.device) -> "GroupBatch":
        return self if device.type == "cpu" else GroupBatch(*(tensor.to(device, non_blocking=True) for tensor in self))


class Prediction(NamedTuple):
    """A network's logits. In training, it may give several rows, each of which gets the loss."""

    group_logits: Tensor  # of "correct"
    pair_logits: Tensor  # of "the same entity"


class GroupArrays:
    """Many groups in flat arrays, from which a few gathers make a batch of any of them."""

    def __init__(self, rows: pa.RecordBatch, features: FeatureState) -> None:
        rows = with_truth(rows)  # rows that are only to be scored have nothing joined to them yet
        self._sizes, self._labels, self._visibility = rows["size"].to_numpy(), group_labels(rows), visibility(rows)
        self.pair_counts = pc.list_value_length(rows["pair_a"]).to_numpy().astype(np.int64)
        self._first_nodes, self._first_pairs = _starts(self._sizes), _starts(self.pair_counts)
        nodes, pairs = self._sizes.sum(), self.pair_counts.sum()
        self._node_features = _matrix(rows["node_features"], nodes, len(NODE_FEATURES))
        self._node_profiles = _matrix(rows["node_profiles"], nodes, profile_width(features))
        self._pairs = np.stack([_flat(rows["pair_a"]), _flat(rows["pair_b"])])  # positions in their group
        self._pair_features = _matrix(rows["pair_features"], pairs, len(pair_feature_names(features)))
        self._pair_linked = _flat(rows["pair_linked"])
        self._pair_labels = _flat(rows["pair_truth"])
        # Divided by the group's size, or the pairs of a large group would drown all the rest.
        self._pair_weights = _flat(rows["pair_weight"]) / self._sizes.astype(np.float32).repeat(self.pair_counts)
        of_pairs = np.bincount(np.arange(len(rows)).repeat(self.pair_counts), self._pair_weights, len(rows))
        self._weights = np.column_stack([self._visibility > 0, of_pairs]).astype(np.float64)

    def weights(self, chosen: np.ndarray) -> np.ndarray:
        return self._weights[chosen].sum(axis=0)

    def batch(self, chosen: np.ndarray, total_weights: np.ndarray | None = None) -> GroupBatch:
        sizes, pair_counts, groups = self._sizes[chosen], self.pair_counts[chosen], np.arange(len(chosen))
        nodes, pairs = spans(self._first_nodes[chosen], sizes), spans(self._first_pairs[chosen], pair_counts)
        arrays = (
            sizes,
            self._labels[chosen],
            self._visibility[chosen],
            self._node_features.take(nodes, axis=0),
            self._node_profiles.take(nodes, axis=0),
            groups.repeat(sizes),
            self._pairs.take(pairs, axis=1) + _starts(sizes).repeat(pair_counts),
            self._pair_features.take(pairs, axis=0),
            groups.repeat(pair_counts),
            self._pair_linked.take(pairs),
            self._pair_labels.take(pairs),
            self._pair_weights.take(pairs),
            (self.weights(chosen) if total_weights is None else total_weights).astype(np.float32),
        )
        return GroupBatch(*map(torch.from_numpy, arrays))


def make_batch(rows: pa.RecordBatch, features: FeatureState) -> GroupBatch:
    return GroupArrays(rows, features).batch(np.arange(len(rows)))


def group_labels(rows: pa.RecordBatch) -> np.ndarray:
    return pc.index_in(rows["label"], pa.array(["wrong", "correct"])).fill_null(UNKNOWN).to_numpy()


def visibility(rows: pa.RecordBatch) -> np.ndarray:
    """The chance that the labelled records are of several entities, given that the whole group is.

    It assumes that labels fall at random, and that groups divide into entities as in a Chinese restaurant process.
    """
    counts = np.maximum([rows["labelled"].to_numpy(), rows["size"].to_numpy()], 1)
    mixed = np.where(counts > 1, 1 - _CONCENTRATION * beta(counts, _CONCENTRATION), 0)
    return (mixed[0] / mixed[1]).astype(np.float32)


def _starts(counts: np.ndarray) -> np.ndarray:
    return counts.cumsum() - counts


def _flat(lists: pa.Array) -> np.ndarray:
    return lists.flatten().to_numpy(zero_copy_only=False)


def _matrix(blobs: pa.Array, height: int, width: int) -> np.ndarray:
    return utf8_bytes(blobs)[0].view("<f4").reshape(height, width)
