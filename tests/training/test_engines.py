"""The engines. Run as a program, this file trains each case on two ranks."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from test_loop import prepared

from groupcheck.compute.rank_processes import run_ranks
from groupcheck.config.architectures import GcnConfig
from groupcheck.errors import InputError
from groupcheck.serving.model_files import load_model
from groupcheck.tabular.examples import StreamExamples
from groupcheck.tabular.fit import train
from groupcheck.tabular.stacks import Stacks
from groupcheck.training.engine import ENGINES, Engine, create_engine
from groupcheck.training.process_group import Ranks
from networks import fitted, plan_of, two_networks, xor_with

LAYERS = {"type": "gru", "size": 5}, {"type": "lstm", "size": 3, "activation": "relu"}, {"size": 4}
# The settings of two ranks, and of one rank with the same global batch. Ten rows do not fill four micro-batches.
CASES = {
    "dataParallel": (xor_with(*LAYERS, batchSize=5, checkEvery=1), xor_with(*LAYERS, checkEvery=1)),
    "modelParallel": (xor_with(*LAYERS, engine="modelParallel", checkEvery=1), xor_with(*LAYERS, checkEvery=1)),
    "multiNetwork": (
        two_networks(batchSize=5, checkEvery=1),
        two_networks(batchSize=10, checkEvery=1, engine="single"),
    ),
}


@pytest.fixture(scope="module")
def on_two_ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("engines")
    run_ranks([__file__, str(folder)], range(2), 2, print, variables={"PYTHONPATH": os.pathsep.join(sys.path)})
    return folder


@pytest.mark.parametrize("engine", CASES)
def test_two_ranks_match_a_single_process(on_two_ranks, tmp_path, engine):
    found, expected = load_model(on_two_ranks / f"{engine}.safetensors"), fitted(CASES[engine][1], tmp_path)
    assert [own.metrics["training"]["engine"] for own in (found, expected)] == [engine, "single"]
    for own, single in zip(found.metrics["history"], expected.metrics["history"], strict=True):
        assert own == pytest.approx(single, abs=1e-6)
    assert found.weights.keys() == expected.weights.keys()
    for name, weights in expected.weights.items():
        np.testing.assert_allclose(found.weights[name], weights, atol=1e-5)


def test_each_stage_holds_its_own_layers_and_can_test(on_two_ranks):
    assert [(on_two_ranks / f"rank{rank}").read_text() for rank in (0, 1)] == ["layer1", "layer2 layer3 layer4"]
    trained, tested = (load_model(on_two_ranks / f"{name}.safetensors") for name in ("modelParallel", "testing"))
    assert tested.metrics["test"] == trained.metrics["test"]


def test_testing_mode_allocates_no_gradients_or_optimiser_state(tmp_path):
    plan, ranks = plan_of(xor_with(*LAYERS), tmp_path), Ranks.alone()
    engine = create_engine(Stacks(plan.config, plan.transform), None, plan.training, ranks)
    assert not engine.predict(next(StreamExamples(plan, ranks).in_order("test")))["main"].requires_grad
    assert not any(own.requires_grad or own.grad is not None for own in engine.network.parameters())
    assert not vars(engine).keys() & {"optimizer", "schedule", "sharing"}


def test_an_engine_of_ones_own_trains_both_kinds_of_model(tmp_path, monkeypatch):
    class Counting(Engine):
        def backward(self, batch, task):
            units.append(task.unit)
            return super().backward(batch, task)

    units = []
    monkeypatch.setitem(vars(ENGINES), "_added", {})
    ENGINES.register("counting", Counting)
    fitted(xor_with(*LAYERS, engine="counting"), tmp_path)
    prepared(tmp_path, model=GcnConfig(), engine="counting", epochs=1)[0].fit()
    assert units == ["rows"] * 20 + ["groups"] * 25


def test_an_engine_that_is_unknown_or_does_not_fit_is_refused(tmp_path):
    with pytest.raises(InputError, match="The engines are single, dataParallel, modelParallel, multiNetwork"):
        fitted(xor_with(*LAYERS, engine="parallel"), tmp_path)
    with pytest.raises(InputError, match="4 layers and 1 ranks"):
        fitted(xor_with(*LAYERS, engine="modelParallel"), tmp_path)
    with pytest.raises(InputError, match="one table or sequence network"):
        prepared(tmp_path, engine="modelParallel")


def train_cases(folder, ranks):
    testing = xor_with(*LAYERS, engine="modelParallel", mode="testing", startFrom=f"{folder}/modelParallel.safetensors")
    for name, values in ({name: own for name, (own, _) in CASES.items()} | {"testing": testing}).items():
        model = train(plan_of(values, folder / name), ranks)
        if ranks.rank == 0:
            (folder / f"{name}.safetensors").write_bytes(model.to_bytes())
        ranks.wait_for_all()
    plan = plan_of(testing, folder)
    engine = create_engine(Stacks(plan.config, plan.transform), None, plan.training, ranks)
    (folder / f"rank{ranks.rank}").write_text(" ".join(engine.network.layers))
    ranks.leave()


if __name__ == "__main__":
    del torch.distributed.distributed_c10d._unpickler  # no engine may unpickle what another rank sends
    train_cases(Path(sys.argv[1]), Ranks.join(use_gpu=False))
