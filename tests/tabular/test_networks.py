"""Networks from config: their layers, their training and the shipped examples."""

import re
from itertools import product

import numpy as np
import pytest
import torch

from groupcheck import NetworkBuilder, Scorer
from groupcheck.errors import InputError
from groupcheck.models.export import export_model
from groupcheck.tabular import layers
from groupcheck.tabular.config import load_tabular_config
from groupcheck.tabular.fit import train
from groupcheck.tabular.stacks import Stacks
from groupcheck.training.engine import Engine
from groupcheck.training.process_group import Ranks
from helpers import ROOT, metrics_of, run_cli
from networks import fitted, install_example, plan_of, shipped, two_networks, xor_with

RECURRENT = {"type": "recurrent", "size": 4}


def test_the_xor_demo_gets_all_four_cases_right(tmp_path):
    result = run_cli("demo", "xor", "--workingPath", tmp_path)
    assert re.findall(r"(\d) xor (\d) = (\d)", result.out) == [(a, b, str(int(a != b))) for a, b in product("01", "01")]
    assert metrics_of(tmp_path)["converged"] and metrics_of(tmp_path)["test"]["networks"]["main"]["accuracy"] == 1


@pytest.mark.slow
def test_xor_converges_on_nine_seeds_of_ten(tmp_path):
    found = [fitted(shipped("xor", seed=seed), tmp_path).metrics for seed in range(10)]
    assert sum(own["converged"] and own["test"]["networks"]["main"]["accuracy"] == 1 for own in found) >= 9


@pytest.mark.slow
def test_the_sum_sign_demo_learns_from_its_stream(tmp_path):
    result = run_cli("demo", "sum-sign", "--workingPath", tmp_path)
    shown, logged = (
        re.findall(r"step (\d+)/5000: loss", own) for own in (result.out, (tmp_path / "training.log").read_text())
    )
    assert logged == [str(step) for step in range(500, 5001, 500)] and set(logged[1::2]) <= set(shown)
    assert re.search(r"after 5,000 steps and [\d.]+ s", result.out)
    assert metrics_of(tmp_path)["before"]["networks"]["main"]["accuracy"] == pytest.approx(0.5, abs=0.05)
    numbers = np.random.default_rng(1).standard_normal((1500, 1024))
    answers = Scorer.load(tmp_path / "model.safetensors").predict([[row] for row in numbers])
    assert np.mean((np.array(answers, float)[:, 0] > 0.5) == (numbers.sum(axis=1) > 0)) >= 0.97


def test_the_builder_gives_the_config_of_the_file(tmp_path):
    builder = NetworkBuilder().data(stream="sum-sign").layer("dense", 64, "ReLU").layer("dense", 1, "sigmoid")
    builder.output("positive", loss="crossEntropy").training(**shipped("sum-sign")["training"])
    builder.save(str(tmp_path / "own.json"))
    expected = load_tabular_config(str(ROOT / "params/sum-sign.json"))
    assert builder.build() == expected == load_tabular_config(str(tmp_path / "own.json"))

    several = NetworkBuilder().data(stream="xor").training(max_iterations=20)
    several.network("main").input(["first", "second"]).layer("dense", 6, "tanh", name="shared")
    several.layer("dense", activation="softmax").output("xor", loss="crossEntropy")
    several.network("aside").input(["second", "first"]).layer("dense", 6, "tanh", name="shared")
    assert several.layer("dense").output("first", loss_weight=0.25).build() == plan_of(two_networks(), tmp_path).config


@pytest.mark.parametrize("kind", [layers.Plain, layers.Lstm, layers.Gru])
def test_a_cell_run_step_by_step_agrees_with_torchs_own(kind):
    layer, steps = kind(3, 5, "tanh"), torch.randn(4, 6, 3)
    expected, layer.fused = layer(steps), False
    torch.testing.assert_close(layer(steps), expected)
    assert (kind(3, 5, "relu")(steps) >= 0).all()


def test_sgd_with_momentum_and_l2_takes_the_textbook_steps(tmp_path):
    def weights(steps, **training):
        network = {"input": {"columns": ["first", "second"]}, "layers": [{}], "target": "first"}
        settings = {"optimizer": "sgd", "momentum": 0.9, "l2": 0.1, "batchSize": 5, "maxIterations": steps}
        found = fitted({"data": {"stream": "xor"}, "network": network, "training": settings | training}, tmp_path)
        return np.r_[found.weights["layers.layer1.weight"][0], found.weights["layers.layer1.bias"]]

    expected, speed = weights(1, learningRate=1e-30), 0
    for step in range(3):
        rows = np.c_[np.random.default_rng([12345, 0, step]).integers(2, size=(5, 2)), np.ones(5)]
        speed = 0.9 * speed + 2 * rows.T @ (rows @ expected - rows[:, 0]) / 5 + 0.1 * expected
        expected = expected - 0.05 * speed
    np.testing.assert_allclose(weights(3, learningRate=0.05), expected, atol=1e-6)


def test_training_stops_at_the_limit_or_when_checks_show_no_gain(tmp_path):
    limited = fitted(xor_with(RECURRENT, maxIterations=25), tmp_path).metrics
    assert [own["iteration"] for own in limited["history"]] == [10, 20, 25] and not limited["converged"]
    stuck = fitted(xor_with(RECURRENT, maxIterations=999, learningRate=1e-9, patience=3), tmp_path).metrics
    assert (stuck["iterations"], stuck["converged"]) == (40, True)


def test_a_network_resumes_to_the_weights_of_an_unbroken_run(tmp_path, monkeypatch):

    values = xor_with(RECURRENT | {"type": "lstm", "dropout": 0.3}, maxIterations=40, checkpointSeconds=0)
    values["network"]["input"] |= {"dropout": 0.1, "standardize": True}
    expected, plan, steps, step = fitted(values, tmp_path), plan_of(values, tmp_path), iter(range(25)), Engine.step
    monkeypatch.setattr(Engine, "step", lambda *given: (next(steps), step(*given))[1])
    with pytest.raises(StopIteration):
        train(plan, Ranks.alone())
    steps = iter(range(20))
    assert train(plan, Ranks.alone()).to_bytes() == expected.to_bytes()


def test_named_networks_share_a_layer_and_weigh_their_losses(tmp_path):
    model = fitted(two_networks(maxIterations=400, learningRate=0.03), tmp_path)
    assert {name.split(".")[1] for name in model.weights} == {"shared", "main_layer2", "aside_layer2"}
    test = model.metrics["test"]
    assert test["loss"] == pytest.approx(test["networks"]["main"]["loss"] + test["networks"]["aside"]["loss"] / 4)
    assert test["networks"]["main"]["accuracy"] == 1 and test["networks"]["aside"]["rmse"] < 0.1
    assert model.metrics["training"]["engine"] == "multiNetwork"


def test_training_starts_from_a_file_or_a_folder(tmp_path):
    first = fitted(xor_with(RECURRENT), tmp_path)
    (tmp_path / "model").write_bytes(first.to_bytes())
    export_model(first, str(tmp_path / "folder"))

    def started(source, **options):
        return fitted(
            xor_with(RECURRENT, startFrom=str(tmp_path / source), seed=1, learningRate=1e-30, **options), tmp_path
        )

    for source in ("model", "folder", "folder/parameters"):
        np.testing.assert_equal(started(source).weights, first.weights)
    (tmp_path / "folder/parameters/layers.layer2.bias.npy").unlink()
    with pytest.raises(InputError, match=r"lacks layers.layer2.bias.*missingParameters"):
        started("folder")
    found = started("folder", missingParameters="random").weights
    assert [name for name in found if (found[name] != first.weights[name]).any()] == ["layers.layer2.bias"]
    np.save(tmp_path / "folder/parameters/layers.layer2.bias.npy", np.zeros(3))
    with pytest.raises(InputError, match=r"shape \(2,\)"):
        started("folder", missingParameters="random")


def test_a_layer_of_ones_own_comes_through_its_entry_point(tmp_path, monkeypatch):
    for path in install_example(tmp_path, "broken = no_such_module:Layer"):
        monkeypatch.syspath_prepend(path)
    monkeypatch.delitem(vars(layers.LAYERS), "_added", raising=False)
    layer, steps = layers.LAYERS["softScale"](3, 3).double(), torch.randn(4, 2, 3, dtype=torch.float64)

    def apply(inputs, scale):
        return torch.func.functional_call(layer, {"scale": scale}, inputs)

    assert torch.autograd.gradcheck(apply, (steps.requires_grad_(), torch.randn(3).double().requires_grad_()))
    model = fitted(xor_with(RECURRENT, {"type": "softScale", "size": 4, "options": {"start": 2}}), tmp_path)
    assert 0 < np.abs(model.weights["layers.layer2.scale"] - 2).max() < 0.5
    with pytest.raises(InputError, match="its size must be 4"):
        fitted(xor_with(RECURRENT, {"type": "softScale", "size": 5}), tmp_path)


@pytest.mark.parametrize(
    ("change", "fragment"),
    [
        ({"layers": [{"type": "LSMT", "size": 2}]}, "The layers are dense, recurrent, lstm, gru"),
        ({"layers": [RECURRENT, {"size": 3}]}, "has size 3, and its target is 2 wide"),
        ({"layers": [RECURRENT, {"activation": "swish"}]}, "'tanh', 'relu'"),
        ({"layers": [{"size": 2}]}, "Add a recurrent layer"),
        ({"layers": [RECURRENT | {"name": "a"}, RECURRENT | {"name": "a"}, {}]}, "are one layer"),
        ({"layers": [RECURRENT | {"name": "forward"}, {}]}, "reserves"),
        ({"layers": [RECURRENT, {}], "loss": "crossEntropy"}, "softmax or sigmoid"),
        ({"steps": 3}, "do not fall into 3 like steps"),
        ({"outputSteps": 3}, "at most steps"),
        ({"target": "xr"}, "Did you mean xor"),
        ({"target": 9}, "numbered from 1 to 3"),
    ],
)
def test_a_network_that_cannot_work_is_refused(tmp_path, change, fragment):
    values = shipped("xor")
    values["network"] |= change
    with pytest.raises(InputError, match=re.escape(fragment)):
        plan = plan_of(values, tmp_path)
        Stacks(plan.config, plan.transform)


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("kind", ["recurrent", "lstm", "gru"])
@pytest.mark.parametrize("before", [[], [{"size": 4}]], ids=["first", "after a dense layer"])
def test_recurrent_layers_train_in_mixed_precision(tmp_path, before, kind, activation):
    stack = [*before, {"type": kind, "size": 4, "activation": activation}]
    full, mixed = (fitted(xor_with(*stack, mixedPrecision=on), tmp_path).metrics["test"] for on in (False, True))
    assert mixed != full
    assert mixed["networks"]["main"]["loss"] == pytest.approx(full["networks"]["main"]["loss"], rel=0.05)
