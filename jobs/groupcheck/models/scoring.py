"""Scoring rows of groupDataset/ with a trained model."""

from functools import lru_cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from groupcheck.features.dataset import pair_feature_names
from groupcheck.models.batch import make_batch
from groupcheck.models.file import ModelFile
from groupcheck.models.networks import restore_network

PAIRS_AT_ONCE = 50_000


class GroupScorer:
    def __init__(self, model: ModelFile) -> None:
        self._network = restore_network(model)
        self._pair_width = len(pair_feature_names(model.features))

    def p_correct(self, rows: pa.RecordBatch) -> np.ndarray:
        chunk = np.cumsum(pc.list_value_length(rows["pair_a"]).to_numpy()) // PAIRS_AT_ONCE
        bounds = np.r_[0, np.flatnonzero(np.diff(chunk)) + 1, len(rows)]
        with torch.inference_mode():
            logits = [
                self._network(make_batch(rows[start:end], self._pair_width)).group_logits
                for start, end in pairwise(bounds)
            ]
        return torch.cat(logits).double().sigmoid().numpy()


@lru_cache(maxsize=1)
def scorer_for(model_bytes: bytes) -> GroupScorer:
    """Spark reuses its Python workers, so each builds the network once, however many tasks it runs."""
    torch.set_num_threads(1)  # Spark already runs a task on every core
    return GroupScorer(ModelFile.from_bytes(model_bytes, "the model"))
