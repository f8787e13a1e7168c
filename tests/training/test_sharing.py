import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from groupcheck.training import gradient_sharing
from groupcheck.training.gradient_sharing import DENSITY_BAND, ThresholdSharing, decode, encode

SIZE = 4000


@pytest.mark.parametrize("seed", range(40))
def test_a_message_gives_back_its_signs_and_is_never_larger_than_a_bitmap(seed):
    chance = torch.Generator().manual_seed(seed)
    size, density = [1, 15, 16, 17, 1000][seed % 5], [0, 0.01, 0.06, 0.07, 0.3, 1, 0.0625, 0.1][seed // 5]
    signs = torch.randn(size, generator=chance).sign() * (torch.rand(size, generator=chance) < density)
    message = encode(signs)
    assert decode(message, size).tolist() == signs.tolist()
    assert message.nbytes == 4 * min(signs.count_nonzero(), -(-size // 16))


class Wire:
    """Ranks as threads. It counts what they hand one another."""

    device = torch.device("cpu")

    def __init__(self, count):
        self.count, self.bytes, self._own = count, 0, threading.local()
        self._rows, self._barrier = [None] * count, threading.Barrier(count, timeout=20)

    def gather(self, values):
        self._rows[self._own.rank] = values
        self._barrier.wait()
        rows = torch.stack(self._rows)
        if self._barrier.wait() == 0:
            self.bytes += rows.nbytes * (self.count - 1)
        return rows

    def run(self, gradients, threshold):
        def rank(number):
            self._own.rank, own = number, ThresholdSharing(torch.nn.Linear(SIZE - 1, 1), self, threshold)
            return own, torch.stack([own.add_up(gradient.clone()) for gradient in gradients[number]])

        with ThreadPoolExecutor(self.count) as pool:
            return zip(*pool.map(rank, range(self.count)), strict=True)


def gradients_of(scales, steps):
    noise = torch.randn(len(scales), steps, SIZE, generator=torch.Generator().manual_seed(0))
    return noise * torch.tensor(scales)[:, None, None]


def test_ranks_agree_count_their_bytes_and_carry_the_remainder_over(monkeypatch):
    monkeypatch.setattr(gradient_sharing, "RESIDUAL_THRESHOLDS", 1e9)
    wire, gradients = Wire(3), gradients_of([1e-5, 3e-4, 1e-2], 30)
    ranks, sums = wire.run(gradients, 0.001)
    assert sums[0].equal(sums[1]) and sums[0].equal(sums[2])
    held_back = sum(own.residual for own in ranks)
    torch.testing.assert_close(sums[0].sum(0) + held_back, gradients.sum((0, 1)))
    assert sum(own.bytes_sent for own in ranks) == wire.bytes


@pytest.mark.parametrize("scale", [1e-6, 1e-3, 0.1])
def test_the_threshold_finds_its_band(scale):
    _, (sums,) = Wire(1).run(gradients_of([scale], 300), 0.001)
    assert DENSITY_BAND[0] <= (sums[-100:] != 0).float().mean() <= DENSITY_BAND[1]
