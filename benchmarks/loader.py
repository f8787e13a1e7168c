"""Time training with our input queue against torch-geometric's DataLoader, on the same network, loss and optimiser."""

import uuid
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

from benchmarks.figures import Figure, in_turns, require, seconds_of
from benchmarks.generated import write_dataset
from groupcheck.config.architectures import GcnConfig, ModelConfig
from groupcheck.config.training import Training
from groupcheck.models.batch import GroupBatch
from groupcheck.resolve.truth import UNKNOWN
from groupcheck.training.groups.fit import prepare, read_shards
from groupcheck.training.groups.plan import GroupPlan
from groupcheck.training.groups.task import GroupTask
from groupcheck.training.loop import Trainer
from groupcheck.training.process_group import Ranks

BLOCKS = 10_000


def measure(folder: Path, _: Namespace) -> Iterator[Figure]:
    write_dataset(folder, BLOCKS)
    runs = Runs(folder, Ranks.alone())
    for batch_size, at_least in ((32, 1.5), (512, 4)):
        yield runs.against_stock_loader(GcnConfig(), batch_size, at_least)


class Runs:
    """Short training runs on one dataset, with either loader."""

    def __init__(self, folder: Path, ranks: Ranks) -> None:
        self._folder, self._ranks = folder, ranks
        self._shards = read_shards(GroupPlan(str(folder), GcnConfig(), Training()), ranks)

    def prepared(self, model: ModelConfig, **settings: Any) -> tuple[Trainer, GroupTask]:
        training = Training.model_validate({"epochs": 2, "learningRate": model.default_learning_rate} | settings)
        return prepare(GroupPlan(str(self._folder / uuid.uuid4().hex), model, training), self._shards, self._ranks)

    def ours(self, model: ModelConfig, **settings: Any) -> tuple[float, list[float]]:
        """Train with our loader. Return the groups per second, as the log reports them, and each epoch's loss."""
        trainer, task = self.prepared(model, **settings)
        trainer.fit()
        return trainer.progress.overall.figures()[0], [epoch["trainLoss"] for epoch in task.history]

    def stock(self, graphs: list[Data], model: ModelConfig, **settings: Any) -> tuple[float, list[float]]:
        """Train with the stock loader, on the same batches in the same order. Building `graphs` is not timed."""
        (trainer, task), ranks, losses = self.prepared(model, **settings), self._ranks, []

        def train() -> None:
            for epoch in range(1, task.settings.epochs + 1):
                order = np.random.default_rng([task.settings.seed, ranks.rank, epoch]).permutation(len(graphs))
                batches = [chosen.tolist() for chosen in np.array_split(order, task.steps_a_round)]
                loader = DataLoader(
                    graphs, batch_sampler=batches, pin_memory=ranks.device.type == "cuda", generator=generator
                )
                steps = [trainer.engine.step(_for_our_network(batch, ranks), task) for batch in loader]
                losses.append(float(ranks.sum(torch.stack(steps).mean())))

        generator = torch.Generator()  # otherwise the loader would draw from the generator that dropout uses
        return task.settings.epochs * ranks.count_of(graphs) / seconds_of(train), losses

    def against_stock_loader(self, model: ModelConfig, batch_size: int, at_least: float | None = None) -> Figure:
        graphs, losses = list(self._graphs()), []

        def rate_of(found: tuple[float, list[float]]) -> float:
            losses.append(found[1])
            return found[0]

        rates = in_turns(
            {
                "ours": lambda: rate_of(self.ours(model, batchSize=batch_size)),
                "stock": lambda: rate_of(self.stock(graphs, model, batchSize=batch_size)),
            },
            9,
        )
        # The losses match exactly only on one CPU rank: a GPU sums in no fixed order, and several ranks sort batches.
        exact = self._ranks.device.type == "cpu" and self._ranks.count == 1
        require(np.allclose(losses, losses[0], rtol=1e-5 if exact else 0.1), f"the losses are {losses}")
        name = f"training {model.name} at batch {batch_size}, times the groups/s of the stock loader"
        return Figure(
            name, rates["ours"] / rates["stock"], f"{rates['ours']:,.0f} against {rates['stock']:,.0f}", at_least
        )

    def _graphs(self) -> Iterator[Data]:
        for group in self._shards["train"].in_order(1):
            yield Data(
                x=group.node_features,
                edge_index=group.pairs,
                edge_attr=group.pair_features,
                y=group.labels,
                visibility=group.visibility,
                linked=group.pair_linked,
                edge_label=group.pair_labels,
            )


def _for_our_network(batch: Any, ranks: Ranks) -> GroupBatch:
    batch = batch.to(ranks.device, non_blocking=True)
    sizes, pair_group = batch.ptr.diff(), batch.batch[batch.edge_index[0]]
    weights = (batch.edge_label != UNKNOWN) / sizes[pair_group]
    totals = ranks.sum(torch.stack([(batch.visibility > 0).sum(), weights.sum()]))
    nodes = batch.x, batch.x[:, :0], batch.batch
    pairs = batch.edge_index, batch.edge_attr, pair_group, batch.linked, batch.edge_label
    return GroupBatch(sizes, batch.y, batch.visibility, *nodes, *pairs, weights, totals)
