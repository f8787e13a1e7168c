"""Pretraining as a task of the trainer. A batch holds pieces of several worlds, each with its own table."""

import hashlib
import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim.lr_scheduler import LRScheduler, OneCycleLR

from groupcheck.console import log
from groupcheck.models.pretrained import JoinGraph, PairGraph
from groupcheck.training.adapting.context import DESCRIPTION_WIDTH, Shipped
from groupcheck.training.engine import Learning
from pretraining.examples import World

_PAIRS_A_PIECE, _PIECES_A_BATCH = 800, 8
_LEARNING_RATE = 0.004
_UNLIKE, _EASY_ONE_IN = -0.7, 5  # the first is a likeness, as the network reads it
# All descriptions of a piece are shifted by the same noise, so that the network cannot recognise a world by them.
_NOISE = 0.1
_ALONE_SHARE, _GROUP_SHARE = 0.2, 0.3  # of the loss, beside the pairs and joins themselves


class Batch(NamedTuple):
    world: World

    @property
    def examples(self) -> int:
        return len(self.world.pair_truth) + len(self.world.join_truth)

    def pinned(self) -> "Batch":
        return self

    def to(self, device: torch.device) -> "Batch":
        return self


class Pretraining(Shipped):
    def forward(self, batch: Batch) -> tuple[Tensor, ...]:
        table = nn.functional.pad(self.encoder(batch.world.descriptions), (0, 0, 0, 1))  # for fields that a world lacks
        pair_terms, groups, drafted = self.network.pairs(table, batch.world.pairs)
        join_terms, alone = self.network.joins(table, batch.world.joins)
        return pair_terms.sum(1), groups, drafted, join_terms.sum(1), alone


class PretrainingTask:
    unit, log_every, saves_each_round, converged = "pairs", 500, True, False

    def __init__(self, worlds: list[World], epochs: int) -> None:
        self._pieces = [piece for world in worlds for piece in _pieces(_thinned(_balanced(world)))]
        self.steps_a_round = math.ceil(len(self._pieces) / _PIECES_A_BATCH)
        self.steps = epochs * self.steps_a_round
        self.digest = hashlib.sha256(b"".join(world.descriptions.numpy().tobytes() for world in worlds)).digest()

    def learning(self) -> Learning:
        def schedule(network: nn.Module) -> LRScheduler:
            optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
            return OneCycleLR(optimizer, _LEARNING_RATE, self.steps + 1, pct_start=0.1, cycle_momentum=False)

        return Learning(schedule, max_gradient_norm=3.0)

    def batches(self, done: int) -> Iterator[Callable[[], Batch]]:
        for step in range(done, self.steps):
            epoch, place = divmod(step, self.steps_a_round)
            order = np.random.default_rng(epoch).permutation(len(self._pieces))
            yield partial(_disturbed, [self._pieces[at] for at in order[place :: self.steps_a_round]], step)

    def loss(self, output: tuple[Tensor, ...], batch: Batch) -> Tensor:
        world, summed = batch.world, partial(binary_cross_entropy_with_logits, reduction="sum")
        pairs, groups, drafted, joins, alone = output
        stakes = torch.zeros_like(groups).index_add_(
            0, world.pairs.node_group[world.pairs.pairs[0]], world.pair_weights
        )
        of_groups = summed(groups, world.group_truth, stakes / torch.bincount(world.pairs.node_group).sqrt())
        of_joins = summed(joins, world.join_truth, world.join_weights)
        of_joins += _ALONE_SHARE * summed(alone, world.join_truth, world.join_weights)
        of_pairs = summed(pairs, world.pair_truth, world.pair_weights)
        of_pairs += _ALONE_SHARE * summed(drafted, world.pair_truth, world.pair_weights)
        return of_pairs + _GROUP_SHARE * of_groups + of_joins

    def review(self, number: int, train_loss: float) -> dict[str, float | None]:
        log.info(f"epoch {number}: loss {train_loss:.4f}")
        return {}

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The step alone decides the batches."""


def _balanced(world: World) -> World:
    """A mistake counts for more where the matcher made few, since a repair is judged by the share that it removes."""
    mistakes = world.pair_weights @ (1 - world.pair_truth) + world.join_weights @ world.join_truth
    scale = (mistakes + 30) ** -0.75 / 6
    # Large groups are few, and would otherwise be learnt least, though one decision there moves the most records.
    sizes = torch.bincount(world.pairs.node_group)[world.pairs.node_group[world.pairs.pairs[0].long()]]
    return world._replace(
        pair_weights=world.pair_weights * scale * (sizes / 10).sqrt().clamp(1, 4),
        join_weights=world.join_weights * scale,
    )


def _thinned(world: World) -> World:
    """Most clusters have no suitor that is at all alike. A few of them, with more weight, can stand for the rest."""
    joins, owner = world.joins, world.joins.owner.long()
    is_open = torch.bincount(owner, (joins.inputs[:, 0] > _UNLIKE) + world.join_truth, joins.clusters) > 0
    is_kept = is_open | (torch.arange(joins.clusters) % _EASY_ONE_IN == 0)
    kept, weights = is_kept[owner], world.join_weights * torch.where(is_open, 1, _EASY_ONE_IN)[owner]
    numbers = (is_kept.cumsum(0) - 1)[owner[kept]]
    joins = JoinGraph(joins.levels[kept], joins.inputs[kept], joins.rivalry[kept], numbers, int(is_kept.sum()))
    return world._replace(joins=joins, join_truth=world.join_truth[kept], join_weights=weights[kept])


def _pieces(world: World) -> Iterator[World]:
    """Cut a world between its groups, and between its clusters."""
    pairs, joins = world.pairs, world.joins
    count = math.ceil((len(world.pair_truth) + len(world.join_truth)) / _PAIRS_A_PIECE)
    pair_group = pairs.node_group[pairs.pairs[0].long()]
    for groups, clusters in zip(_runs(pair_group, count), _runs(joins.owner, count), strict=True):
        nodes, rows, others = _rows(pairs.node_group, groups), _rows(pair_group, groups), _rows(joins.owner, clusters)
        if groups or clusters:
            yield World(
                world.descriptions,
                PairGraph(
                    pairs.levels[rows],
                    pairs.inputs[rows],
                    pairs.pairs[:, rows] - nodes.start,
                    pairs.node_group[nodes] - groups.start,
                    len(groups),
                ),
                world.pair_truth[rows],
                world.pair_weights[rows],
                world.group_truth[groups.start : groups.stop],
                JoinGraph(
                    joins.levels[others],
                    joins.inputs[others],
                    joins.rivalry[others],
                    joins.owner[others] - clusters.start,
                    len(clusters),
                ),
                world.join_truth[others],
                world.join_weights[others],
            )


def _runs(owners: Tensor, count: int) -> list[range]:
    """Divide ascending owners into runs with about as many rows each."""
    if not len(owners):
        return [range(0)] * count
    starts = owners[torch.arange(count) * len(owners) // count].tolist()
    return [range(*bounds) for bounds in pairwise([*starts, int(owners[-1]) + 1])]


def _rows(owners: Tensor, run: range) -> slice:
    return slice(*np.searchsorted(owners.numpy(), (run.start, run.stop)).tolist())


def _disturbed(pieces: list[World], seed: int) -> Batch:
    noise = _NOISE * torch.randn(len(pieces), DESCRIPTION_WIDTH, generator=torch.Generator().manual_seed(seed))
    return _batch(
        [piece._replace(descriptions=piece.descriptions + shift) for piece, shift in zip(pieces, noise, strict=True)]
    )


def _batch(pieces: list[World]) -> Batch:
    def joined(tensors: list[Tensor], sizes: list[int], dim: int = 0) -> Tensor:
        """Number the items of each piece after those of the pieces before it."""
        return torch.cat(
            [each.long() + start for each, start in zip(tensors, np.cumsum([0, *sizes]), strict=False)], dim
        )

    descriptions, pairs, joins = (
        [getattr(piece, name) for piece in pieces] for name in ("descriptions", "pairs", "joins")
    )
    starts, width = np.cumsum([0, *map(len, descriptions)]), max(graph.levels.shape[1] for graph in pairs)
    levels = torch.cat(
        [
            nn.functional.pad(graph.levels.long() + start, (0, width - graph.levels.shape[1]), value=starts[-1])
            for graphs in (pairs, joins)
            for graph, start in zip(graphs, starts, strict=False)
        ]
    )
    is_used = torch.bincount(levels.flatten(), minlength=starts[-1] + 1) > 0
    levels = (is_used.cumsum(0) - 1)[levels].split(
        [sum(len(graph.levels) for graph in each) for each in (pairs, joins)]
    )
    groups, clusters = [graph.groups for graph in pairs], [graph.clusters for graph in joins]
    pair_graph = PairGraph(
        levels[0],
        torch.cat([graph.inputs for graph in pairs]).float(),
        joined([graph.pairs for graph in pairs], [len(graph.node_group) for graph in pairs], dim=1),
        joined([graph.node_group for graph in pairs], groups),
        sum(groups),
    )
    join_graph = JoinGraph(
        levels[1],
        torch.cat([graph.inputs for graph in joins]).float(),
        torch.cat([graph.rivalry for graph in joins]),
        joined([graph.owner for graph in joins], clusters),
        sum(clusters),
    )
    names = (name for name in World._fields if name.endswith(("truth", "weights")))
    truth = {name: torch.cat([getattr(piece, name) for piece in pieces]) for name in names}
    return Batch(World(torch.cat(descriptions)[is_used[:-1]], pair_graph, joins=join_graph, **truth))
