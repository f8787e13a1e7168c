"""The default model. What tells a wrong group is how its records compare, so the state lives on pairs."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import scatter

from groupcheck.config import PairGnnConfig
from groupcheck.models.base import GroupNetwork, Standardize
from groupcheck.models.batch import GroupBatch, Prediction


def _mlp(inputs: int, hidden: int, outputs: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, outputs))


class PairRound(MessagePassing):
    """Each record pools its pairs, then each pair hears from its two records."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__(aggr=["mean", "max"])
        self.to_record = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU())
        self.to_pair = _mlp(3 * width, width, width, dropout)

    def forward(self, state: Tensor, pairs: Tensor, record_count: int) -> Tensor:
        both_ways = torch.cat([pairs, pairs.flip(0)], dim=1)
        records = self.to_record(self.propagate(both_ways, state=state.repeat(2, 1), size=(record_count, record_count)))
        a, b = records.index_select(0, pairs[0]), records.index_select(0, pairs[1])
        # Sum and distance, so that the order within a pair cannot matter.
        return state + self.to_pair(torch.cat([state, a + b, (a - b).abs()], dim=1))

    def message(self, state: Tensor) -> Tensor:
        return state


class PairGnn(GroupNetwork):
    def __init__(self, config: PairGnnConfig, pair_width: int) -> None:
        super().__init__()
        width = config.hidden
        self.standardize = Standardize(pair_width)
        self.embed = _mlp(pair_width, width, width, config.dropout)
        self.rounds = nn.ModuleList(PairRound(width, config.dropout) for _ in range(config.layers))
        self.pair_head = _mlp(width, width, 1, 0)
        self.group_head = _mlp(2 * width + 2, width, 1, config.dropout)

    def inputs(self, batch: GroupBatch) -> Tensor:
        return batch.pair_features

    def forward(self, batch: GroupBatch) -> Prediction:
        state = self.embed(self.standardize(self.inputs(batch)))
        for pair_round in self.rounds:
            state = pair_round(state, batch.pairs, len(batch.node_group))
        pair_logits = self.pair_head(state)

        def pool(values: Tensor, how: str) -> Tensor:
            return scatter(values, batch.pair_group, dim_size=len(batch.sizes), reduce=how)

        lowest = pool(pair_logits, "min")
        summary = torch.cat([pool(state, "mean"), pool(state, "max"), pool(pair_logits, "mean"), lowest], dim=1)
        # A group is as sound as its worst pair; the head learns the correction to that.
        return Prediction((lowest + self.group_head(summary)).squeeze(1), pair_logits.squeeze(1))
