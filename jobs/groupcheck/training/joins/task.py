"""The batches and loss for training the joins on labels."""

import hashlib
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim.lr_scheduler import CosineAnnealingLR, LRScheduler

from groupcheck.config.training import Training
from groupcheck.models.base import Standardize
from groupcheck.models.fine_tuned import FineTunedJoin
from groupcheck.models.join_batch import JoinBatch
from groupcheck.training.engine import Learning
from groupcheck.training.groups.task import MAX_GRADIENT_NORM, WEIGHT_DECAY
from groupcheck.training.loader import Shard, batch_jobs
from groupcheck.training.process_group import Ranks

LEARNING_RATE = 0.005
BATCH_CLUSTERS = 128
FEWEST_STEPS_AN_EPOCH = 10
# Bounds the time that this small network takes. Large data gets fewer epochs.
ENOUGH_STEPS = 2000
# Squared logits are penalised by this divided by the number of labelled entities.
CAUTION = 1.0
_CLUSTERS_AT_ONCE = 1024  # in passes that do not train


class JoinTask:
    unit = "clusters"
    log_every = 200
    saves_each_round = True
    converged = False

    def __init__(self, network: FineTunedJoin, train: Shard, settings: Training, ranks: Ranks) -> None:
        self._network, self._train, self._settings, self._ranks = network, train, settings, ranks
        self.steps_a_round = max(train.steps_an_epoch(BATCH_CLUSTERS, ranks), FEWEST_STEPS_AN_EPOCH)
        self.steps = self.steps_a_round * min(settings.epochs, -(-ENOUGH_STEPS // self.steps_a_round))
        self._caution = CAUTION / max(self._count_entities(), 1)
        self.digest, self.examples = self._survey()

    def learning(self) -> Learning:
        return Learning(self._schedule, MAX_GRADIENT_NORM)

    def _schedule(self, network: nn.Module) -> LRScheduler:
        optimizer = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
        return CosineAnnealingLR(optimizer, self.steps)

    def batches(self, done: int) -> Iterator[Callable[[], JoinBatch]]:
        jobs = batch_jobs(self._train, self.steps_a_round, done, self._settings.seed, self._ranks)
        return islice(jobs, self.steps - done)

    def loss(self, output: Tensor, batch: JoinBatch) -> Tensor:
        logits = output.float()
        losses = binary_cross_entropy_with_logits(logits, batch.same.expand_as(logits), reduction="none")
        weighted = losses.addcmul(logits, logits, value=self._caution) * batch.weights
        return weighted.sum(-1).mean() / batch.total_weight[0].clamp(min=1)

    def review(self, number: int, train_loss: float) -> dict[str, float | None]:
        """The last epoch is kept, so the validation split is needed only to choose the join cut."""
        return {"train/epochLoss": train_loss}

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The task has no state besides the step."""

    def _count_entities(self) -> float:
        shares = (
            rows["own"].field("majority").to_numpy() / rows["own"].field("entity_size").to_numpy().clip(1)
            for rows, _ in self._train.windows()
        )
        return float(self._ranks.total(np.array([sum(own.sum() for own in shares)], np.float64))[0])

    def _survey(self) -> tuple[bytes, dict[str, int]]:
        """Fit the standardisation, hash the data, and count the known false and true suitors in other groups."""
        content, counts = hashlib.sha256(), np.zeros(2)
        moments: dict[str, Any] = dict.fromkeys(self._network.standardize, 0)
        for batch in self._train.in_order(_CLUSTERS_AT_ONCE):
            moments = {name: total + Standardize.moments(getattr(batch, name)) for name, total in moments.items()}
            counts += np.bincount(batch.same.long(), batch.weights * ~batch.in_one_group, 2)
            for tensor in batch:
                content.update(tensor.half().contiguous().numpy().data)
        for name, standardize in self._network.standardize.items():
            assert isinstance(standardize, Standardize)
            standardize.fit(self._ranks.sum(moments[name]))
        different, same = map(int, self._ranks.total(counts))
        return content.digest(), {"different": different, "same": same}
