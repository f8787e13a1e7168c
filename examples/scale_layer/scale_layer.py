"""An example of a custom layer that defines its own forward and backward. It scales each input, then squashes it."""

from typing import Any

import torch
from torch import Tensor, nn


class SoftScaleFunction(torch.autograd.Function):
    """y = z / (1 + |z|), where z = x * scale."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, scale: Tensor) -> Tensor:
        context.save_for_backward(inputs, scale)
        scaled = inputs * scale
        return scaled / (1 + scaled.abs())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        inputs, scale = context.saved_tensors
        by_scaled = gradient / (1 + (inputs * scale).abs()).square()
        return by_scaled * scale, (by_scaled * inputs).sum((0, 1))


class SoftScale(nn.Module):
    def __init__(self, inputs: int, size: int, start: float = 1.0) -> None:
        super().__init__()
        if size != inputs:
            raise ValueError(f"it keeps its width, so its size must be {inputs}")
        self.scale = nn.Parameter(torch.full((size,), float(start)))

    def forward(self, steps: Tensor) -> Tensor:
        return SoftScaleFunction.apply(steps, self.scale)
