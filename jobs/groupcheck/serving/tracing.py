"""Speeds up a group network for scoring one group at a time, where Python's overhead outweighs the arithmetic."""

import threading
import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from groupcheck.features.dataset import pair_feature_names
from groupcheck.features.structure import NODE_FEATURES
from groupcheck.models.base import as_weights_of
from groupcheck.models.batch import GroupBatch
from groupcheck.models.file import ModelFile
from groupcheck.models.pair_gnn import PairGnn
from groupcheck.models.pretrained import Pretrained
from groupcheck.models.weights import restore

_TRACING = threading.Lock()  # the warning filters belong to the whole process


def prepared(model: ModelFile) -> Callable[..., tuple[Tensor, Tensor]]:
    """Return a function that maps the tensors of a GroupBatch to group logits and pair logits.

    PairGnn runs the same operations for any group, so it is traced once with torch.jit. Other models run untraced.
    """
    network = restore(model)
    if isinstance(network, Pretrained):  # as in a run: rounding could move a pair to another level
        network.double()
        return lambda *batch: network(as_weights_of(network, GroupBatch(*batch)))

    def forward(*batch: Tensor) -> tuple[Tensor, Tensor]:
        group_logits, pair_logits = network(GroupBatch(*batch))
        return group_logits, pair_logits

    if not isinstance(network, PairGnn):
        return forward
    nodes, features = (
        np.zeros((3, len(own)), np.float32) for own in (NODE_FEATURES, pair_feature_names(model.features))
    )
    triangle = GroupBatch.of_one(nodes, nodes[:, :0], np.array(np.triu_indices(3, 1)), features, np.ones(3, bool))
    with _TRACING, warnings.catch_warnings(action="ignore"), torch.no_grad():
        traced = torch.jit.trace(forward, tuple(triangle), check_trace=False)

    def replay(*batch: Tensor) -> tuple[Tensor, Tensor]:
        with torch.jit.optimized_execution(False):  # optimising would compile again for each size of group
            return traced(*batch)

    return replay
