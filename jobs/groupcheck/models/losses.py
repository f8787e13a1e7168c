"""The losses of the two heads, for labels that may cover only some of a group's records."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from groupcheck.features.dataset import UNKNOWN
from groupcheck.models.batch import WRONG, GroupBatch, Prediction


def loss_terms(prediction: Prediction, batch: GroupBatch, caution: float = 0) -> tuple[Tensor, Tensor]:
    """Each head's summed loss and summed weight. They stay apart so that ranks can divide by the weight over all."""
    of_groups = group_losses(prediction.group_logits, batch.labels == WRONG, batch.visibility)
    same = (batch.pair_labels == 1).float().expand_as(prediction.pair_logits)
    of_pairs = binary_cross_entropy_with_logits(prediction.pair_logits, same, reduction="none")
    # Unweighted, the pairs of a large group would drown all the rest.
    weights = (batch.visibility > 0).float(), (batch.pair_labels != UNKNOWN) / batch.sizes[batch.pair_group]
    losses = [
        ((loss + caution * logits.square()) * weight).sum(-1).mean()
        for loss, logits, weight in zip((of_groups, of_pairs), prediction, weights, strict=True)
    ]
    return torch.stack(losses), torch.stack([weight.sum() for weight in weights])


def group_losses(logits: Tensor, shown_wrong: Tensor, visibility: Tensor) -> Tensor:
    """The negative log-likelihood of what the labels show.

    A group whose labels agree is either correct, or wrong in a way that they miss. Training only on the groups that
    labels settle would teach that large groups are always wrong, as only small ones are ever labelled throughout.
    """
    correct, wrong = logsigmoid(logits), logsigmoid(-logits)
    missed = torch.log1p(-visibility).clamp(min=-1e4)
    return -torch.where(shown_wrong, wrong, torch.logaddexp(correct, wrong + missed))
