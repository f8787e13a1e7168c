"""Training a group network: its batches and loss, and the choice of its best epoch."""

import copy
import hashlib
import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import CosineAnnealingLR, LambdaLR, LRScheduler

from groupcheck.config.training import Training
from groupcheck.console import DETAIL, PROGRESS, log, passes_milestone
from groupcheck.models.base import GroupNetwork, Standardize
from groupcheck.models.batch import WRONG, GroupBatch, Prediction
from groupcheck.models.figures import in_words
from groupcheck.models.losses import mean_loss, summed_losses
from groupcheck.training.engine import Learning
from groupcheck.training.groups import intervals, metrics
from groupcheck.training.groups.rounds import plan_rounds
from groupcheck.training.groups.shard import GroupShard
from groupcheck.training.loader import batch_jobs
from groupcheck.training.loop import check_finite
from groupcheck.training.plateau import Plateau, Review
from groupcheck.training.process_group import Ranks
from groupcheck.training.warm_start import warm_start

WEIGHT_DECAY = 0.01
MAX_GRADIENT_NORM = 1.0
# Squared logits are penalised by this divided by the number of training groups: few labels cannot justify certainty.
CAUTION = 0.25
FEWEST_TO_VALIDATE = 5  # wrong groups, and as many others
MAX_CLASS_WEIGHT = 10
_GROUPS_AT_ONCE = 256  # in passes that do not train


class GroupTask:
    """A round is an epoch, unless the data is large. Then it is shorter, and training stops on a plateau."""

    unit = "groups"
    log_every = 10
    saves_each_round = True

    def __init__(
        self, network: GroupNetwork, train: GroupShard, validation: GroupShard, settings: Training, ranks: Ranks
    ) -> None:
        self.network, self.settings, self.ranks = network, settings, ranks
        self._train, self._validation = train, validation
        self._steps_an_epoch = train.steps_an_epoch(settings.batch_size, ranks)
        self.steps_a_round, self.steps = self._steps_an_epoch, self._steps_an_epoch * settings.epochs
        self._caution = CAUTION / ranks.count_of(train)
        self._content = hashlib.sha256()
        pair_weights = self._survey_training_groups()
        self._class_weights = _balanced(*pair_weights) if network.learns_from_few_groups else (1.0, 1.0)
        kinds = self._count_validation_kinds()
        self._plateau: Plateau | None = None
        self._sample: list[GroupBatch] = []  # of the validation groups, if the rounds review only some
        if rounds := plan_rounds(train, validation, kinds, settings, ranks):
            self.steps_a_round, self._plateau = rounds.steps, Plateau(rounds.steps, self.steps)
            self._sample = list(validation.in_order(_GROUPS_AT_ONCE, rounds.sample_one_in))
            self._content.update(repr(tuple(rounds)).encode())  # a checkpoint of another schedule must not resume
            kinds = kinds / rounds.sample_one_in
        # A later epoch still counts as the best if its loss is within this factor of the lowest. With too few groups
        # the last one wins, because their lowest loss often falls on an epoch that has hardly learnt anything.
        self._tolerance = 1 + 2 / math.sqrt(kinds.sum()) if rounds or kinds.min() >= FEWEST_TO_VALIDATE else None
        self.digest = self._content.digest() + warm_start(network, settings)
        self.history: list[dict[str, Any]] = []
        self._ranking: dict[str, Any] = {}  # of the last validation, with intervals for the log
        self.best_epoch = 0
        self.best_weights: dict[str, Tensor] = {}

    @property
    def converged(self) -> bool:
        return len(self.history) * self.steps_a_round >= self.steps

    def stopping(self) -> dict[str, Any] | None:
        """Why and when a run in rounds ended. It is None for a run of all the epochs."""
        if not self._plateau:
            return None
        return {
            "reason": "plateau" if self._plateau.is_reached else "limit",
            "epochs": self.steps / self._steps_an_epoch,
            "steps": self.steps,
            "stepsPerRound": self.steps_a_round,
        }

    def learning(self) -> Learning:
        return Learning(self._schedule, MAX_GRADIENT_NORM)

    def _schedule(self, _: nn.Module) -> LRScheduler:
        assert self.settings.learning_rate is not None
        groups, rate = self.network.parameter_groups(), self.settings.learning_rate
        optimizer = torch.optim.AdamW(groups, rate, weight_decay=WEIGHT_DECAY, fused=True)
        if self._plateau:
            return LambdaLR(optimizer, self._plateau.rate_share)
        return CosineAnnealingLR(optimizer, self.steps)

    def batches(self, done: int) -> Iterator[Callable[[], GroupBatch]]:
        ranks, seed = self.ranks, self.settings.seed
        return islice(
            batch_jobs(self._train, self._steps_an_epoch, done, seed, ranks, ranks.count > 1), self.steps - done
        )

    def loss(self, output: Prediction, batch: GroupBatch) -> Tensor:
        # Dividing by the weight over all ranks makes every group count the same, however the shards fall.
        return mean_loss(summed_losses(output, batch, self._caution, self._class_weights), batch.total_weights)

    def review(self, number: int, train_loss: float) -> dict[str, float | None]:
        held_out = self.evaluate()
        self.history.append({"epoch": number, "trainLoss": train_loss, "validation": held_out})
        self._follow_plateau(held_out)
        losses = [epoch["validation"]["loss"] or 0 for epoch in self.history]
        if self._tolerance is None or losses[-1] <= min(losses) * self._tolerance:
            self.best_epoch, self.best_weights = number, copy.deepcopy(self.network.state_dict())
        if self._plateau:
            epochs = min(number * self.steps_a_round, self.steps) / self._steps_an_epoch
            # The end is not known, so the lines thin out instead: rounds 1, 2, 4, 8 and so on.
            name, is_shown = f"round {number} ({epochs:.2f} epochs)", number.bit_count() == 1 or self.converged
        else:
            name = f"epoch {number}/{self.settings.epochs}"
            is_shown = passes_milestone(number - 1, number, self.settings.epochs)
        line = f"{name}: loss {train_loss:.4f}"
        if held_out["loss"] is not None:
            line += f", validation loss {held_out['loss']:.4f}"
        log.log(PROGRESS if is_shown else DETAIL, f"{line}, validation AUC {in_words(self._ranking, 'auc')}")
        return {f"validation/{name}": figure for name, figure in held_out.items()}

    @torch.no_grad()
    def evaluate(self) -> dict[str, float | None]:
        terms, logits, labels = [], [], []
        for batch in self._sample or self._validation.in_order(_GROUPS_AT_ONCE):
            labels.append(batch.labels)
            batch = batch.to(self.ranks.device)
            prediction = self.network(batch)
            terms.append(torch.stack([summed_losses(prediction, batch, 0, self._class_weights), batch.total_weights]))
            logits.append(prediction.group_logits)
        losses, weights = self.ranks.sum(torch.stack(terms).sum(0))[:, : 2 if self.network.judged_on_pairs else 1]
        loss = check_finite(float(mean_loss(losses, weights)), "the validation loss") if weights.any() else None
        counts = self.ranks.total(metrics.histogram(torch.cat(logits).cpu().numpy(), torch.cat(labels).numpy()))
        figures = metrics.ranking_figures(counts)
        self._ranking = figures | {"intervals": intervals.ranking_intervals(counts, figures)}
        return {"loss": loss, "auc": figures["auc"], "ap": figures["ap"]}

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "bestEpoch": self.best_epoch, "bestWeights": self.best_weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history, self.best_epoch, self.best_weights = state["history"], state["bestEpoch"], state["bestWeights"]
        for each in self.history:
            self._follow_plateau(each["validation"])

    def _follow_plateau(self, figures: dict[str, float | None]) -> None:
        if self._plateau:
            self._plateau.add(Review(figures["loss"] or 0, figures["ap"] or 0))
            self.steps = self._plateau.steps

    def _survey_training_groups(self) -> np.ndarray:
        """Fit the standardisation, and return the weight of the pairs of different entities and of those of one."""
        moments: dict[str, Any] = dict.fromkeys(self.network.standardize, 0)
        pair_weights = np.zeros(2)
        for batch in self._digested(self._train):
            for name in moments:
                moments[name] += Standardize.moments(self.network.raw_inputs(batch, name))
            pair_weights += np.bincount(batch.pair_labels == 1, batch.pair_weights, 2)
        for name, standardize in self.network.standardize.items():
            assert isinstance(standardize, Standardize)
            standardize.fit(self.ranks.sum(moments[name]))
        return self.ranks.total(pair_weights)

    def _count_validation_kinds(self) -> np.ndarray:
        """Count the groups that the labels do not prove wrong, and those that they do."""
        wrong = torch.cat([batch.labels == WRONG for batch in self._digested(self._validation)])
        return self.ranks.total(np.bincount(wrong, minlength=2))

    def _digested(self, shard: GroupShard) -> Iterator[GroupBatch]:
        """Yield every batch and add its content to the digest. File names would not do: they differ on each build."""
        for batch in shard.in_order(_GROUPS_AT_ONCE):
            features = batch.node_features, batch.node_profiles, batch.pair_features, batch.pair_linked
            for tensor in (batch.sizes, batch.labels, batch.pairs, batch.pair_labels, *features):
                self._content.update(tensor.contiguous().numpy().data)
            self._content.update(batch.visibility.half().numpy().data)  # computed, so its last bits may vary
            weights = (batch.pair_weights * batch.sizes[batch.pair_group]).half()
            self._content.update(weights[(weights != 0) & (weights != 1)].numpy().data)  # plain labels add nothing
            yield batch


def _balanced(different: float, same: float) -> tuple[float, float]:
    """Weigh the pairs of different entities by the square root of how much rarer they are, at the same total.

    Behind a good matcher nearly every pair is true, and a few groups would teach little more than to split nothing.
    """
    ratio = float(np.clip(math.sqrt(same / different), 1, MAX_CLASS_WEIGHT)) if different else 1.0
    scale = float((different + same) / (ratio * different + same)) if different else 1.0
    return ratio * scale, scale
