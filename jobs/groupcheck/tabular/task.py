"""Training a table or sequence network: its loss, its held-out figures and the check for convergence."""

import copy
import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

from groupcheck.console import log
from groupcheck.tabular.config import TabularTraining
from groupcheck.tabular.examples import Examples
from groupcheck.tabular.stacks import Stacks, TableBatch
from groupcheck.training.engine import Engine
from groupcheck.training.loop import check_finite

USUAL_EPOCHS = 20
USUAL_RATES = {"adam": 0.001, "sgd": 0.01}
STREAM_CHECK_EVERY = 500
Figures = dict[str, Any]


def schedule_for(settings: TabularTraining, network: nn.Module) -> LRScheduler:
    options: dict[str, Any] = {"lr": settings.learning_rate or USUAL_RATES[settings.optimizer]}
    if settings.optimizer == "sgd":
        options["momentum"] = settings.momentum
    make = torch.optim.SGD if settings.optimizer == "sgd" else torch.optim.Adam
    return LambdaLR(make(network.parameters(), weight_decay=settings.l2, fused=True, **options), lambda _: 1)


class TabularTask:
    """The `training.task.Task` of a table or sequence network. It keeps the best weights, and stops early."""

    unit = "rows"
    saves_each_round = False  # a round may be only a few steps long

    def __init__(self, engine: Engine, examples: Examples, settings: TabularTraining, digest: bytes) -> None:
        assert isinstance(engine.network, Stacks)
        self.network, self.settings, self.digest, self.log_every = engine.network, settings, digest, settings.log_every
        self._engine, self._examples = engine, examples
        epochs = settings.epochs or (None if settings.max_iterations else USUAL_EPOCHS)
        self.steps = min(filter(None, [settings.max_iterations, (epochs or 0) * (examples.steps_an_epoch or 0)]))
        self.steps_a_round = settings.check_every or examples.steps_an_epoch or STREAM_CHECK_EVERY
        self.history: list[Figures] = []
        self.best_weights: dict[str, Tensor] = {}
        self.best: Figures = {"iteration": 0, "loss": math.inf, "lossToBeat": math.inf, "idleChecks": 0}

    @property
    def converged(self) -> bool:
        patience, target = self.settings.patience or math.inf, self.settings.target_loss
        return self.best["idleChecks"] >= patience or (target is not None and self.best["loss"] <= target)

    def batches(self, done: int) -> Iterator[Callable[[], TableBatch]]:
        return islice(self._examples.batches(done), self.steps - done)

    def loss(self, output: dict[str, Tensor], batch: TableBatch) -> Tensor:
        networks = self.network.config.named
        losses = [
            networks[name].loss_weight * self.network.summed_loss(name, own, batch.targets[name])
            for name, own in output.items()
        ]
        return torch.stack(losses).sum() / max(batch.total, 1)

    def review(self, number: int, train_loss: float) -> dict[str, float | None]:
        step, held_out = min(number * self.steps_a_round, self.steps), self.evaluate("validation")
        logged = self.history[-1]["iteration"] // self.log_every if self.history else 0
        self.history.append({"iteration": step, "trainLoss": train_loss, "validationLoss": held_out["loss"]})
        loss = train_loss if held_out["loss"] is None else held_out["loss"]
        if loss < self.best["loss"]:
            self.best |= {"iteration": step, "loss": loss}
            self.best_weights = copy.deepcopy(self.network.state_dict())
        self.best["idleChecks"] += 1
        if loss < self.best["lossToBeat"]:
            self.best |= {"lossToBeat": loss * (1 - self.settings.tolerance), "idleChecks": 0}
        if step // self.log_every > logged and held_out["rows"]:
            log.debug(f"check at step {step}: validation {describe(held_out)}")
        by_network = {
            f"{name}/{key}": value for name, each in held_out["networks"].items() for key, value in each.items()
        }
        return {f"validation/{key}": value for key, value in ({"loss": held_out["loss"]} | by_network).items()}

    def evaluate(self, split: str) -> Figures:
        networks, ranks = self.network.config.named, self._engine.ranks
        tallies = torch.zeros(len(networks), 4, dtype=torch.float64, device=ranks.device)
        for batch in self._examples.in_order(split):
            batch = batch.to(ranks.device)
            if output := self._engine.predict(batch):
                tallies += torch.stack([self._tally(name, output[name], batch.targets[name]) for name in networks])
        totals = dict(zip(networks, ranks.sum(tallies).tolist(), strict=True))
        rows = int(next(iter(totals.values()))[0])
        if not rows:
            return {"rows": 0, "loss": None, "networks": {}}
        by_network = {}
        for name, (_, loss, right, squares) in totals.items():
            classifies = networks[name].layers[-1].activation in ("softmax", "sigmoid")
            by_network[name] = {"loss": loss / rows, "accuracy": right / rows if classifies else None}
            by_network[name]["rmse"] = None if classifies else math.sqrt(squares / rows)
        loss = sum(networks[name].loss_weight * own["loss"] for name, own in by_network.items())
        return {"rows": rows, "loss": check_finite(loss, f"the {split} loss"), "networks": by_network}

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "best": self.best, "bestWeights": self.best_weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history, self.best, self.best_weights = state["history"], state["best"], state["bestWeights"]

    def _tally(self, name: str, output: Tensor, target: Tensor) -> Tensor:
        """Return the number of rows, then the sums over those rows of loss, accuracy and mean squared error."""
        answer, target = self.network.activated(name, output), target.view_as(output)
        if self.network.config.named[name].layers[-1].activation == "softmax":
            right = answer.argmax(-1) == target.argmax(-1)
        else:
            right = (answer > 0.5) == (target > 0.5)
        means = (own.double().flatten(1).mean(1).sum() for own in (right, (answer - target).square()))
        loss = self.network.summed_loss(name, output, target).double()
        return torch.stack([loss.new_tensor(len(output)), loss, *means])


def describe(figures: Figures) -> str:
    parts = [f"loss {figures['loss']:.4f}"]
    for name, own in figures["networks"].items():
        figure = f"RMSE {own['rmse']:.4g}" if own["accuracy"] is None else f"accuracy {own['accuracy']:.1%}"
        parts.append(f"{name} {figure}" if len(figures["networks"]) > 1 else figure)
    return ", ".join(parts)
