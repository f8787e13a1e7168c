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
from groupcheck.models.base import GroupNetwork, Standardize, loss_terms
from groupcheck.models.batch import GroupBatch
from groupcheck.training import metrics
from groupcheck.training.loader import Share
from groupcheck.training.progress import Progress
from groupcheck.training.ranks import Ranks

WEIGHT_DECAY = 0.01
MAX_GRADIENT_NORM = 1.0


class Trainer:
    def __init__(self, network: GroupNetwork, settings: Training, ranks: Ranks) -> None:
        assert settings.learning_rate is not None
        self.network = network.to(ranks.device)
        self.settings = settings
        self.ranks = ranks
        # The only buffers are fitted alike on every rank, so they need no broadcast at each step.
        self.replica = DistributedDataParallel(self.network, forward_sync_buffers=False)
        self.optimizer = torch.optim.AdamW(network.parameters(), settings.learning_rate, weight_decay=WEIGHT_DECAY)

    def fit(self, train: Share, validation: Share) -> dict[str, Any]:
        """Leave the network with the weights of its best epoch, and return the course of training."""
        self.standardize(train)
        steps = self.ranks.max(self._batch_count(train))
        schedule = CosineAnnealingLR(self.optimizer, steps * self.settings.epochs)
        progress = Progress(self.settings.epochs, steps)
        history: list[dict[str, Any]] = []
        best_loss, best_epoch, best_weights = math.inf, 0, {}
        for epoch in range(1, self.settings.epochs + 1):
            shuffle = np.random.default_rng([self.settings.seed, self.ranks.rank, epoch])
            train_loss = self._epoch(train.batches(steps, shuffle), schedule, progress)
            held_out = self.evaluate(validation)
            history.append({"epoch": epoch, "trainLoss": train_loss, "validation": held_out})
            # With nothing to validate on, the last epoch is kept.
            if held_out["loss"] is None or held_out["loss"] < best_loss:
                best_loss, best_epoch, best_weights = held_out["loss"], epoch, copy.deepcopy(self.network.state_dict())
            progress.epoch(epoch, train_loss, held_out)
        self.network.load_state_dict(best_weights)
        return {"bestEpoch": best_epoch, "history": history}

    def standardize(self, train: Share) -> None:
        batches = train.batches(self._batch_count(train))
        moments = torch.stack([Standardize.moments(self.network.inputs(batch)) for batch in batches]).sum(0)
        self.network.standardize.fit(self.ranks.sum(moments))

    def step(self, batch: GroupBatch) -> tuple[float, int]:
        """One update. Returns the loss and the number of groups, both over all ranks."""
        batch = batch.to(self.ranks.device)
        losses, weights = loss_terms(self.replica(batch), batch)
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
        terms, counts = [], torch.zeros(2, metrics.BINS, dtype=torch.long, device=self.ranks.device)
        for batch in share.batches(self._batch_count(share)):
            batch = batch.to(self.ranks.device)
            prediction = self.network(batch)
            terms.append(torch.stack(loss_terms(prediction, batch)))
            counts += metrics.histogram(prediction.group_logits.nan_to_num(), batch.labels)
        losses, weights = self.ranks.sum(torch.stack(terms).sum(0))
        loss = _finite(_mean_loss(losses, weights)) if weights.any() else None
        return {"loss": loss, **metrics.figures(self.ranks.sum(counts).cpu().numpy())}

    def _epoch(self, batches: Iterable[GroupBatch], schedule: LRScheduler, progress: Progress) -> float:
        self.network.train()
        losses = []
        for batch in batches:
            loss, groups = self.step(batch)
            schedule.step()
            progress.step(loss, groups)
            losses.append(loss)
        return float(np.mean(losses))

    def _batch_count(self, share: Share) -> int:
        return max(math.ceil(len(share) / self.settings.batch_size), 1)


def _mean_loss(losses: Tensor, weights: Tensor) -> Tensor:
    return (losses / weights.clamp(min=1e-12)).sum()


def _finite(loss: Tensor) -> float:
    if not loss.isfinite():
        raise InputError(f"Training diverged: the loss is {float(loss)}. Lower training.learningRate.")
    return float(loss)
