"""Pooling rows by owner, for owners that stay the same over many layers."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag
from torch_geometric.utils import scatter


def at_least_float32(values: Tensor) -> Tensor:
    """For pooling under mixed precision, where autocast leaves scatters and embedding_bag in bfloat16.

    CUDA has no bfloat16 backward pass for embedding_bag's maximum. And its scatters round after each addition, so that
    a count in bfloat16 stops growing at 256.
    """
    return values.to(torch.promote_types(values.dtype, torch.float32))


class Segments(NamedTuple):
    owners: Tensor  # a column for each row, with the one or more owners that pool it
    sizes: Tensor  # of each owner
    sorted_rows: Tensor
    starts: Tensor  # of each owner in sorted_rows

    @classmethod
    def of(cls, owners: Tensor, count: int) -> "Segments":
        flat = owners.flatten()
        sizes = torch.bincount(flat, minlength=count)
        rows = torch.arange(owners.shape[1], device=owners.device).repeat(owners.shape[0])
        return cls(owners, sizes, rows[flat.argsort(stable=True)], sizes.cumsum(0) - sizes)

    def mean_and_max(self, values: Tensor) -> Tensor:
        return self._mean_and_max(at_least_float32(values)).to(values.dtype)

    def _mean_and_max(self, values: Tensor) -> Tensor:
        # On a CPU, a scatter takes several times as long to find the maximum.
        highest = embedding_bag(self.sorted_rows, values, self.starts, mode="max")
        if not torch.is_grad_enabled():  # fewer operations, but a slower backward pass
            return torch.cat([embedding_bag(self.sorted_rows, values, self.starts, mode="mean"), highest], dim=1)
        total = sum(scatter(values, owner, dim_size=len(self.sizes)) for owner in self.owners)
        return torch.cat([total / self.sizes.clamp(min=1)[:, None], highest], dim=1)
