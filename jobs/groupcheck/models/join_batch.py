"""Rows of schemas.SUITORS as tensors.

An example is one cluster with all its suitors, which are the clusters that hold a candidate of one of its records.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from groupcheck.compute.hashing import ragged, utf8_bytes
from groupcheck.features.cluster_pairs import POOLED_TYPE, pooled_width
from groupcheck.features.state import FeatureState
from groupcheck.resolve.joining import Suitors

# The logit starts this far above 0 if the group model kept the two together, and this far below if not.
PRIOR = 2.0
SHAPE_WIDTH, RIVALRY_WIDTH = 9, 3

ClusterVotes = Mapping[tuple[str, str], int]  # as resolve.binding.votes_between gives them


class JoinBatch(NamedTuple):
    """Several clusters with their suitors. All but the first and last have a row for each suitor."""

    counts: Tensor  # of each cluster's suitors
    owner: Tensor
    pooled: Tensor  # how the records of the two compare
    shape: Tensor  # their sizes, and what splitting made of them
    rivalry: Tensor  # how much competition the suitor has
    prior: Tensor
    same: Tensor
    weights: Tensor  # in the loss
    total_weight: Tensor  # in this step's batches on all ranks

    @property
    def examples(self) -> int:
        return len(self.counts)

    @property
    def in_one_group(self) -> Tensor:
        return self.shape[:, -1] > 0

    def across_groups(self, logits: Tensor) -> Tensor:
        """Rule out the parts of one group, for a model that leaves those to splitting."""
        return logits.masked_fill(self.in_one_group, -20.0)

    def pinned(self) -> "JoinBatch":
        return JoinBatch(*(tensor.pin_memory() for tensor in self))

    def to(self, device: torch.device) -> "JoinBatch":
        return self if device.type == "cpu" else JoinBatch(*(tensor.to(device, non_blocking=True) for tensor in self))


class JoinArrays:
    """Rows of schemas.SUITORS in flat arrays, from which a batch of any of them can be gathered."""

    def __init__(self, rows: pa.RecordBatch, features: FeatureState, votes: ClusterVotes | None = None) -> None:
        self.suitors = suitors = Suitors(rows)
        self._starts = suitors.counts.cumsum() - suitors.counts
        pooled = utf8_bytes(suitors.entries.field("pooled"))[0].view(POOLED_TYPE)
        sizes, pairs, together = suitors.both("size"), suitors.column("pairs"), suitors.were_together
        involved = np.stack([suitors.column("own_records"), suitors.column("other_records")])
        logs = np.log([*sizes, *suitors.both("group_size") / sizes, pairs])
        shape = np.array([*logs, *involved / sizes, together, suitors.agree_on("group_id")], np.float32)
        all_pairs = np.bincount(suitors.owner, pairs)[suitors.owner]
        rivalry = [np.log(suitors.counts[suitors.owner]), np.log(all_pairs / sizes[0]), pairs / all_pairs]
        # A cluster of the training split learns nothing from a suitor that is held out.
        teaches = suitors.both("labelled").all(axis=0) & (
            suitors.agree_on("split") | (suitors.both("split")[0] != "train")
        )
        said = np.zeros(len(pairs))
        if votes:
            said[:] = [votes.get((min(ids), max(ids)), 0) for ids in suitors.both("id").T]
        self.answered = said != 0
        self._weights = (teaches | self.answered).astype(np.float32)
        self._columns = (
            pooled.reshape(len(pairs), pooled_width(features)),
            shape.T,
            np.array(rivalry).T,
            PRIOR * (2 * together - 1),
            np.where(self.answered, said > 0, suitors.agree_on("label")),
            self._weights,
        )

    def weights(self, chosen: np.ndarray) -> np.ndarray:
        return self._weights[self._entries(chosen)[1]].sum(keepdims=True, dtype=np.float64)

    def batch(self, chosen: np.ndarray, total_weight: np.ndarray | None = None) -> JoinBatch:
        owner, entries = self._entries(chosen)
        total = self.weights(chosen) if total_weight is None else total_weight
        numbers = (own.astype(np.float32) for own in (*(column[entries] for column in self._columns), total))
        return JoinBatch(*map(torch.from_numpy, (self.suitors.counts[chosen], owner, *numbers)))

    def _entries(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        owner, place = ragged(self.suitors.counts[chosen])
        return owner, self._starts[chosen][owner] + place
