"""The layers of table and sequence networks. Each maps rows x steps x inputs to rows x steps x size."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from groupcheck.config.registry import Registry
from groupcheck.errors import InputError
from groupcheck.models.base import Standardize, in_full_precision
from groupcheck.tabular.config import RECURRENT, Activation, Layer, Network

ACTIVATIONS: dict[Activation, Callable[[], nn.Module]] = {
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "sigmoid": nn.Sigmoid,
    "softmax": partial(nn.Softmax, dim=-1),
    "identity": nn.Identity,
}


class InputLayer(nn.Module):
    """Reshapes each flat row into steps x inputs, then applies standardisation (if configured) and dropout."""

    def __init__(self, network: Network, width: int) -> None:
        super().__init__()
        self.shape = network.steps, width
        self.standardize = Standardize(width) if network.input.standardize else None
        self.dropout = nn.Dropout(network.input.dropout)

    def forward(self, rows: Tensor) -> Tensor:
        steps = rows.unflatten(1, self.shape)
        return self.dropout(self.standardize(steps) if self.standardize else steps)


class LastSteps(nn.Module):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def forward(self, steps: Tensor) -> Tensor:
        return steps[:, -self.count :]


class _AnyActivation(nn.RNNBase):
    """A recurrent layer with any activation. torch's fused cells are used for tanh; others run step by step."""

    def __init__(self, inputs: int, size: int, activation: Activation) -> None:
        super().__init__(inputs, size, batch_first=True)  # type: ignore[call-arg, arg-type]
        self.activation, self.fused = ACTIVATIONS[activation](), activation == "tanh"

    def forward(self, steps: Tensor) -> Tensor:
        if self.fused and len(steps):
            return in_full_precision(super().forward, steps)
        input_weight, state_weight, input_bias, state_bias = self.parameters()
        state = memory = steps.new_zeros(len(steps), self.hidden_size)
        states = []
        for given in linear(steps, input_weight, input_bias).unbind(1):
            state, memory = self.cell(given, linear(state, state_weight, state_bias), state, memory)
            states.append(state)
        return torch.stack(states, dim=1)

    def cell(self, given: Tensor, carried: Tensor, state: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError


class Plain(_AnyActivation, nn.RNN):  # type: ignore[misc]
    def cell(self, given: Tensor, carried: Tensor, state: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        return self.activation(given + carried), memory


class Lstm(_AnyActivation, nn.LSTM):  # type: ignore[misc]
    def cell(self, given: Tensor, carried: Tensor, state: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        admit, keep, new, show = (given + carried).chunk(4, dim=1)
        memory = keep.sigmoid() * memory + admit.sigmoid() * self.activation(new)
        return show.sigmoid() * self.activation(memory), memory


class Gru(_AnyActivation, nn.GRU):  # type: ignore[misc]
    def cell(self, given: Tensor, carried: Tensor, state: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        gates = 2 * self.hidden_size
        reset, keep = (given[:, :gates] + carried[:, :gates]).sigmoid().chunk(2, dim=1)
        return keep * state + (1 - keep) * self.activation(given[:, gates:] + reset * carried[:, gates:]), memory


LAYERS = Registry[Callable[..., nn.Module]]("layer", {"dense": nn.Linear, "recurrent": Plain, "lstm": Lstm, "gru": Gru})


def build_layer(layer: Layer, inputs: int, size: int) -> nn.Module:
    """Build the module for one layer. A recurrent layer includes its activation; the caller adds that of any other."""
    make = LAYERS[layer.type]
    if layer.options and layer.type in LAYERS.built_in:
        raise InputError(f'A {layer.type} layer takes no "options". Remove them.')
    if layer.type in RECURRENT:
        return make(inputs, size, layer.activation)
    try:
        return make(inputs, size, **layer.options)
    except (TypeError, ValueError) as error:
        raise InputError(f'Cannot build the layer "{layer.type}" with the options {layer.options}: {error}') from None
