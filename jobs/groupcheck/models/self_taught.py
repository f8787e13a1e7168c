"""Scores with the self-taught models that releases 0.2 and 0.3 stored: two linear heads. None is trained any more."""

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
from groupcheck.models.pretrained import worst_record


class _Linear(nn.Module):
    """Units that weigh how alike the fields are, and a head over some other inputs and copies of the fields."""

    def __init__(self, features: FeatureState, units: int, inputs: int, copies: int) -> None:
        super().__init__()
        self.width = len(field_feature_names(features))
        self.head = nn.Parameter(torch.zeros(inputs + copies * self.width))
        self.standardize, self.likeness = Standardize(self.width), nn.Linear(self.width, units)


class SelfTaught(GroupNetwork):
    """A group is judged by its mean pair and its worst record."""

    def __init__(self, features: FeatureState) -> None:
        super().__init__()
        self.standardize, self.pairs, self._features = nn.ModuleDict(), _Linear(features, 2, 5, 1), features
        self.group_head = nn.Parameter(torch.zeros(4))

    def forward(self, batch: GroupBatch) -> Prediction:
        features, groups = batch.pair_features, len(batch.sizes)
        fields = self.pairs.standardize(features[:, len(PAIR_FEATURES) :][:, : self.pairs.width])
        links = link_evidence(features, self._features.marks_bridges) * (self._features.evidence != "groups")
        of_group = torch.stack([links, (features[:, GROUP_SIZE] - 3) * (features[:, GROUP_SIZE] > 0)], dim=1)
        inputs = [torch.ones_like(features[:, :1]), self.pairs.likeness(fields), of_group, fields]
        logits = torch.cat(inputs, dim=1) @ self.pairs.head
        mean = scatter(logits, batch.pair_group, dim_size=groups, reduce="mean")
        worst = worst_record(logits, batch.pairs, batch.node_group, groups)
        pooled = torch.stack([torch.ones_like(mean), mean, worst, batch.sizes.log()], dim=1)
        return Prediction(pooled @ self.group_head, logits)


class SelfTaughtJoin(_Linear):
    size_caution = 0.0  # it is among the inputs

    def __init__(self, features: FeatureState) -> None:
        super().__init__(features, 1, 9, 2)

    def forward(self, batch: JoinBatch) -> Tensor:
        """Return two rows of logits, without and with the rivals."""
        mean, highest = batch.pooled.chunk(2, dim=1)
        fields = [self.standardize(pooled[:, 2:]) for pooled in (mean, highest)]
        likeness, best = (self.likeness(pooled)[:, 0] for pooled in fields)
        smaller, larger = batch.shape[:, :2].aminmax(dim=1)
        # A record has up to three candidates in one cluster. The more of those there are, the more the two are alike.
        coverage = batch.shape[:, 4] - smaller.exp().clamp(max=99).mul(3).log()
        odds = (likeness + coverage).clamp(max=20).double().exp() * ~batch.in_one_group
        rivals = (scatter(odds, batch.owner, batch.examples)[batch.owner] - odds).clamp(min=0).log1p().to(likeness)
        logits = []
        for in_view in (0, 1):
            named = [torch.ones_like(likeness), likeness, best - likeness, coverage, rivals * in_view]
            named += [smaller, larger - 1.5, batch.rivalry[:, 2].log() * in_view + 1, highest[:, 0]]
            logits.append(torch.cat([torch.stack(named, dim=1), *fields], dim=1) @ self.head)
        return batch.across_groups(torch.stack(logits))
