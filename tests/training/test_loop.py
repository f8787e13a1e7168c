import copy

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from groupcheck.config.architectures import GatLstmConfig, GcnConfig, PairGnnConfig
from groupcheck.config.training import Training
from groupcheck.errors import InputError
from groupcheck.training.groups.fit import prepare
from groupcheck.training.groups.plan import GroupPlan
from groupcheck.training.groups.shard import GroupShard
from groupcheck.training.process_group import Ranks
from helpers import dataset_of, fit_state


class Killed(Exception):
    pass


def share_of(wrong=20, correct=80):
    labels = [(f"g{n}", label) for n in range(wrong + correct) for label in ("ab" if n < wrong else "aa")]
    records = [{"id": str(n), "group": group, "label": label, "x": label} for n, (group, label) in enumerate(labels)]
    state = fit_state(records, {"x": "category"}, profiles=True)
    return GroupShard.of(dataset_of(records, [], state), state)


def prepared(folder, shard=None, model=None, **settings):
    """25 steps an epoch."""
    shard = shard or share_of()
    training = Training.model_validate({"epochs": 2, "batchSize": 4, "learningRate": 0.01} | settings)
    plan = GroupPlan(str(folder), model or PairGnnConfig(hidden=8), training)
    return prepare(plan, {"train": shard, "validation": shard}, Ranks.alone())


def fit(trainer, killed_at=None):
    """Returns the number of steps taken."""
    taken, step = [], trainer.engine.step

    def counted(*arguments):
        if trainer.step == killed_at:
            raise Killed
        taken.append(trainer.step)
        return step(*arguments)

    trainer.engine.step = counted
    try:
        trainer.fit()
    except Killed:
        assert killed_at is not None
    return len(taken)


def scalars(folder, tag):
    (run,) = (folder / "tensorboard").iterdir()
    return [(event.step, event.value) for event in EventAccumulator(str(run)).Reload().Scalars(tag)]


@pytest.mark.parametrize(
    ("wrong", "losses", "kept"),
    [(20, [0.9, 0.4, 0.7, 0.8], 2), (20, [0.9, 0.4, 0.45, 0.8], 3), (4, [0.9, 0.4, 0.7, 0.8], 4)],
    ids=["clearly the best", "as good and later", "too few to tell"],
)
def test_the_best_epoch_is_kept(tmp_path, monkeypatch, wrong, losses, kept):
    (trainer, task), weights = prepared(tmp_path, share_of(wrong), epochs=4, batchSize=32), []

    def evaluate():
        weights.append(copy.deepcopy(task.network.state_dict()))
        return {"loss": losses[len(weights) - 1], "auc": None}

    monkeypatch.setattr(task, "evaluate", evaluate)
    trainer.fit()
    assert task.best_epoch == kept
    torch.testing.assert_close(task.best_weights, weights[kept - 1], rtol=0, atol=0)


@pytest.mark.parametrize(("seconds", "killed_at", "left"), [(300, 33, 25), (0, 33, 20), (0, 14, 40), (300, 14, 50)])
def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, seconds, killed_at, left):
    unbroken, expected = prepared(tmp_path / "a")
    unbroken.fit()
    fit(prepared(tmp_path / "b", checkpointSeconds=seconds)[0], killed_at)
    resumed, found = prepared(tmp_path / "b", prefetch=2, loaderThreads=3)
    assert fit(resumed) == left
    torch.testing.assert_close(found.network.state_dict(), expected.network.state_dict(), rtol=0, atol=0)
    assert found.history == expected.history
    assert len(list((tmp_path / "b/_checkpoints").iterdir())) == 1
    assert [step for step, _ in scalars(tmp_path / "b", "train/loss")] == [10, 20, 30, 40, 50]
    losses = [epoch["validation"]["loss"] for epoch in expected.history]
    assert scalars(tmp_path / "b", "validation/loss") == list(zip([25, 50], map(pytest.approx, losses), strict=True))


@pytest.mark.parametrize(
    "change",
    [{"seed": 1}, {"learningRate": 0.02}, {"model": PairGnnConfig(hidden=8, dropout=0.2)}, {"shard": share_of(21, 79)}],
    ids=lambda change: next(iter(change)),
)
def test_a_checkpoint_of_other_data_or_settings_is_not_resumed(tmp_path, change):
    fit(prepared(tmp_path)[0], killed_at=33)
    assert fit(prepared(tmp_path, **change)[0]) == 50


def test_a_damaged_checkpoint_is_not_resumed(tmp_path):
    fit(prepared(tmp_path)[0], killed_at=33)
    (file,) = (tmp_path / "_checkpoints").iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    assert fit(prepared(tmp_path)[0]) == 50


def test_a_loss_of_nan_stops_with_a_message(tmp_path):
    with pytest.raises(InputError, match=r"the loss at step \d is NaN. Lower training.learningRate"):
        prepared(tmp_path, learningRate=1e30)[0].fit()
    assert not list((tmp_path / "_checkpoints").iterdir())


@pytest.mark.parametrize("model", [PairGnnConfig(), GcnConfig(), GatLstmConfig()], ids=lambda model: model.name)
def test_mixed_precision_follows_full_precision(tmp_path, model):
    losses = []
    for mixed in (False, True):
        trainer, task = prepared(tmp_path, model=model, batchSize=50, mixedPrecision=mixed)
        trainer.fit()
        losses.append([epoch["trainLoss"] for epoch in task.history])
    assert losses[1] != losses[0] and losses[1] == pytest.approx(losses[0], rel=0.05)


def test_checkpoints_and_events_of_private_input_are_closed_before_training_ends(tmp_path):
    (tmp_path / "groupDataset").mkdir(0o700)
    (tmp_path / "groupDataset/_groupcheck.json").touch()
    fit(prepared(tmp_path)[0], killed_at=30)
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in ("_checkpoints", "tensorboard")] == [0o700] * 2
