"""pair-gnn as it was up to release 0.3, with no pretraining. Models, datasets and checkpoints of that time use it."""

import math
from collections.abc import Callable
from functools import partial
from itertools import chain

import torch
from torch import Tensor, nn

from groupcheck.config.architectures import ModelConfig, PairGnnConfig
from groupcheck.features.dataset import pair_feature_fields
from groupcheck.features.state import FeatureState
from groupcheck.models.base import GroupNetwork, Standardize
from groupcheck.models.batch import GroupBatch, Prediction
from groupcheck.models.link_evidence import LINKED, link_evidence
from groupcheck.models.pooling import Segments, at_least_float32, scatter

# A pair's logit starts this far above 0 if the links say that it is true, and this far below if they say nothing.
LINK_PRIOR = 2.0
_PAIRS_UPDATED_AT_ONCE = 2**15  # when a giant group is scored: an update takes eight times the memory of the state


def learns_from_few_groups(config: ModelConfig, features: FeatureState) -> bool:
    """A dataset of earlier features trains as it did when it was built, so that its checkpoints still resume."""
    return isinstance(config, PairGnnConfig) and features.version >= 3


def _mlp(inputs: int, hidden: int, outputs: int, dropout: float = 0) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, outputs))


def _in_pieces(module: nn.Module, step: Callable[..., Tensor], *by_pair: Tensor) -> Tensor:
    """Apply a step that treats each pair on its own. Outside training, only its result is ever held for all pairs."""
    if module.training or by_pair[0].shape[0] <= _PAIRS_UPDATED_AT_ONCE:
        return step(*by_pair)
    results = (step(*piece) for piece in zip(*(rows.split(_PAIRS_UPDATED_AT_ONCE) for rows in by_pair), strict=True))
    first = next(results)
    found = first.new_empty(len(by_pair[0]), *first.shape[1:])
    for number, result in enumerate(chain([first], results)):
        found[number * len(first) :][: len(result)] = result
    return found


class PairRound(nn.Module):
    """One round of message passing: each record pools its pairs, then each pair is updated from its two records."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.to_record = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Dropout(dropout))
        self.to_pair = _mlp(3 * width, width, width)

    def forward(self, state: Tensor, pairs: Tensor, by_record: Segments) -> Tensor:
        records = self.to_record(by_record.mean_and_max(state))
        return _in_pieces(self, partial(self._updated, records), state, *pairs.unbind())

    def _updated(self, records: Tensor, state: Tensor, first: Tensor, second: Tensor) -> Tensor:
        a, b = records.index_select(0, first), records.index_select(0, second)
        # Sum and distance, so that the order within a pair cannot matter.
        return state + self.to_pair(torch.cat([state, a + b, (a - b).abs()], dim=1))


class Member(nn.Module):
    """One network of the ensemble."""

    def __init__(self, config: PairGnnConfig, pair_width: int) -> None:
        super().__init__()
        width = config.hidden
        self.embed = _mlp(pair_width, width, width)
        self.rounds = nn.ModuleList(PairRound(width, config.dropout) for _ in range(config.layers))
        self.pair_head = _mlp(width, width, 1)
        self.group_head = _mlp(2 * width + 2, width, 1, config.dropout)

    def forward(
        self,
        prepare: Callable[[Tensor], Tensor],
        features: Tensor,
        batch: GroupBatch,
        by_record: Segments,
        by_group: Segments,
        prior: Tensor | float = 0,
    ) -> Prediction:
        state = _in_pieces(self, lambda rows: self.embed(prepare(rows)), features)
        for pair_round in self.rounds:
            state = pair_round(state, batch.pairs, by_record)
        pair_logits = at_least_float32(_in_pieces(self, self.pair_head, state)) + prior
        mean, lowest = (
            scatter(pair_logits, batch.pair_group, dim_size=len(batch.sizes), reduce=how) for how in ("mean", "min")
        )
        # The group's logit starts from that of its worst pair, and the head learns a correction.
        group_logits = lowest + self.group_head(torch.cat([by_group.mean_and_max(state), mean, lowest], dim=1))
        return Prediction(group_logits.squeeze(1), pair_logits.squeeze(1))


class PairGnn(GroupNetwork):
    feature_fields: Tensor

    def __init__(self, config: PairGnnConfig, features: FeatureState) -> None:
        super().__init__()
        self.config, self.field_count = config, len(features.fields)
        self.learns_from_few_groups = learns_from_few_groups(config, features)
        self._starts_from_links = self.learns_from_few_groups and features.evidence != "groups"
        self._marks_bridges = features.marks_bridges
        feature_fields = torch.tensor(pair_feature_fields(features))
        self.register_buffer("feature_fields", feature_fields, persistent=False)
        self.standardize = nn.ModuleDict({"pair_features": Standardize(len(feature_fields))})
        self.members = nn.ModuleList(Member(config, len(feature_fields)) for _ in range(config.ensemble))

    def forward(self, batch: GroupBatch) -> Prediction:
        features = self.raw_inputs(batch, "pair_features")
        prepare: Callable[[Tensor], Tensor] = self.standardize["pair_features"]
        if self.training:  # the standardised features are disturbed first
            features, prepare = prepare(features), nn.Identity()
        by_record = Segments.of(batch.pairs, batch.node_group.shape[0])
        by_group = Segments.of(batch.pair_group[None], len(batch.sizes))
        prior, each = self._prior(batch.pair_features), []
        for member in self.members:
            own, own_prior = self._disturbed(features, prior, batch) if self.training else (features, prior)
            each.append(member(prepare, own, batch, by_record, by_group, own_prior))
        stacked = [torch.stack(logits) for logits in zip(*each, strict=True)]
        # In training, each member gets its own loss. That keeps the members different, so averaging them helps.
        return Prediction(*(logits if self.training else logits.mean(0) for logits in stacked))

    def _prior(self, raw: Tensor) -> Tensor:
        # In training, many parts would settle the pairs of strangers, and leave the network none to learn from.
        evidence = link_evidence(raw, self._marks_bridges, most_parts=2 if self.training else math.inf)
        return (evidence * (LINK_PRIOR * self._starts_from_links))[:, None]

    def _disturbed(self, features: Tensor, prior: Tensor, batch: GroupBatch) -> tuple[Tensor, Tensor]:
        """Augment the features: blank random fields or the matcher's evidence, and shift every feature by noise.

        All pairs of a group get the same change. The contrasts inside the group remain, but the network cannot memorise
        the group.
        """
        blank = features.new_empty(len(batch.sizes), self.field_count + 1).uniform_() < self.config.dropout
        blank = blank[:, self.feature_fields]
        empty = self.standardize["pair_features"](features.new_zeros(features.shape[1]))
        shift = blank * empty + self.config.jitter * torch.randn_like(blank, dtype=features.dtype)
        kept = (~blank).to(features.dtype)[batch.pair_group]
        return torch.addcmul(shift[batch.pair_group], features, kept), prior * kept[:, LINKED, None]
