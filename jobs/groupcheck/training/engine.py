"""One update of the weights, on one rank or on several under DistributedDataParallel."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import LRScheduler

from groupcheck.config import Training
from groupcheck.training.course import Batch, Course
from groupcheck.training.ranks import Ranks
from groupcheck.training.sharing import DenseSharing, ThresholdSharing

MAX_GRADIENT_NORM = 1.0
_ONE_BUCKET_MB = 2**20


class Engine:
    def __init__(self, network: nn.Module, schedule: LRScheduler, settings: Training, ranks: Ranks) -> None:
        self.network, self.schedule, self.optimizer, self.ranks = network, schedule, schedule.optimizer, ranks
        self._parameters = list(network.parameters())
        self._mixed_precision = settings.mixed_precision
        self._replica = network
        self.sharing = DenseSharing(network, ranks)
        if ranks.count > 1:
            if settings.compression:
                self.sharing = ThresholdSharing(network, ranks, settings.compression.threshold)
            # The only buffers are fitted alike on every rank, so they need no broadcast at each step.
            self._replica = DistributedDataParallel(network, forward_sync_buffers=False, bucket_cap_mb=_ONE_BUCKET_MB)
            self._replica.register_comm_hook(self.sharing, DenseSharing.hook)

    def step(self, batch: Batch, course: Course) -> Tensor:
        """Returns this rank's part of the loss."""
        with torch.autocast(self.ranks.device.type, torch.bfloat16, enabled=self._mixed_precision):
            output = self._replica(batch)
        loss = course.loss(output, batch)
        for parameter in self._parameters:
            parameter.grad = None
        loss.backward()
        nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM, foreach=True)
        self.optimizer.step()
        self.schedule.step()
        return loss.detach()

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
