"""This process's place among the ranks: its device, and collective operations such as sums."""

import os
from collections.abc import Sized
from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from groupcheck.compute.rendezvous import LOOPBACK, bound_to, open_store
from groupcheck.errors import InputError


@dataclass(frozen=True)
class Ranks:
    """This process's rank and device, and the number of ranks. Every rank must call a collective method together."""

    rank: int
    count: int
    device: torch.device

    @classmethod
    def join(cls, use_gpu: bool, backend: str | None = None) -> "Ranks":
        device = choose_device(use_gpu, int(os.environ["LOCAL_RANK"]), torch.cuda.device_count())
        if use_gpu:
            torch.cuda.set_device(device)
        # More threads would make the weights depend on the number of cores, and OpenMP's busy waiting slows
        # training tenfold on a shared machine. To use more cores, start more ranks.
        torch.set_num_threads(1)
        rank, count = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        if count > 1:
            if os.environ.get("LOCAL_WORLD_SIZE") == str(count):  # all on this machine, whoever started them
                os.environ.update(bound_to(LOOPBACK))
            backend, store, gpu = backend or backend_for(device), open_store(rank, count), device if use_gpu else None
            dist.init_process_group(backend, store=store, rank=rank, world_size=count, device_id=gpu)
        return cls(rank, count, device)

    @classmethod
    def alone(cls, use_gpu: bool = False) -> "Ranks":
        return cls(0, 1, choose_device(use_gpu, 0, torch.cuda.device_count() if use_gpu else 0))

    def apart(self) -> "Ranks":
        """Return a Ranks in which this process is the only rank, so that nothing is exchanged."""
        return Ranks(0, 1, self.device)

    def leave(self) -> None:
        self.wait_for_all()  # otherwise a rank could fail unnoticed after rank 0 has returned
        if self.count > 1:
            dist.destroy_process_group()

    def wait_for_all(self) -> None:
        self.max(0)

    def gather(self, values: Tensor) -> Tensor:
        """Return every rank's values, stacked in rank order."""
        own = torch.stack([values.to(self.device)] * self.count)
        if self.count == 1 or not len(values):
            return own
        # One message to each peer. Gloo's all-gather takes twice as long, and its all-reduce up to four times.
        rows = torch.empty_like(own)
        dist.all_to_all_single(rows, own)
        return rows

    def concatenated(self, rows: np.ndarray) -> np.ndarray:
        """Return every rank's rows of a matrix, in rank order."""
        counts = self.gather(torch.tensor([len(rows)])).flatten().tolist()
        padded = self.gather(torch.tensor(np.pad(rows, ((0, max(counts) - len(rows)), (0, 0))))).cpu().numpy()
        return np.concatenate([own[:count] for own, count in zip(padded, counts, strict=True)])

    def sum(self, values: Tensor) -> Tensor:
        return self._reduce(values, dist.ReduceOp.SUM)

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum a NumPy array over all ranks, sending only its nonzero entries if they are few.

        Histograms are mostly zeros, and sending them in full would take more traffic than the gradients of a small run.
        """
        places = np.flatnonzero(values)
        longest = self.max(len(places))
        if self.count == 1 or longest * self.count >= values.size:
            return self.sum(torch.tensor(values)).cpu().numpy()
        padded = (np.pad(own, (0, longest - len(places))) for own in (places, values.flat[places]))
        all_places, entries = (self.gather(torch.tensor(own)).cpu().numpy().ravel() for own in padded)
        return np.bincount(all_places, entries, values.size).astype(values.dtype).reshape(values.shape)

    def count_of(self, own: Sized) -> int:
        return int(self.sum(torch.tensor(len(own))))

    def max(self, value: int) -> int:
        return int(self._reduce(torch.tensor(value), dist.ReduceOp.MAX))

    def min(self, value: int) -> int:
        return -self.max(-value)

    def _reduce(self, values: Tensor, operation: dist.ReduceOp.RedOpType) -> Tensor:
        values = values.detach().to(self.device, copy=True)
        if self.count > 1:
            dist.all_reduce(values, operation)
        return values


def backend_for(device: torch.device) -> str:
    return "nccl" if device.type == "cuda" else "gloo"


def choose_device(use_gpu: bool, local_rank: int, visible_gpus: int) -> torch.device:
    """Choose this rank's device. The ranks of one task all see the same GPUs, and take one each."""
    if not use_gpu:
        return torch.device("cpu")
    if local_rank >= visible_gpus:
        raise InputError(
            f"Training was given GPUs, but torch {torch.__version__} sees {visible_gpus} where it needs "
            f"{local_rank + 1}. Install a CUDA build of torch on every machine, or ask for no GPUs."
        )
    return torch.device("cuda", local_rank)
