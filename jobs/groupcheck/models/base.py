"""The base classes of group networks. Each standardises its inputs, and has a group head and a pair head."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from groupcheck.features.dataset import learnt_feature_names
from groupcheck.features.state import FeatureState
from groupcheck.models.batch import GroupBatch, Prediction

Batch = TypeVar("Batch", bound=tuple)


class Standardize(nn.Module):
    """Scales features by their training mean and standard deviation, and zeroes any that were constant in training."""

    LIMIT = 6.0
    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    @staticmethod
    def moments(features: Tensor) -> Tensor:
        """Return each feature's count, sum and sum of squares. These can be added up over batches and ranks."""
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
    """A network that scores groups: `forward` maps a GroupBatch, which may be empty, to a Prediction."""

    # Whether the pair head's loss counts in choosing the best epoch.
    judged_on_pairs = True
    # Whether it trains with extra weight on the pairs of different entities.
    learns_from_few_groups = False
    standardize: nn.ModuleDict  # keyed by the GroupBatch attribute that each one scales

    def raw_inputs(self, batch: GroupBatch, name: str) -> Tensor:
        """The leading columns of that attribute, as many as the network has weights for."""
        return getattr(batch, name)[:, : self.standardize[name].get_buffer("mean").shape[0]]

    def standardized(self, batch: GroupBatch, name: str) -> Tensor:
        return self.standardize[name](self.raw_inputs(batch, name))

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return the optimiser's parameter groups."""
        return [{"params": list(self.parameters())}]


class GroupOnlyNetwork(GroupNetwork):
    """A network that judges only whole groups. A logistic regression beside it gives repair its pair probabilities."""

    PAIR_HEAD_RATE = 0.02  # the pair head's learning rate, independent of the network's
    judged_on_pairs = False

    def __init__(self, features: FeatureState) -> None:
        super().__init__()
        pair_width = len(learnt_feature_names(features))
        self.standardize = nn.ModuleDict({"pair_features": Standardize(pair_width)})
        self.pair_head = nn.Linear(pair_width, 1)
        self._has_links = features.evidence != "groups"

    def forward(self, batch: GroupBatch) -> Prediction:
        return Prediction(self.group_logits(batch), self.pair_head(self.standardized(batch, "pair_features"))[:, 0])

    def parameter_groups(self) -> list[dict[str, Any]]:
        body = [parameter for name, parameter in self.named_parameters() if not name.startswith("pair_head.")]
        return [{"params": body}, {"params": list(self.pair_head.parameters()), "lr": self.PAIR_HEAD_RATE}]

    def group_logits(self, batch: GroupBatch) -> Tensor:
        raise NotImplementedError

    def edges(self, batch: GroupBatch) -> tuple[Tensor, Tensor]:
        """Return the links in both directions, and a mask of the pairs that are links.

        If the model uses no links from the matcher, every compared pair counts as a link.
        """
        kept = batch.pair_linked if self._has_links else torch.ones_like(batch.pair_linked)
        links = batch.pairs[:, kept]
        return torch.cat([links, links.flip(0)], dim=1), kept


def as_weights_of(network: nn.Module, batch: Batch) -> Batch:
    """Give the numbers in a batch the precision of the network's weights."""
    dtype = next(network.parameters()).dtype
    return type(batch)(*(tensor.to(dtype) if tensor.is_floating_point() else tensor for tensor in batch))


@contextmanager
def on_one_thread() -> Iterator[None]:
    """Every core has a task or a rank of its own. The caller's setting is put back."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def in_full_precision(recurrent: Callable[[torch.Tensor], Any], steps: torch.Tensor) -> torch.Tensor:
    """Run a fused recurrent layer outside autocast, and return its states.

    On many CPUs, torch's LSTM fails in bfloat16.
    """
    with torch.autocast(steps.device.type, enabled=False):
        return recurrent(steps.to(torch.promote_types(steps.dtype, torch.float32)))[0]
