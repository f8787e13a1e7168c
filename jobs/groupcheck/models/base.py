"""What every group network has: standardised inputs and a loss."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from groupcheck.features.dataset import UNKNOWN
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
        return ((features - self.mean) * self.scale).clamp(-self.LIMIT, self.LIMIT)


class GroupNetwork(nn.Module):
    """`forward` maps a GroupBatch, which may be empty, to a Prediction."""

    standardize: Standardize

    def inputs(self, batch: GroupBatch) -> Tensor:
        """The features that `standardize` is fitted on."""
        raise NotImplementedError


def loss_terms(prediction: Prediction, batch: GroupBatch) -> tuple[Tensor, Tensor]:
    """Each head's summed loss and summed weight. They stay apart so that ranks can divide by the weight over all."""
    terms = [_term(prediction.group_logits, batch.labels, torch.ones_like(prediction.group_logits))]
    if prediction.pair_logits is not None:
        # By weight, the pairs of a large group would drown all the rest.
        terms.append(_term(prediction.pair_logits, batch.pair_labels, 1 / batch.sizes[batch.pair_group]))
    losses, weights = zip(*terms, strict=True)
    return torch.stack(losses), torch.stack(weights)


def _term(logits: Tensor, labels: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    weights = weights * (labels != UNKNOWN)
    return binary_cross_entropy_with_logits(logits, (labels == 1).float(), weights, reduction="sum"), weights.sum()
