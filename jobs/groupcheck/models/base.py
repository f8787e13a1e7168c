"""What every group network has: standardised inputs and two heads."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from groupcheck.features.dataset import pair_feature_names
from groupcheck.features.state import FeatureState
from groupcheck.models.batch import GroupBatch, Prediction


class Standardize(nn.Module):
    """Scales features by their mean and spread in training, and mutes those that never varied there."""

    LIMIT = 6.0
    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    @staticmethod
    def moments(features: Tensor) -> Tensor:
        """Count, sum and sum of squares, which add up over batches and ranks."""
        features = features.double()
        return torch.stack([torch.ones_like(features).sum(0), features.sum(0), features.square().sum(0)])

    def fit(self, moments: Tensor) -> None:
        mean, mean_square = moments[1:] / moments[0].clamp(min=1)
        spread = (mean_square - mean.square()).clamp(min=0).sqrt()
        self.mean.copy_(mean)
        self.scale.copy_(torch.where(spread > 1e-6, 1 / spread, 0))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean).mul_(self.scale).clamp_(-self.LIMIT, self.LIMIT)


class GroupNetwork(nn.Module):
    """`forward` maps a GroupBatch, which may be empty, to a Prediction."""

    # Whether the pair head's loss has a say in which epoch is the best.
    judged_on_pairs = True
    standardize: nn.ModuleDict  # by the member of GroupBatch that each is fitted on

    def standardized(self, batch: GroupBatch, name: str) -> Tensor:
        return self.standardize[name](getattr(batch, name))

    def parameter_groups(self) -> list[dict[str, Any]]:
        """For the optimiser."""
        return [{"params": list(self.parameters())}]


class GroupOnlyNetwork(GroupNetwork):
    """A network that judges only whole groups. A logistic regression beside it gives repair its pair probabilities."""

    PAIR_HEAD_RATE = 0.02  # whatever learning rate suits the network
    judged_on_pairs = False

    def __init__(self, features: FeatureState) -> None:
        super().__init__()
        pair_width = len(pair_feature_names(features))
        self.standardize = nn.ModuleDict({"pair_features": Standardize(pair_width)})
        self.pair_head = nn.Linear(pair_width, 1)
        self._has_links = features.evidence != "groups"

    def forward(self, batch: GroupBatch) -> Prediction:
        return Prediction(self.group_logits(batch), self.pair_head(self.standardized(batch, "pair_features"))[:, 0])

    def parameter_groups(self) -> list[dict[str, Any]]:
        own = [parameter for name, parameter in self.named_parameters() if not name.startswith("pair_head.")]
        return [{"params": own}, {"params": list(self.pair_head.parameters()), "lr": self.PAIR_HEAD_RATE}]

    def group_logits(self, batch: GroupBatch) -> Tensor:
        raise NotImplementedError

    def edges(self, batch: GroupBatch) -> tuple[Tensor, Tensor]:
        """The links both ways, and which of the pairs they are. With no matcher's links, every pair is one."""
        kept = batch.pair_linked if self._has_links else torch.ones_like(batch.pair_linked)
        links = batch.pairs[:, kept]
        return torch.cat([links, links.flip(0)], dim=1), kept


def in_full_precision(recurrent: Callable[[torch.Tensor], Any], steps: torch.Tensor) -> torch.Tensor:
    """A fused recurrent layer's states, outside autocast: on many CPUs torch's LSTM fails in bfloat16."""
    with torch.autocast(steps.device.type, enabled=False):
        return recurrent(steps.to(torch.promote_types(steps.dtype, torch.float32)))[0]
