"""The training loop. Every rank runs it in step with the others."""

import copy
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import CosineAnnealingLR, LRScheduler

from groupcheck.config import Training
from groupcheck.errors import InputError
from groupcheck.models.base import GroupNetwork, Standardize
from groupcheck.models.batch import WRONG, GroupBatch, group_labels
from groupcheck.models.losses import loss_terms
from groupcheck.training import metrics
from groupcheck.training.loader import Share
from groupcheck.training.progress import Progress
from groupcheck.training.ranks import Ranks

WEIGHT_DECAY = 0.01
MAX_GRADIENT_NORM = 1.0
# Over the number of training groups, the penalty on squared logits: a few labels cannot justify certainty.
CAUTION = 0.25
FEWEST_TO_VALIDATE = 5  # wrong groups, and as many others


class Trainer:
    def __init__(self, network: GroupNetwork, settings: Training, ranks: Ranks) -> None:
        assert settings.learning_rate is not None
        self.network = network.to(ranks.device)
        self.settings = settings
        self.ranks = ranks
        # The only buffers are fitted alike on every rank, so they need no broadcast at each step.
        self.replica = DistributedDataParallel(self.network, forward_sync_buffers=False)
        self.optimizer = torch.optim.AdamW(
            network.parameter_groups(), settings.learning_rate, weight_decay=WEIGHT_DECAY, fused=True
        )

    def fit(self, train: Share, validation: Share) -> dict[str, Any]:
        """Leave the network with the weights of its best epoch, and return the course of training."""
        self.standardize(train)
        steps = self.ranks.max(self._batch_count(train))
        schedule = CosineAnnealingLR(self.optimizer, steps * self.settings.epochs)
        progress = Progress(self.settings.epochs, steps)
        history: list[dict[str, Any]] = []
        lowest, best_epoch, best_weights = math.inf, 0, {}
        tolerance = self._tolerance(validation)
        caution = CAUTION / self.ranks.count_of(train)
        for epoch in range(1, self.settings.epochs + 1):
            shuffle = np.random.default_rng([self.settings.seed, self.ranks.rank, epoch])
            train_loss = self._epoch(train.batches(steps, shuffle), caution, schedule, progress)
            held_out = self.evaluate(validation)
            history.append({"epoch": epoch, "trainLoss": train_loss, "validation": held_out})
            lowest = min(lowest, loss := held_out["loss"] or 0)
            if tolerance is None or loss <= lowest * tolerance:
                best_epoch, best_weights = epoch, copy.deepcopy(self.network.state_dict())
            progress.epoch(epoch, train_loss, held_out)
        self.network.load_state_dict(best_weights)
        return {"bestEpoch": best_epoch, "history": history}

    def standardize(self, train: Share) -> None:
        for name, standardize in self.network.standardize.items():
            assert isinstance(standardize, Standardize)
            moments = [standardize.moments(getattr(batch, name)) for batch in train.batches(self._batch_count(train))]
            standardize.fit(self.ranks.sum(torch.stack(moments).sum(0)))

    def step(self, batch: GroupBatch, caution: float) -> tuple[float, int]:
        """One update. Returns the loss and the number of groups, both over all ranks."""
        batch = batch.to(self.ranks.device)
        losses, weights = loss_terms(self.replica(batch), batch, caution)
        totals = self.ranks.sum(torch.cat([losses, weights, losses.new_tensor([len(batch.sizes)])]))
        all_losses, all_weights = totals[:-1].chunk(2)
        loss = _finite(_mean_loss(all_losses, all_weights))
        self.optimizer.zero_grad()
        # Dividing by the weight over all ranks makes every group count the same, however the shares fall.
        # DDP then averages the gradients, which the factor undoes.
        (_mean_loss(losses, all_weights) * self.ranks.count).backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
        self.optimizer.step()
        return loss, int(totals[-1])

    @torch.no_grad()
    def evaluate(self, share: Share) -> dict[str, Any]:
        self.network.eval()
        terms, logits = [], []
        for batch in share.batches(self._batch_count(share)):
            batch = batch.to(self.ranks.device)
            prediction = self.network(batch)
            terms.append(torch.stack(loss_terms(prediction, batch)))
            logits.append(prediction.group_logits)
        losses, weights = self.ranks.sum(torch.stack(terms).sum(0))[:, : 2 if self.network.judged_on_pairs else 1]
        loss = _finite(_mean_loss(losses, weights)) if weights.any() else None
        counts = self.ranks.total(metrics.histogram(torch.cat(logits).cpu().numpy(), group_labels(share.rows)))
        figures = metrics.ranking_figures(counts)
        return {"loss": loss, "auc": figures["auc"], "ap": figures["ap"]}

    def _epoch(self, batches: Iterable[GroupBatch], caution: float, schedule: LRScheduler, progress: Progress) -> float:
        self.network.train()
        losses = []
        for batch in batches:
            loss, groups = self.step(batch, caution)
            schedule.step()
            progress.step(loss, groups)
            losses.append(loss)
        return float(np.mean(losses))

    def _tolerance(self, validation: Share) -> float | None:
        """How far above the lowest validation loss a later epoch may be, by chance, and still count as the best.

        None for too few groups to tell: their lowest loss often falls on an epoch that has hardly learnt anything.
        """
        wrong = group_labels(validation.rows) == WRONG
        counts = self.ranks.total(np.bincount(wrong, minlength=2))
        return 1 + 2 / math.sqrt(counts.sum()) if counts.min() >= FEWEST_TO_VALIDATE else None

    def _batch_count(self, share: Share) -> int:
        return max(math.ceil(len(share) / self.settings.batch_size), 1)


def _mean_loss(losses: Tensor, weights: Tensor) -> Tensor:
    return (losses / weights.clamp(min=1e-12)).sum()


def _finite(loss: Tensor) -> float:
    if not loss.isfinite():
        raise InputError(f"Training diverged: the loss is {float(loss)}. Lower training.learningRate.")
    return float(loss)
