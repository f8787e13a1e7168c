"""One or several named stacks of layers, as one torch module. Layers with the same name share their weights."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from groupcheck.errors import InputError
from groupcheck.tabular.config import RECURRENT, Network, TabularConfig
from groupcheck.tabular.layers import ACTIVATIONS, InputLayer, LastSteps, build_layer
from groupcheck.tabular.transform import Transform


class TableBatch(NamedTuple):
    """A batch of rows, as an input matrix and a target matrix for each network."""

    inputs: dict[str, Tensor]
    targets: dict[str, Tensor]
    total: float  # the rows in this step's batches on all ranks

    @classmethod
    def of(cls, encoded: Mapping[str, np.ndarray], transform: Transform, dtype: np.dtype, total: float) -> "TableBatch":
        inputs, targets = (
            {name: torch.from_numpy(transform.expand(encoded, own[at], dtype)) for name, own in transform.roles.items()}
            for at in range(2)
        )
        return cls(inputs, targets, total)

    @property
    def examples(self) -> int:
        return len(next(iter(self.inputs.values())))

    def pinned(self) -> "TableBatch":
        return self.map(Tensor.pin_memory)

    def to(self, device: torch.device) -> "TableBatch":
        return self.map(lambda matrix: matrix.to(device, non_blocking=True))

    def map(self, change: Callable[[Tensor], Tensor]) -> "TableBatch":
        inputs, targets = ({name: change(matrix) for name, matrix in own.items()} for own in self[:2])
        return TableBatch(inputs, targets, self.total)

    def by_network(self) -> Iterator["TableBatch"]:
        return (TableBatch({name: own}, {name: self.targets[name]}, self.total) for name, own in self.inputs.items())


class Stacks(nn.Module):
    """Maps a batch to rows x output steps x size for each network. With crossEntropy, the outputs are logits."""

    def __init__(self, config: TabularConfig, transform: Transform) -> None:
        super().__init__()
        self.config = config
        self.default_engine = "multiNetwork" if len(config.named) > 1 else None
        self.inputs, self.layers = nn.ModuleDict(), nn.ModuleDict()
        self.stateless = nn.ModuleList()
        # Plain lists of modules that are registered above, so that a shared layer's weights are stored only once.
        self.chains: dict[str, list[nn.Module]] = {}
        self._built_as: dict[str, tuple] = {}
        for name, network in config.named.items():
            self.chains[name] = self._chain(name, network, *_step_widths(config, name, transform))
        self.to(torch.float64 if config.double_precision else torch.float32)

    def forward(self, batch: TableBatch) -> dict[str, Tensor]:
        outputs = dict(batch.inputs)
        for name in outputs:
            for module in self.chains[name]:
                outputs[name] = module(outputs[name])
        return outputs

    def activated(self, name: str, output: Tensor) -> Tensor:
        """Apply the last layer's activation to an output, if `forward` left it out to return logits."""
        network = self.config.named[name]
        return ACTIVATIONS[network.layers[-1].activation]()(output) if network.loss == "crossEntropy" else output

    def summed_loss(self, name: str, output: Tensor, target: Tensor) -> Tensor:
        """Return the loss, summed over rows and output units and averaged over output steps."""
        network = self.config.named[name]
        output, target = output.to(target.dtype), target.view_as(output)
        if network.loss == "squaredError":
            losses = (output - target).square()
        elif network.layers[-1].activation == "softmax":
            losses = -target * output.log_softmax(-1)
        else:
            losses = binary_cross_entropy_with_logits(output, target, reduction="none")
        return losses.sum() / network.output_steps

    def _chain(self, name: str, network: Network, width: int, target_width: int) -> list[nn.Module]:
        chain = [_add(self.inputs, name, InputLayer(network, width))]
        for number, layer in enumerate(network.layers, 1):
            key = layer.name or (f"layer{number}" if self.config.network else f"{name}_layer{number}")
            size, is_recurrent = layer.size or target_width, layer.type in RECURRENT
            built_as = layer.type, width, size, is_recurrent and layer.activation, layer.options
            if self._built_as.setdefault(key, built_as) != built_as:
                raise InputError(f'The layers called "{key}" are one layer. Give them the same type, size and inputs.')
            chain.append(
                self.layers[key] if key in self.layers else _add(self.layers, key, build_layer(layer, width, size))
            )
            gives_logits = number == len(network.layers) and network.loss == "crossEntropy"
            after = [] if is_recurrent or gives_logits else [ACTIVATIONS[layer.activation]()]
            after += [nn.Dropout(layer.dropout)] if layer.dropout else []
            self.stateless.extend(after)
            chain, width = chain + after, size
        return [*chain, LastSteps(network.output_steps)]


def _add(modules: nn.ModuleDict, name: str, module: nn.Module) -> nn.Module:
    if hasattr(modules, name):
        raise InputError(f'torch reserves the name "{name}". Call that layer or network something else.')
    modules[name] = module
    return module


def _step_widths(config: TabularConfig, name: str, transform: Transform) -> tuple[int, int]:
    """Return the width of one step of the input and of the target. Raise if the network does not fit its columns."""
    network, key, roles = config.named[name], config.key_of(name), transform.roles[name]
    widths = []
    for what, columns, steps in (
        ("input", roles.inputs, network.steps),
        ("target", roles.targets, network.output_steps),
    ):
        ends = np.cumsum([transform.columns[column].width for column in columns])
        has_lists = any(transform.columns[column].length for column in columns)
        if ends[-1] % steps or not (has_lists or {*range(0, ends[-1], ends[-1] // steps)} <= {0, *ends.tolist()}):
            raise InputError(
                f"The {what} of {key} is {ends[-1]} numbers, which do not fall into {steps} like steps. "
                "List its columns in time order, with the same categories at each step."
            )
        widths.append(int(ends[-1]) // steps)
    last, targets = network.layers[-1], [transform.columns[column] for column in roles.targets]
    hint = "Put a target of categories in data.transform.dummycode"
    if last.size not in (None, widths[1]):
        raise InputError(
            f"The last layer of {key} has size {last.size}, and its target is {widths[1]} wide. {hint}, "
            'or leave "size" out.'
        )
    if any(column.buckets for column in targets):
        raise InputError(f"A target of {key} is hashed, which cannot be decoded. Recode it instead.")
    if last.activation in ("softmax", "sigmoid") and any(column.codes and not column.dummycode for column in targets):
        raise InputError(f"A {last.activation} cannot give the codes of the target of {key}. {hint}.")
    several = sum(column.dummycode for column in targets) > network.output_steps
    if last.activation == "softmax" and (widths[1] == 1 or several):
        raise InputError(
            f"The softmax of {key} chooses among the categories of one target. {hint}, and give each a network."
        )
    return widths[0], widths[1]
