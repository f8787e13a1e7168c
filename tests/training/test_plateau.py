"""Large data trains in rounds, and stops when it learns no more."""

import math

import numpy as np
import pytest
import torch
from test_loop import fit, share_of

from groupcheck.config import parse_config
from groupcheck.config.architectures import PairGnnConfig
from groupcheck.config.training import Training
from groupcheck.training.groups import rounds
from groupcheck.training.groups.fit import prepare
from groupcheck.training.groups.plan import GroupPlan
from groupcheck.training.loader import Shard
from groupcheck.training.pieces import Piece
from groupcheck.training.plateau import Plateau, Review
from groupcheck.training.process_group import Ranks


def followed(loss, ap=lambda _: 0.9):
    """A run of at most 200 rounds of 10 steps, with these figures by round."""
    plateau, number = Plateau(10, 2000), 0
    while number * 10 < plateau.steps:
        number += 1
        plateau.add(Review(loss(number), ap(number)))
    return plateau


def test_a_run_lasts_as_long_as_it_learns():
    quick, slow = (followed(lambda n, pace=pace: 0.2 + math.exp(-n / pace)) for pace in (1, 10))
    assert quick.is_reached and slow.is_reached and quick.steps == 100 and 400 < slow.steps < 1000
    assert [quick.rate_share(step) for step in (0, 80, 90, 100)] == [1, 1, 0.5, 0]


def test_a_rising_ap_keeps_a_run_going_under_a_flat_loss():
    assert followed(lambda _: 0.5, lambda n: 0.5 + min(n, 40) / 100).steps > 500


def test_a_run_that_never_levels_decays_into_its_limit():
    plateau = followed(lambda n: 1 / n)
    assert not plateau.is_reached and plateau.steps == 2000
    assert [plateau.rate_share(step) for step in (1600, 1800, 2000)] == [1, 0.5, 0]


def planned(groups, kinds, validation_mb=1, **settings):
    train, validation = (Shard([Piece(groups, mb * 2**20, list)], list, 0) for mb in (1, validation_mb))
    return rounds.plan_rounds(train, validation, np.array(kinds), Training.model_validate(settings), Ranks.alone())


def test_only_large_data_with_no_epochs_given_trains_in_rounds():
    assert planned(6000, [400, 400]) is None
    assert planned(10**5, [5000, 5000], epochs=20) is None
    assert planned(10**5, [10_000, 19]) is None
    assert planned(10**6, [200_000, 30]) is None  # the sample would hold 3
    assert planned(10**5, [5000, 5000]) == (188, 5)


def test_rounds_do_not_grow_with_the_data_but_their_sample_holds_rare_wrong_groups():
    assert planned(10**7, [500_000, 500_000]) == (188, 500)
    assert planned(10**7, [980_000, 20_000]) == (938, 100)
    assert planned(10**5, [5000, 5000], validation_mb=1280).sample_one_in == 10


@pytest.mark.parametrize("training", [{}, {"epochs": 20}])
def test_a_stored_config_remembers_whether_epochs_were_given(training):
    given = {"components": {"path": "a", "id": "id"}, "fields": {}, "training": training}
    stored = parse_config(parse_config(given, "a test").to_store(), "a manifest").training
    assert stored.epochs == 20 and stored.fixes_epochs == bool(training)


@pytest.fixture
def prepared(monkeypatch):
    """Prepares a run in which 100 groups count as many: rounds of 4 steps, and epochs of 10."""
    for name, value in {"MANY_GROUPS": 50, "SAMPLE_GROUPS": (13, 13), "FEWEST_STEPS": 1, "FEWEST_OF_A_KIND": 5}.items():
        monkeypatch.setattr(rounds, name, value)
    shard = share_of(50, 50)

    def prepare_in(folder, **settings):
        training = Training.model_validate({"batchSize": 10, "learningRate": 0.05} | settings)
        plan = GroupPlan(str(folder), PairGnnConfig(hidden=8, ensemble=1, layers=1), training)
        return prepare(plan, {"train": shard, "validation": shard}, Ranks.alone())

    return prepare_in


def test_a_run_stops_on_a_plateau_and_resumes_to_the_same_weights(tmp_path, prepared):
    unbroken, expected = prepared(tmp_path / "unbroken")
    steps = fit(unbroken)
    assert expected.stopping() == {"reason": "plateau", "epochs": steps / 10, "steps": steps, "stepsPerRound": 4}
    assert steps < 200 and unbroken.engine.optimizer.param_groups[0]["lr"] == 0
    assert expected.history[-1]["validation"]["auc"] == 1

    for killed_at in (13, steps - 3):  # before the plateau, and during the decay
        fit(prepared(tmp_path / "killed")[0], killed_at)
    for left in (4, 0):
        resumed, found = prepared(tmp_path / "killed")
        assert fit(resumed) == left
        torch.testing.assert_close(found.best_weights, expected.best_weights, rtol=0, atol=0)
        assert found.history == expected.history and found.stopping() == expected.stopping()

    fixed, task = prepared(tmp_path / "killed", epochs=20)
    assert fixed.checkpoints.latest() is None and task.steps == 200 and task.stopping() is None
