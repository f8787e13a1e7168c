"""Where Spark's settings put the training ranks."""

from types import SimpleNamespace

import pytest
from pyspark.resource import ResourceInformation

from groupcheck.compute.spark.placement import Placement, await_slots, place_ranks
from groupcheck.config.training import Training
from groupcheck.errors import InputError

LOCAL, CLUSTER = {"spark.master": "local[*]"}, {"spark.master": "yarn"}
TASK_GPU = {"spark.task.resource.gpu.amount": "1", "spark.executor.resource.gpu.amount": "2"}
TWO_GPUS_A_TASK = TASK_GPU | {"spark.task.resource.gpu.amount": "2"}
THREE = {"spark.executor.instances": "3"}


@pytest.mark.parametrize(
    ("conf", "settings", "expected"),
    [
        (LOCAL, {}, Placement(1, 1, local=True, gpu=False)),
        (LOCAL, {"workersPerNode": 2}, Placement(1, 2, local=True, gpu=False)),
        (LOCAL | {"spark.driver.resource.gpu.amount": "4"}, {}, Placement(1, 4, local=True, gpu=True)),
        (CLUSTER | THREE, {}, Placement(1, 1, local=False, gpu=False)),
        (CLUSTER, {"workers": 3}, Placement(3, 1, local=False, gpu=False)),
        (CLUSTER, {"workers": 6, "workersPerNode": 3}, Placement(2, 3, local=False, gpu=False)),
        (CLUSTER | THREE, {"workersPerNode": 4}, Placement(3, 4, local=False, gpu=False)),
        (CLUSTER | TASK_GPU | THREE, {}, Placement(6, 1, local=False, gpu=True)),
        (CLUSTER | TASK_GPU, {"workers": 8}, Placement(8, 1, local=False, gpu=True)),
        (CLUSTER | TWO_GPUS_A_TASK | THREE, {"workersPerNode": 2}, Placement(3, 2, local=False, gpu=True)),
    ],
)
def test_ranks_are_placed_on_what_spark_offers(conf, settings, expected):
    assert place_ranks(conf, Training.model_validate(settings)) == expected


@pytest.mark.parametrize(
    ("conf", "settings", "fragment"),
    [
        (CLUSTER | {"spark.dynamicAllocation.enabled": "True"}, {}, "Set spark.dynamicAllocation.enabled to false"),
        (CLUSTER | {"spark.task.resource.gpu.amount": "0.5"}, {}, "whole GPU"),
        (CLUSTER | {"spark.executor.resource.gpu.amount": "1"}, {}, "spark.task.resource.gpu.amount is 0"),
        (CLUSTER | {"spark.task.resource.gpu.amount": "1"}, {}, "spark.executor.resource.gpu.amount is 0"),
        (CLUSTER | TASK_GPU, {"workersPerNode": 2}, "Set spark.task.resource.gpu.amount to 2"),
        (LOCAL | TASK_GPU, {}, "spark.driver.resource.gpu.amount"),
        (LOCAL | {"spark.driver.resource.gpu.amount": "1"}, {"workers": 2}, "training.workers is 2"),
    ],
)
def test_settings_that_cannot_work_name_the_one_to_change(conf, settings, fragment):
    with pytest.raises(InputError, match=fragment):
        place_ranks(conf, Training.model_validate(settings))


def test_addresses_past_the_drivers_visible_gpus_are_refused(monkeypatch):
    conf = SimpleNamespace(getAll=lambda: [("spark.master", "local[2]"), ("spark.driver.resource.gpu.amount", "2")])
    context = SimpleNamespace(getConf=lambda: conf, resources={"gpu": ResourceInformation("gpu", ["0", "1"])})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "6,7")
    assert await_slots(context, Training()).ranks == 2
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    with pytest.raises(InputError, match="the driver runs with CUDA_VISIBLE_DEVICES=7"):
        await_slots(context, Training())
