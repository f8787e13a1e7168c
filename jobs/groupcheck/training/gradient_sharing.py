"""How ranks add up their gradients: either in full, or by sending only the entries beyond a threshold."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.functional import pad

from groupcheck.training.process_group import Ranks

# The share of entries that a step should send. Past 1/16, a bitmap is smaller than their indices.
DENSITY_BAND = (0.03, 0.06)
THRESHOLD_FACTOR = 1.05
# An entry sends at most one threshold per step. Its residual is capped at this many thresholds, or it would go on
# sending a gradient long after that became stale.
RESIDUAL_THRESHOLDS = 2.0
_SMALLEST_THRESHOLD = 1e-12


class DenseSharing:
    """Sums complete gradients by all-reduce.

    `hook` plugs into DistributedDataParallel, which must keep all gradients in one bucket.
    """

    def __init__(self, network: nn.Module, ranks: Ranks) -> None:
        self.ranks = ranks
        self.bytes_sent = 0
        self._parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self.size = sum(parameter.numel() for parameter in self._parameters)
        self._places: dict[tuple[int, ...], Tensor] = {}
        # In a ring all-reduce, each rank sends all but one chunk of the gradient twice: to add it up, then to
        # distribute the sum.
        self.dense_bytes_a_step = 2 * (ranks.count - 1) * sum(own.nbytes for own in self._parameters) // ranks.count

    def hook(self, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
        gradients, places = bucket.buffer(), self._places_in(bucket)
        gradients.index_copy_(0, places, self.add_up(gradients.index_select(0, places)))
        done: torch.futures.Future[Tensor] = torch.futures.Future()
        done.set_result(gradients)
        return done

    def add_up(self, gradient: Tensor) -> Tensor:
        self.bytes_sent += self.dense_bytes_a_step
        if self.ranks.count == 2:  # the same bytes as a ring, in fewer messages
            return torch.add(*self.ranks.gather(gradient))
        return self.ranks.sum(gradient)

    def _places_in(self, bucket: dist.GradBucket) -> Tensor:
        """Return the indices that put the bucket's entries in the order of the network's parameters.

        DDP reorders its bucket after the first step of every process, and a ring all-reduce rounds an entry differently
        depending on its position. A fixed order makes a resumed run give exactly the same sums as an uninterrupted one.
        """
        layout = tuple(map(id, parameters := bucket.parameters()))
        if layout not in self._places:
            spans = torch.arange(self.size, device=self.ranks.device).split([own.numel() for own in parameters])
            self._places[layout] = torch.cat([spans[layout.index(id(own))] for own in self._parameters])
        return self._places[layout]

    def state_dict(self) -> dict[str, Any]:
        return {"bytesSent": self.bytes_sent}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.bytes_sent = state["bytesSent"]


class ThresholdSharing(DenseSharing):
    """Compresses gradients as in Strom (Interspeech 2015), adapting the threshold like DL4J's SharedTrainingMaster.

    An entry beyond the threshold is sent as its index and sign, and counts as one threshold. The rest stays in the
    residual for later steps. Every rank adds up the same messages in the same order, so replicas stay identical.
    """

    def __init__(self, network: nn.Module, ranks: Ranks, threshold: float) -> None:
        super().__init__(network, ranks)
        self.threshold = threshold
        self.residual = self._parameters[0].new_zeros(self.size)

    def add_up(self, gradient: Tensor) -> Tensor:
        self.residual += gradient
        signs = self.residual.sign() * (self.residual.abs() >= self.threshold)
        limit = RESIDUAL_THRESHOLDS * self.threshold
        self.residual.sub_(signs, alpha=self.threshold).clamp_(-limit, limit)
        message, entries = encode(signs), int(signs.count_nonzero())

        headers = self._exchange(gradient.new_tensor([len(message), self.threshold], dtype=torch.float64)).tolist()
        # All ranks' messages must have the same length. The padding is sent too, so it counts in bytes_sent.
        messages = self._exchange(pad(message, (0, int(max(length for length, _ in headers)) - len(message))))
        total = torch.zeros_like(gradient)
        for (length, threshold), received in zip(headers, messages, strict=True):
            total.add_(decode(received[: int(length)], len(gradient)), alpha=threshold)
        self._adapt(entries / len(gradient))
        return total

    def _adapt(self, density: float) -> None:
        if density > DENSITY_BAND[1]:
            self.threshold *= THRESHOLD_FACTOR
        elif density < DENSITY_BAND[0]:
            self.threshold = max(self.threshold / THRESHOLD_FACTOR, _SMALLEST_THRESHOLD)

    def _exchange(self, own: Tensor) -> Tensor:
        self.bytes_sent += own.nbytes * (self.ranks.count - 1)
        return self.ranks.gather(own)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"threshold": self.threshold, "residual": self.residual}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.threshold = state["threshold"]
        self.residual.copy_(state["residual"])


def encode(signs: Tensor) -> Tensor:
    """Pack a vector of -1, 0 and 1 into 32-bit words, in the shorter of two forms.

    The sparse form has a signed index, counted from 1, for each nonzero entry. The bitmap has two bits for every entry.
    """
    indices = signs.nonzero()[:, 0]
    if len(indices) < _bitmap_words(len(signs)):
        return ((indices + 1) * signs[indices].long()).int()
    codes = pad(signs + 1, (0, -len(signs) % 16)).to(torch.uint8).view(-1, 4)
    return (codes << _shifts(signs.device)).sum(1, dtype=torch.uint8).view(torch.int32)


def decode(message: Tensor, size: int) -> Tensor:
    if len(message) < _bitmap_words(size):
        return torch.zeros(size, device=message.device).index_put_((message.abs() - 1,), message.sign().float())
    codes = (message.view(torch.uint8)[:, None] >> _shifts(message.device)) & 3
    return codes.flatten()[:size].float() - 1


def _bitmap_words(size: int) -> int:
    return -(-size // 16)


def _shifts(device: torch.device) -> Tensor:
    return torch.arange(0, 8, 2, dtype=torch.uint8, device=device)
