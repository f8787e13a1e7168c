"""Whether a dataset is large enough to train in rounds until a plateau, and the size of a round and of its review."""

from typing import NamedTuple

import numpy as np

from groupcheck.config.training import Training
from groupcheck.training.loader import WINDOWS_A_BUFFER, Shard
from groupcheck.training.process_group import Ranks

MANY_GROUPS = 6000  # to train on; fewer need all their epochs
FEWEST_OF_A_KIND = 20  # wrong groups in the validation sample, and others; with fewer, a plateau may be chance
# The validation sample grows from the least size to the most, until it holds enough of the rarer kind.
SAMPLE_GROUPS = (2000, 20_000)
SAMPLED_OF_A_KIND = 200
TRAINED_FOR_EACH_SAMPLED = 3  # keeps the reviews to a small part of the time
FEWEST_STEPS = 100  # large batches learn more in a step, but not in proportion


class Rounds(NamedTuple):
    steps: int  # of each round
    sample_one_in: int  # of the validation groups


def plan_rounds(train: Shard, validation: Shard, kinds: np.ndarray, settings: Training, ranks: Ranks) -> Rounds | None:
    """Return None to train for all the epochs. `kinds` counts the wrong validation groups and the others."""
    if settings.fixes_epochs or ranks.count_of(train) <= MANY_GROUPS or kinds.min() < FEWEST_OF_A_KIND:
        return None
    sampled = int(np.clip(SAMPLED_OF_A_KIND * kinds.sum() / kinds.min(), *SAMPLE_GROUPS))
    steps = max(-(-sampled * TRAINED_FOR_EACH_SAMPLED // (settings.batch_size * ranks.count)), FEWEST_STEPS)
    # The sample stays in memory, so it may take no more than a window.
    windows = ranks.max(-(-validation.bytes * WINDOWS_A_BUFFER // (settings.buffer_mb * 2**20)))
    one_in = max(int(kinds.sum()) // sampled, windows, 1)
    if kinds.min() < FEWEST_OF_A_KIND * one_in:
        return None
    return Rounds(min(steps, train.steps_an_epoch(settings.batch_size, ranks)), one_in)
