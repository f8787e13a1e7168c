"""Engines perform one update of the weights, either in a single process or across several ranks."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import LRScheduler

from groupcheck.config.registry import Registry
from groupcheck.config.training import TrainingSettings
from groupcheck.errors import InputError
from groupcheck.store import tensorfile
from groupcheck.training.gradient_sharing import DenseSharing, ThresholdSharing
from groupcheck.training.process_group import Ranks
from groupcheck.training.task import Task

_ONE_BUCKET_MB = 2**20


class Learning(NamedTuple):
    """How an engine optimises: the optimiser with its learning rate schedule, and gradient clipping."""

    schedule: Callable[[nn.Module], LRScheduler]  # builds the optimiser and schedule for this rank's parameters
    max_gradient_norm: float | None = None


class Engine:
    """The single-process engine, and the base class of the others.

    If `learning` is None the engine only evaluates, and keeps no gradients.
    """

    divides_data: ClassVar[bool] = True  # if False, every rank is given the same batches

    def __init__(self, network: nn.Module, learning: Learning | None, settings: TrainingSettings, ranks: Ranks) -> None:
        self.check(network, settings, ranks.count)
        self.learning, self.settings, self.ranks = learning, settings, ranks
        self.network = self.place(network)
        self._parameters = list(self.network.parameters())
        if learning is None:
            self.network.eval().requires_grad_(False)
            return
        self.schedule = learning.schedule(self.network)
        self.optimizer = self.schedule.optimizer
        sharers = ranks if self.divides_data else ranks.apart()
        self.sharing = DenseSharing(self.network, sharers)
        if settings.compression and sharers.count > 1:
            self.sharing = ThresholdSharing(self.network, sharers, settings.compression.threshold)

    @classmethod
    def check(cls, network: nn.Module, settings: TrainingSettings, rank_count: int) -> None:
        """Raise an InputError if this engine cannot train the network with these settings and ranks."""
        if rank_count > 1:
            raise InputError(f"This engine runs in one process, not {rank_count}. Remove training.engine or .workers.")

    def place(self, network: nn.Module) -> nn.Module:
        """Move this rank's part of the network to its device, and return that part."""
        return network.to(self.ranks.device)

    def backward(self, batch: Any, task: Task) -> Tensor:
        """Compute the step's gradients, leave them on the parameters, and return this rank's part of the loss."""
        return self._backward_through(self.network, batch, task)

    def step(self, batch: Any, task: Task) -> Tensor:
        assert self.learning, "an engine in testing mode takes no steps"
        for parameter in self._parameters:
            parameter.grad = None
        loss = self.backward(batch, task)
        if self.learning.max_gradient_norm:
            nn.utils.clip_grad_norm_(self._parameters, self.learning.max_gradient_norm, foreach=True)
        self.optimizer.step()
        self.schedule.step()
        return loss

    @torch.no_grad()
    def predict(self, batch: Any) -> Any:
        """Return the network's output, or None on a rank that does not hold the output layer."""
        return self.network(batch)

    def all_weights(self) -> tensorfile.Arrays:
        return {name: tensor.cpu().numpy() for name, tensor in self.network.state_dict().items()}

    def state_dict(self) -> dict[str, Any]:
        random = {"cpu": torch.get_rng_state()}
        if self.ranks.device.type == "cuda":
            random["cuda"] = torch.cuda.get_rng_state(self.ranks.device)
        return {name: part.state_dict() for name, part in self._parts().items()} | {"random": random}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        torch.set_rng_state(state["random"]["cpu"])
        if self.ranks.device.type == "cuda":
            torch.cuda.set_rng_state(state["random"]["cuda"], self.ranks.device)

    def _parts(self) -> dict[str, Any]:
        return {
            "network": self.network,
            "optimizer": self.optimizer,
            "schedule": self.schedule,
            "sharing": self.sharing,
        }

    def _backward_through(self, module: nn.Module, batch: Any, task: Task) -> Tensor:
        with torch.autocast(self.ranks.device.type, torch.bfloat16, enabled=self.settings.mixed_precision):
            output = module(batch)
        loss = task.loss(output, batch)
        loss.backward()
        return loss.detach()


class DataParallel(Engine):
    """Each rank holds a copy of the network and trains on its own shard. Gradients are summed at every step."""

    def __init__(self, network: nn.Module, learning: Learning | None, settings: TrainingSettings, ranks: Ranks) -> None:
        super().__init__(network, learning, settings, ranks)
        self._replica = self.network
        if learning and ranks.count > 1:
            self._replica = DistributedDataParallel(network, bucket_cap_mb=_ONE_BUCKET_MB)
            self._replica.broadcast_buffers = False  # the buffers are fitted to the same values on every rank
            self._replica.register_comm_hook(self.sharing, DenseSharing.hook)

    @classmethod
    def check(cls, network: nn.Module, settings: TrainingSettings, rank_count: int) -> None:
        """Accept any network, on any number of ranks."""

    def backward(self, batch: Any, task: Task) -> Tensor:
        return self._backward_through(self._replica, batch, task)


ENGINES = Registry[type[Engine]](
    "engine",
    {"single": Engine, "dataParallel": DataParallel},
    deferred={
        "modelParallel": "groupcheck.tabular.parallel_engines:ModelParallel",
        "multiNetwork": "groupcheck.tabular.parallel_engines:MultiNetwork",
    },
)


def engine_name(network: nn.Module, settings: TrainingSettings, rank_count: int) -> str:
    """Return training.engine if it is set, and otherwise the default for this network and number of ranks."""
    if name := settings.engine or getattr(network, "default_engine", None):
        return name
    return "dataParallel" if rank_count > 1 else "single"


def create_engine(network: nn.Module, learning: Learning | None, settings: TrainingSettings, ranks: Ranks) -> Engine:
    """Create the engine that `engine_name` chooses. If `learning` is None, the engine only evaluates."""
    return ENGINES[engine_name(network, settings, ranks.count)](network, learning, settings, ranks)
