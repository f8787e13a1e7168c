import pytest

from groupcheck.errors import InputError
from groupcheck.production.settings import load_settings
from helpers import ROOT, write_json

PATHS = {"config": "c.json", "workingPath": "work"}


@pytest.fixture
def load(tmp_path):
    return lambda **values: load_settings(str(write_json(tmp_path / "settings.json", values)))


def schedules(settings):
    return settings.schedule("train"), settings.schedule("audit")


def test_nothing_is_scheduled_without_a_config(load):
    assert schedules(load_settings(None)) == schedules(load(train={"schedule": "@hourly"})) == (None, None)
    assert schedules(load(**PATHS)) == ("@weekly", "@daily")
    assert schedules(load(**PATHS, train={"schedule": None}, audit={"schedule": "0 3 * * *"})) == (None, "0 3 * * *")
    assert schedules(load(workingPath="w", train={"params": {"config": "c"}})) == ("@weekly", None)
    assert schedules(load_settings(str(ROOT / "docker/settings.json"))) == (None, None)


def test_paths_start_at_the_settings_file(load, tmp_path):
    settings = load(**PATHS, audit={"params": {"config": "daily.json", "waitForInput": True, "cut": 0.6}})
    assert settings.defaults("train")["config"] == f"{tmp_path}/c.json"
    expected = {"config": f"{tmp_path}/daily.json", "workingPath": f"{tmp_path}/work", "waitForInput": True, "cut": 0.6}
    assert settings.defaults("audit").items() >= expected.items()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"keepRun": 3}, "Did you mean keepRuns"),
        ({"keepRuns": 0}, "keepRuns"),
        ({"config": "c.json"}, "needs a workingPath"),
        ({"timezone": "Rome"}, "not a time zone"),
        ({"audit": {"params": {"maxSplitShar": 1}}}, "Did you mean maxSplitShare"),
        ({"audit": {"params": {"maxSplitShare": 20}}}, "audit.params.maxSplitShare must be at most 1"),
        ({"resources": {"scoring": {}}}, 'Unknown key "scoring"'),
        ({"resources": {"default": {"gpus": 1}}}, "only train and train_network use"),
        ({"resources": {"score": {"conf": {"spark.task.resource.gpu.amount": 1}}}}, "only train and train_network use"),
        ({"resources": {"default": {"executorCores": 1}, "train": {"gpus": 2}}}, "executorCores to 2"),
        ({"resources": {"train": {"executorMemory": "8"}}}, "executorMemory"),
    ],
)
def test_mistakes_are_named(load, values, message):
    with pytest.raises(InputError, match=message):
        load(**values)


def test_training_alone_gets_gpus_and_static_allocation(load):
    default = {"executorMemory": "8g", "conf": {"spark.dynamicAllocation.enabled": True}}
    settings = load(resources={"default": default, "train": {"executors": 3, "gpus": 2, "gpuDiscoveryScript": "/f"}})
    assert settings.resources_of("score").spark_conf("yarn", training=False) == {
        "spark.executor.memory": "8g",
        "spark.dynamicAllocation.enabled": "true",
    }
    assert settings.resources_of("train").spark_conf("spark://host:7077", training=True) == {
        "spark.executor.memory": "8g",
        "spark.executor.cores": "2",
        "spark.executor.instances": "3",
        "spark.cores.max": "6",
        "spark.executor.resource.gpu.amount": "2",
        "spark.executor.resource.gpu.discoveryScript": "/f",
        "spark.task.resource.gpu.amount": "1",
        "spark.dynamicAllocation.enabled": "false",
    }
    local = settings.resources_of("train").spark_conf("local[2]", training=True)
    assert {key for key in local if "gpu" in key} == {
        f"spark.driver.resource.gpu.{k}" for k in ("amount", "discoveryScript")
    }
