"""The engines that only tabular networks use: one splits layers across ranks, the other trains several networks."""

from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from groupcheck.config.training import TrainingSettings
from groupcheck.errors import InputError
from groupcheck.store import tensorfile
from groupcheck.tabular.stacks import Stacks, TableBatch
from groupcheck.training.engine import Engine
from groupcheck.training.task import Task


class MultiNetwork(Engine):
    """Runs one network at a time in each step, so only its activations are in memory. Ranks divide the data."""

    @classmethod
    def check(cls, network: nn.Module, settings: TrainingSettings, rank_count: int) -> None:
        if not isinstance(network, Stacks):
            raise InputError("multiNetwork trains table and sequence networks. Remove training.engine.")

    def backward(self, batch: TableBatch, task: Task) -> Tensor:
        losses = [self._backward_through(self.network, own, task) for own in batch.by_network()]
        if self.ranks.count > 1:
            gradients = [parameter.grad for parameter in self._parameters if parameter.grad is not None]
            total = self.sharing.add_up(torch.cat([gradient.flatten() for gradient in gradients]))
            for gradient, own in zip(gradients, total.split([each.numel() for each in gradients]), strict=True):
                gradient.copy_(own.view_as(gradient))
        return torch.stack(losses).sum()


class ModelParallel(Engine):
    """Pipeline parallelism (GPipe): each rank holds consecutive layers, and micro-batches flow through the ranks.

    torch.distributed.pipelining is not used, because its stages unpickle what they are sent.
    """

    divides_data = False

    @classmethod
    def check(cls, network: nn.Module, settings: TrainingSettings, rank_count: int) -> None:
        if not isinstance(network, Stacks) or len(network.chains) > 1:
            raise InputError("modelParallel divides one table or sequence network. Remove training.engine.")
        if settings.compression or settings.mixed_precision:
            raise InputError("modelParallel takes neither training.compression nor .mixedPrecision. Remove them.")
        layers = [layer for layer in next(iter(network.chains.values())) if _size(layer)]
        if len(set(layers)) < len(layers):
            raise InputError("modelParallel cannot use one layer twice. Give each layer a name of its own.")
        if not 2 <= rank_count <= len(layers):
            raise InputError(
                f"modelParallel needs two ranks or more, and a layer for each. There are {len(layers)} layers and "
                f"{rank_count} ranks. Change training.workers."
            )

    def place(self, network: nn.Module) -> nn.Module:
        assert isinstance(network, Stacks)
        ((self._name, chain),) = network.chains.items()
        stages = _stages(chain, self.ranks.count)
        owners = {
            name: rank for rank, stage in enumerate(stages) for name, own in network.layers.items() if own in stage
        }
        self._owners = {
            f"layers.{name}.{key}": (rank, tensor.to("meta"))
            for name, rank in owners.items()
            for key, tensor in network.layers[name].state_dict().items()
        }
        for name, rank in owners.items():
            if rank != self.ranks.rank:
                del network.layers[name]
        network.chains[self._name] = own = stages[self.ranks.rank]
        network.to(self.ranks.device)

        self._stage = nn.Sequential(*own)
        self._rows_a_part = -(-self.settings.batch_size // network.config.training.micro_batches)
        self._is_last = self.ranks.rank == self.ranks.count - 1
        return network

    def backward(self, batch: TableBatch, task: Task) -> Tensor:
        starts = range(0, max(batch.examples, 1), self._rows_a_part)
        parts = [batch.map(itemgetter(slice(start, start + self._rows_a_part))) for start in starts]
        passes = [self._forward(part) for part in parts]
        total = torch.zeros((), device=self.ranks.device)
        for part, (inputs, outputs) in zip(parts, passes, strict=True):
            if self._is_last:
                loss = task.loss({self._name: outputs}, part)
                loss.backward()
                total = total + loss.detach()
            else:
                dist.recv(gradient := torch.empty_like(outputs), self.ranks.rank + 1)
                outputs.backward(gradient)
            if self.ranks.rank:
                assert inputs.grad is not None
                dist.send(inputs.grad, self.ranks.rank - 1)
        return total

    @torch.no_grad()
    def predict(self, batch: TableBatch) -> Any:
        outputs = self._forward(batch)[1]
        return {self._name: outputs} if self._is_last else None

    def _forward(self, batch: TableBatch) -> tuple[Tensor, Tensor]:
        """Take values from the rank before, and pass this stage's outputs on to the next. Return both."""
        rank, inputs = self.ranks.rank, batch.inputs[self._name]
        shape = torch.zeros(3, dtype=torch.int64, device=self.ranks.device)
        if rank:
            dist.recv(shape, rank - 1)
            dist.recv(inputs := inputs.new_empty(shape.tolist()), rank - 1)
            inputs.requires_grad_()
        outputs = self._stage(inputs).contiguous()  # a recurrent layer's output is not, and could not be sent
        if not self._is_last:
            dist.send(shape.new_tensor(outputs.shape), rank + 1)
            dist.send(outputs.detach(), rank + 1)
        return inputs, outputs

    def all_weights(self) -> tensorfile.Arrays:
        weights, local = super().all_weights(), self.network.state_dict()
        for name, (rank, like) in self._owners.items():
            tensor = local[name] if name in local else torch.empty_like(like, device=self.ranks.device)
            dist.broadcast(tensor, rank)
            if self.ranks.rank == 0:  # only rank 0 writes the model file
                weights[name] = tensor.cpu().numpy()
        return weights


def _stages(chain: list[nn.Module], count: int) -> list[list[nn.Module]]:
    """Cut the chain into `count` stages with similar numbers of parameters. Every stage gets some parameters."""
    layers = [at for at, module in enumerate(chain) if _size(module)]
    before = np.cumsum([0, *(_size(chain[at]) for at in layers)])
    firsts = [0]
    for stage in range(1, count):
        nearest = int(np.abs(before - before[-1] * stage / count).argmin())
        firsts.append(min(max(nearest, firsts[-1] + 1), len(layers) - count + stage))
    return [chain[start:end] for start, end in pairwise([0, *(layers[at] for at in firsts[1:]), len(chain)])]


def _size(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())
