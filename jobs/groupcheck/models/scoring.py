"""Scoring rows of groupDataset/ with a trained model."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from groupcheck.compute.arrow import as_lists, flattened
from groupcheck.features.dataset import BRIDGED, copy_place
from groupcheck.features.state import FeatureState
from groupcheck.models.base import GroupNetwork, as_weights_of, on_one_thread
from groupcheck.models.batch import GroupBatch, make_batch
from groupcheck.models.calibration import check_finite_scores
from groupcheck.models.file import ModelFile
from groupcheck.models.join_batch import JoinArrays
from groupcheck.models.join_network import join_logits, restore_join
from groupcheck.models.pooling import scatter
from groupcheck.models.weights import restore
from groupcheck.resolve.joining import Suitors
from groupcheck.resolve.splitting import CERTAIN
from groupcheck.store.schemas import SCORED

PAIRS_AT_ONCE = 10_000
_CPU = torch.device("cpu")
_NEARLY_CERTAIN = 1 - 1e-7


class ExactModel:
    """A model in double precision, whose results are then rounded.

    The last bits of a product depend on the batch that a row is in. They would break ties between equal pairs, and so
    let the partitions change the entities.
    """

    def __init__(self, model: ModelFile) -> None:
        self._model, self._network = model, restore(model).double()
        self._joiner = restore_join(model).double() if model.join else None

    def score(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        with on_one_thread():
            logits, p_same = predict(self._network, rows, self._model.features, _CPU)
        p_correct = self._model.calibration.p_correct(logits)
        check_finite_scores(logits, p_correct, p_same)
        return with_scores(rows, p_correct, p_same).select(SCORED.names)

    def judge_suitors(self, rows: pa.RecordBatch) -> tuple[Suitors, np.ndarray, np.ndarray]:
        assert self._joiner
        with on_one_thread():
            logits = join_logits(self._joiner, arrays := JoinArrays(rows, self._model.features), _CPU)[1]
        return arrays.suitors, logits, arrays.suitors.confidence(logits, self._joiner.size_caution)


@torch.inference_mode()
def predict(
    network: GroupNetwork, rows: pa.RecordBatch, features: FeatureState, device: torch.device
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's logit before calibration, and each pair's probability."""
    chunk = np.cumsum(pc.list_value_length(rows["pair_a"]).to_numpy()) // PAIRS_AT_ONCE
    bounds = np.r_[0, np.flatnonzero(np.diff(chunk)) + 1, len(rows)]
    found = []
    for start, end in pairwise(bounds):
        batch = as_weights_of(network, make_batch(rows[start:end], features).to(device))
        group_logits, pair_logits = network(batch)
        found.append(judged(group_logits, pair_logits, batch, features))
    logits, p_same = (torch.cat(parts).float().cpu().numpy() for parts in zip(*found, strict=True))
    return logits, p_same


def judged(
    group_logits: Tensor, pair_logits: Tensor, batch: GroupBatch, features: FeatureState
) -> tuple[Tensor, Tensor]:
    """Apply to a network's logits the rules that hold for every model. Returns the groups' logits, and p_same."""
    if features.marks_bridges:
        # However alike the records within each part are, a group is correct only if its parts belong together.
        bridged = batch.pair_features[:, BRIDGED] > 0
        groups = batch.pair_group[bridged]
        across = scatter(pair_logits[bridged], groups, dim_size=len(group_logits), reduce="mean")
        group_logits = group_logits.scatter_reduce(0, groups, across[groups], "amin")
    p_same = pair_logits.sigmoid().clamp(max=_NEARLY_CERTAIN)
    if features.marks_copies:  # copies are certain, and nothing else is
        p_same = torch.where(batch.pair_features[:, copy_place(features)] > 0, CERTAIN, p_same)
    return group_logits, p_same


def with_scores(rows: pa.RecordBatch, p_correct: np.ndarray, p_same: np.ndarray) -> pa.RecordBatch:
    return rows.append_column("p_correct", pa.array(p_correct)).append_column(
        "p_same", as_lists(flattened(rows["pair_a"])[1], p_same)
    )
