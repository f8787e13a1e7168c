"""The losses of the two heads, for labels that may cover only some of a group's records."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from groupcheck.models.batch import WRONG, GroupBatch, Prediction


def summed_losses(
    prediction: Prediction, batch: GroupBatch, caution: float = 0, class_weights: tuple[float, float] = (1, 1)
) -> Tensor:
    """Return the summed loss of the group head and of the pair head. `caution` penalises squared logits.

    `class_weights` scale the loss of the pairs of different entities, and of those of one.

    The sums are not yet divided by their weights, so that each rank can divide by the total weight of all ranks.
    """
    logits = [own.float() for own in prediction]
    of_groups = group_losses(logits[0], batch.labels == WRONG, batch.visibility)
    same = (batch.pair_labels == 1).float().expand_as(logits[1])
    of_pairs = binary_cross_entropy_with_logits(logits[1], same, reduction="none")
    of_pairs = of_pairs * torch.where(same > 0, class_weights[1], class_weights[0])
    terms = zip((of_groups, of_pairs), logits, (batch.visibility > 0, batch.pair_weights), strict=True)
    sums = [(loss.addcmul(own, own, value=caution) * weight).sum(-1) for loss, own, weight in terms]
    return torch.stack(sums).view(2, -1).mean(1)  # over the rows of a Prediction in training


def mean_loss(losses: Tensor, weights: Tensor) -> Tensor:
    return (losses / weights.clamp(min=1e-12)).sum()


def group_losses(logits: Tensor, shown_wrong: Tensor, visibility: Tensor) -> Tensor:
    """Return each group's negative log-likelihood of what its labels show.

    A group whose labels agree is either correct, or wrong in a way that the labels miss. Training only on groups that
    the labels prove correct or wrong would teach that large groups are always wrong, because only small groups are ever
    fully labelled.
    """
    correct, wrong = logsigmoid(logits), logsigmoid(-logits)
    missed = torch.log1p(-visibility).clamp(min=-1e4)
    return -torch.where(shown_wrong, wrong, torch.logaddexp(correct, wrong + missed))
