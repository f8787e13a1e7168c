"""Mean and max pooling of rows into their owners, such as pairs into their records or their group."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


def at_least_float32(values: Tensor) -> Tensor:
    """Upcast values before pooling, because autocast leaves scatters and embedding_bag in bfloat16.

    CUDA has no bfloat16 backward pass for embedding_bag's maximum. Its scatters also round after each addition, so a
    count in bfloat16 stops growing at 256.
    """
    return values.to(torch.promote_types(values.dtype, torch.float32))


def scatter(
    values: Tensor, owner: Tensor, dim_size: int, reduce: Literal["sum", "mean", "max", "min"] = "sum"
) -> Tensor:
    """Pool rows by their owner, as torch-geometric's scatter does. Importing that would cost each scoring task 2 s."""
    shape = (-1,) + (1,) * (values.dim() - 1)
    index, pooled = owner.view(shape).expand_as(values), values.new_zeros(dim_size, *values.shape[1:])
    if reduce in ("max", "min"):
        return pooled.scatter_reduce_(0, index, values, f"a{reduce}", include_self=False)
    pooled.scatter_add_(0, index, values)
    if reduce == "sum":
        return pooled
    counts = values.new_zeros(dim_size).scatter_add_(0, owner, torch.ones_like(owner, dtype=values.dtype))
    return pooled / counts.clamp(min=1).view(shape)


class Segments(NamedTuple):
    """An index of which rows belong to which owner. It is built once per batch, and every layer reuses it."""

    owners: Tensor  # a column for each row, with the one or more owners that pool it
    sizes: Tensor  # the number of rows of each owner
    sorted_rows: Tensor  # row numbers, sorted by owner
    starts: Tensor  # where each owner's rows start in sorted_rows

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
