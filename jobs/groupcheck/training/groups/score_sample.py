"""How a newly trained model scores its own data, for audits to compare with."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import torch

from groupcheck.drift.data_summary import GroupScores, count_scores
from groupcheck.features.state import FeatureState
from groupcheck.models.base import GroupNetwork
from groupcheck.models.calibration import Calibration
from groupcheck.models.scoring import predict
from groupcheck.store import storage
from groupcheck.store.parquet import open_part
from groupcheck.store.schemas import GROUP_FEATURES

SAMPLED_GROUPS = 2000


def sample_scores(
    dataset: str, network: GroupNetwork, calibration: Calibration, features: FeatureState, device: torch.device
) -> GroupScores:
    """Score a sample of all groups. The labelled ones alone are seldom a fair sample of what an audit meets."""
    scores: list[float] = []
    for rows in _shuffled_row_groups(dataset):
        scores += calibration.p_correct(predict(network, rows, features, device)[0]).tolist()
        if len(scores) >= SAMPLED_GROUPS:
            break
    return count_scores(scores)


def _shuffled_row_groups(dataset: str) -> Iterator[pa.RecordBatch]:
    generator, files = np.random.default_rng(0), sorted(storage.data_files(dataset))
    for file in generator.permutation(len(files)):
        with open_part(files[file]) as parquet:
            for number in generator.permutation(parquet.num_row_groups).tolist():
                yield from filter(
                    len, parquet.read_row_group(number).select(GROUP_FEATURES.names).cast(GROUP_FEATURES).to_batches()
                )
