"""The self-taught model: two small networks that need no labels. training.self_taught fits them.

Each has units that weigh how alike two records' fields are, which are learnt from the data. Its head combines those
with the links and the sizes. The head starts from fixed weights, which verdicts and labels then correct. `inputs` gives
what the head reads, and STARTS says for each input where its weight starts and how far it may be moved.
"""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from groupcheck.features.dataset import field_feature_names
from groupcheck.features.state import FeatureState
from groupcheck.features.structure import PAIR_FEATURES
from groupcheck.models.base import GroupNetwork, Standardize
from groupcheck.models.batch import GroupBatch, Prediction
from groupcheck.models.join_batch import JoinBatch
from groupcheck.models.link_evidence import GROUP_SIZE, link_evidence
from groupcheck.models.pooling import scatter

_RULED_OUT = -20.0


class Start(NamedTuple):
    weight: float
    spread: float  # the standard deviation of its prior


class Correctable(nn.Module):
    """A linear head over some named inputs, followed by one input for each comparison of the fields."""

    STARTS: ClassVar[dict[str, Start]]
    FIELDS_SPREAD: ClassVar[float]  # of the sum of the fields' terms, however many there are

    def __init__(self, field_inputs: int) -> None:
        super().__init__()
        self.head = nn.Parameter(torch.tensor([own.weight for own in self.STARTS.values()] + [0.0] * field_inputs))
        field_spread = self.FIELDS_SPREAD / max(field_inputs, 1) ** 0.5
        self.spreads = [own.spread for own in self.STARTS.values()] + [field_spread] * field_inputs


class PairJudge(Correctable):
    """The logit that two records of one group are the same entity."""

    STARTS: ClassVar = {
        "bias": Start(2.7, 0.7),  # the units are fitted on even classes, but most pairs in a group are true
        "likeness": Start(0.5, 0.1),
        "closeLikeness": Start(0.5, 0.1),
        "links": Start(2.0, 0.3),
        "groupSize": Start(0.0, 0.15),
    }
    FIELDS_SPREAD = 1.0

    def __init__(self, features: FeatureState) -> None:
        width = len(field_feature_names(features))
        super().__init__(width)
        self.standardize, self.likeness = Standardize(width), nn.Linear(width, 2)
        self._fields = slice(len(PAIR_FEATURES), len(PAIR_FEATURES) + width)
        self._has_links, self._marks_bridges = features.evidence != "groups", features.marks_bridges

    def inputs(self, features: Tensor) -> Tensor:
        fields, log_size = self.standardize(features[:, self._fields]), features[:, GROUP_SIZE]
        is_shown = log_size > 0  # the Scorer may be given no links
        links = link_evidence(features, self._marks_bridges) * self._has_links
        of_group = torch.stack([links, (log_size - 3) * is_shown], dim=1)
        return torch.cat([torch.ones_like(features[:, :1]), self.likeness(fields), of_group, fields], dim=1)


class SelfTaught(GroupNetwork):
    """Pools the pairs' logits into records and groups. A group is judged by its mean pair and its worst record."""

    def __init__(self, features: FeatureState) -> None:
        super().__init__()
        self.standardize, self.pairs = nn.ModuleDict(), PairJudge(features)
        self.group_head = nn.Parameter(torch.tensor([-3.45, 0.75, 0.25, -0.15]))

    def forward(self, batch: GroupBatch) -> Prediction:
        logits, groups = self.pairs.inputs(batch.pair_features) @ self.pairs.head, len(batch.sizes)
        by_record = scatter(logits.repeat(2), batch.pairs.flatten(), dim_size=len(batch.node_group), reduce="mean")
        mean = scatter(logits, batch.pair_group, dim_size=groups, reduce="mean")
        worst = scatter(by_record, batch.node_group, dim_size=groups, reduce="min")
        pooled = torch.stack([torch.ones_like(mean), mean, worst, batch.sizes.log()], dim=1)
        return Prediction(pooled @ self.group_head, logits)


class SelfTaughtJoin(Correctable):
    """The logit that a cluster and its suitor are the same entity. It leaves the parts of one group to splitting."""

    STARTS: ClassVar = {
        "bias": Start(-0.6, 1.5),
        "likeness": Start(1.0, 0.3),
        "bestLikeness": Start(0.0, 0.2),
        "coverage": Start(1.0, 0.3),
        "rivals": Start(-0.5, 0.3),
        "smallerSize": Start(-0.75, 0.3),
        "largerSize": Start(0.0, 0.3),
        "shareOfPairs": Start(0.0, 0.3),
        "linked": Start(0.0, 0.5),
    }
    FIELDS_SPREAD = 2.0
    size_caution = 0.0  # it is among the inputs

    def __init__(self, features: FeatureState) -> None:
        width = len(field_feature_names(features))
        super().__init__(2 * width)
        self.standardize, self.likeness = Standardize(width), nn.Linear(width, 1)

    def inputs(self, batch: JoinBatch, with_rivals: bool = True) -> Tensor:
        mean, highest = batch.pooled.chunk(2, dim=1)
        fields = [self.standardize(own[:, 2:]) for own in (mean, highest)]
        likeness, best = (self.likeness(own)[:, 0] for own in fields)
        smaller, larger = batch.shape[:, :2].aminmax(dim=1)
        # A record has up to three candidates in one cluster. The more of those there are, the more the two are alike.
        coverage = batch.shape[:, 4] - smaller.exp().clamp(max=99).mul(3).log()
        odds = (likeness + coverage).clamp(max=20).double().exp() * ~self.in_one_group(batch) * with_rivals
        rivals = (
            (scatter(odds, batch.owner, dim_size=batch.examples)[batch.owner] - odds)
            .clamp(min=0)
            .log1p()
            .to(likeness.dtype)
        )
        named = [torch.ones_like(likeness), likeness, best - likeness, coverage, rivals, smaller, larger - 1.5]
        named += [batch.rivalry[:, 2].log() * with_rivals + 1, highest[:, 0]]
        return torch.cat([torch.stack(named, dim=1), *fields], dim=1)

    @staticmethod
    def in_one_group(batch: JoinBatch) -> Tensor:
        return batch.shape[:, -1] > 0

    def forward(self, batch: JoinBatch) -> Tensor:
        """Return two rows of logits, without and with the rivals."""
        logits = torch.stack([self.inputs(batch, with_rivals) @ self.head for with_rivals in (False, True)])
        return logits.masked_fill(self.in_one_group(batch), _RULED_OUT)
