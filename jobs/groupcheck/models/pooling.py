"""Pooling rows by owner, for owners that stay the same over many layers."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag
from torch_geometric.utils import scatter


class Segments(NamedTuple):
    owners: Tensor  # a column for each row, with the one or more owners that pool it
    sizes: Tensor  # of each owner
    sorted_rows: Tensor

    @classmethod
    def of(cls, owners: Tensor, count: int) -> "Segments":
        flat = owners.flatten()
        return cls(owners, torch.bincount(flat, minlength=count), flat.argsort(stable=True) % max(owners.shape[1], 1))

    def mean_and_max(self, values: Tensor) -> Tensor:
        total = sum(scatter(values, owner, dim_size=len(self.sizes)) for owner in self.owners)
        # On a CPU, a scatter takes several times as long to find the maximum.
        highest = embedding_bag(self.sorted_rows, values, self.sizes.cumsum(0) - self.sizes, mode="max")
        return torch.cat([total / self.sizes.clamp(min=1)[:, None], highest], dim=1)
