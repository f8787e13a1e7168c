"""Scoring rows of groupDataset/ with a trained model."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from groupcheck.features.dataset import BRIDGED, copy_place
from groupcheck.features.state import FeatureState
from groupcheck.models.base import GroupNetwork
from groupcheck.models.batch import GroupBatch, make_batch
from groupcheck.models.calibration import check_finite_scores
from groupcheck.models.file import ModelFile
from groupcheck.models.pooling import scatter
from groupcheck.models.weights import restore
from groupcheck.resolve.splitting import CERTAIN
from groupcheck.store.schemas import LABELLED_PAIR_SCORES, PAIR_SCORES, holds_labels

PAIRS_AT_ONCE = 50_000
_NEARLY_CERTAIN = 1 - 1e-7


class GroupScorer:
    def __init__(self, model: ModelFile) -> None:
        self._model = model
        self._network = restore(model)

    def score(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        logits, p_same = predict(self._network, rows, self._model.features, torch.device("cpu"))
        p_correct = self._model.calibration.p_correct(logits)
        check_finite_scores(logits, p_correct, p_same)
        return with_scores(rows, p_correct, p_same)


@lru_cache(maxsize=1)
def scorer_for(model_bytes: bytes) -> GroupScorer:
    """Build the scorer once per process. Spark reuses its Python workers, so later tasks find it ready."""
    torch.set_num_threads(1)  # Spark already runs a task on every core
    return GroupScorer(ModelFile.from_bytes(model_bytes, "the model"))


@contextmanager
def on_one_thread() -> Iterator[None]:
    """Score as an executor does, since the last bits of a sum depend on how many threads share it."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@torch.inference_mode()
def predict(
    network: GroupNetwork, rows: pa.RecordBatch, features: FeatureState, device: torch.device
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's logit before calibration, and each pair's probability."""
    chunk = np.cumsum(pc.list_value_length(rows["pair_a"]).to_numpy()) // PAIRS_AT_ONCE
    bounds = np.r_[0, np.flatnonzero(np.diff(chunk)) + 1, len(rows)]
    found = []
    for start, end in pairwise(bounds):
        batch = make_batch(rows[start:end], features).to(device)
        group_logits, pair_logits = network(batch)
        found.append(judged(group_logits, pair_logits, batch, features))
    logits, p_same = (torch.cat(own).cpu().numpy() for own in zip(*found, strict=True))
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
    offsets = np.cumulative_sum(pc.list_value_length(rows["pair_a"]).to_numpy(), dtype=np.int32, include_initial=True)
    scores = {"p_correct": p_correct, "p_same": pa.ListArray.from_arrays(offsets, p_same)}
    schema = LABELLED_PAIR_SCORES if holds_labels(rows.schema) else PAIR_SCORES
    return pa.record_batch([scores[name] if name in scores else rows[name] for name in schema.names], schema=schema)
