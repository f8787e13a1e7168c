"""Training on a standalone cluster, in barrier tasks."""

import re
import shutil

import psutil
import pytest

from helpers import ROOT, assert_refused, config_with, metrics_of, read_map, run_program
from killing import assert_same_weights, killed_midway
from live_airflow import free_port
from spark_cluster import discovery_script, standalone_cluster, submit_command
from watching import beyond_loopback, watched

pytestmark = pytest.mark.slow

GPUS = {"spark.executor.resource.gpu.amount": 1, "spark.task.resource.gpu.amount": 1}
PROBE = """
import os, sys
from pathlib import Path
from pyspark.sql import SparkSession
from groupcheck.config.training import TrainingSettings
from groupcheck.compute.spark.distributor import Distributor
from groupcheck.compute.spark.placement import await_slots

def note(folder):
    Path(folder, "rank" + os.environ["RANK"]).write_text(os.environ["CUDA_VISIBLE_DEVICES"])

settings = TrainingSettings(workers=2)
placement = await_slots(SparkSession.builder.getOrCreate().sparkContext, settings)
Distributor(placement._replace(gpu=False), settings).run(note, sys.argv[1])  # Spark reuses these Python workers
Distributor(placement, settings).run(note, sys.argv[1])
"""


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    with standalone_cluster(tmp_path_factory.mktemp("cluster")) as url:
        yield url


def train(master, work, sample, conf=None, **training):
    config = config_with(sample, work.parent, model={"name": "gcn"}, training={"epochs": 2} | training)
    return submit_command(master, ROOT / "jobs/train.py", "--workingPath", work, "--config", config, conf=conf)


def test_ranks_meet_on_the_given_port_and_interface(master, work, sample):
    network = {"rendezvousPort": free_port(), "networkInterface": "lo"}
    command = train(master, work, sample, workers=2, slotWaitSeconds=120, **network)
    seen = watched(*command, scratch=work.parent / "tmp", env={"SPARK_LOCAL_IP": "127.0.0.1"}, below=psutil.Process())
    assert "rank 1: " in seen.output and "epoch 2/2" in seen.output and " INFO " not in seen.output
    assert ("127.0.0.1", network["rendezvousPort"]) in seen.rank_listeners and not beyond_loopback(seen.listeners)
    assert metrics_of(work)["training"]["workers"] == 2
    assert metrics_of(work)["model"]["name"] == "gcn"


def test_the_whole_pipeline_runs_with_two_ranks_a_machine(master, trained, sample, tmp_path):
    config = config_with(sample, tmp_path, training={"epochs": 6, "batchSize": 8, "workers": 4, "workersPerNode": 2})
    done = run_program("groupcheck", "run", "--config", config, "--workingPath", tmp_path, "--master", master)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "rank 2, 3: " in done.stdout
    assert metrics_of(tmp_path)["training"]["workers"] == 4 and metrics_of(tmp_path)["test"]["auc"] > 0.9
    expected = read_map(trained.work / "groups", "record_id", "group_id")
    assert read_map(tmp_path / "entities", "record_id", "group_id") == expected


@pytest.mark.parametrize(("listed", "expected"), [(None, {"0", "1"}), ("6,7", {"6", "7"})])
def test_each_rank_gets_its_own_gpu(master, tmp_path, listed, expected):
    (tmp_path / "probe.py").write_text(PROBE)
    conf = GPUS | ({"spark.executorEnv.CUDA_VISIBLE_DEVICES": listed} if listed else {})
    done = run_program(*submit_command(master, tmp_path / "probe.py", tmp_path, conf=conf), cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert {file.read_text() for file in tmp_path.glob("rank*")} == expected


@pytest.mark.parametrize(
    ("conf", "training", "fragment"),
    [
        ({}, {"workers": 3}, "needs 3 task slots at once, and the cluster gave 2. Lower training.workers"),
        ({}, {"workers": 6, "workersPerNode": 2}, "need 3 executors"),
        ({"spark.executor.memory": "64g"}, {}, "spark.executor.memory"),
        ({"spark.dynamicAllocation.enabled": "true"}, {}, "spark.dynamicAllocation.enabled"),
        (GPUS | {"spark.executor.resource.gpu.amount": 2}, {}, "spark.executor.resource.gpu.amount"),
        (GPUS, {"workers": 3}, "needs 3 GPUs, and the cluster gave 2"),
        ({}, {"workers": 2, "networkInterface": "none0"}, "training.networkInterface"),
        ({}, {"workers": 2, "rendezvousPort": "the master's"}, "training.rendezvousPort"),
    ],
)
def test_what_the_cluster_cannot_give_is_refused(master, work, sample, conf, training, fragment):
    if "rendezvousPort" in training:
        training = training | {"rendezvousPort": int(master.rpartition(":")[2])}
    assert_refused(run_program(*train(master, work, sample, conf, **training), cwd=work.parent), fragment)


def test_a_whole_run_is_refused_before_its_first_step(master, sample, tmp_path):
    config = config_with(sample, tmp_path, training={"workers": 3})
    done = run_program("groupcheck", "run", "--config", config, "--workingPath", tmp_path, "--master", master)
    assert_refused(done, "training.workers")
    assert not (tmp_path / "groups").exists()


@pytest.mark.parametrize("addresses", [None, ["0"]], ids=["no script", "too few"])
def test_gpus_that_the_driver_lacks_are_refused(work, sample, addresses):
    conf = {"spark.driver.resource.gpu.amount": 2}
    if addresses:
        conf["spark.driver.resource.gpu.discoveryScript"] = discovery_script(work.parent / "gpus.sh", *addresses)
    done = run_program(*train("local[2]", work, sample, conf), cwd=work.parent)
    assert_refused(done, "spark.driver.resource.gpu")


@pytest.mark.parametrize("where", ["local", "cluster"])
def test_training_resumes_after_a_kill_of_the_driver_and_of_a_rank(master, work, sample, where):
    own = master if where == "cluster" else "local[2]"
    unbroken, settings = shutil.copytree(work, work.with_name("unbroken")), {"workers": 2, "epochs": 150}
    assert run_program(*train(own, unbroken, sample, **settings), cwd=work.parent).returncode == 0
    command = train(own, work, sample, **settings)
    killed_midway(command, work, "driver", after_step=20)
    assert "one was killed" in killed_midway(command, work, "rank", after_step=200)
    done = run_program(*command, cwd=work.parent)
    assert int(re.search(r"resuming from the checkpoint of step (\d+)", done.stdout)[1]) >= 200, done.stderr
    assert_same_weights(work, unbroken)
