import copy

import pytest
import torch
import torch.distributed as dist

from groupcheck.config import PairGnnConfig, Training
from groupcheck.models.networks import build_network
from groupcheck.training.loader import Share
from groupcheck.training.loop import Trainer
from groupcheck.training.ranks import Ranks
from helpers import dataset_of, fit_state


@pytest.fixture
def alone():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield Ranks(0, 1, torch.device("cpu"))
    dist.destroy_process_group()


def share_of(wrong, correct):
    labels = [(f"g{n}", label) for n in range(wrong + correct) for label in ("ab" if n < wrong else "aa")]
    records = [{"id": str(n), "group": group, "label": label, "x": label} for n, (group, label) in enumerate(labels)]
    state = fit_state(records, {"x": "category"})
    return Share(dataset_of(records, [], state), state)


@pytest.mark.parametrize(
    ("wrong", "losses", "kept"),
    [(20, [0.9, 0.4, 0.7, 0.8], 2), (20, [0.9, 0.4, 0.45, 0.8], 3), (4, [0.9, 0.4, 0.7, 0.8], 4)],
    ids=["clearly the best", "as good and later", "too few to tell"],
)
def test_the_best_epoch_is_kept(alone, monkeypatch, wrong, losses, kept):
    share, weights = share_of(wrong, 80), []
    network = build_network(PairGnnConfig(), share.features)
    trainer = Trainer(network, Training.model_validate({"epochs": 4, "learningRate": 0.01}), alone)

    def evaluate(_):
        weights.append(copy.deepcopy(network.state_dict()))
        return {"loss": losses[len(weights) - 1], "auc": None}

    monkeypatch.setattr(trainer, "evaluate", evaluate)
    assert trainer.fit(share, share)["bestEpoch"] == kept
    torch.testing.assert_close(network.state_dict(), weights[kept - 1], rtol=0, atol=0)
