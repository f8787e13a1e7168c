import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

from groupcheck.errors import InputError
from groupcheck.models.file import ModelFile
from groupcheck.steps.train import Placement, place_ranks
from groupcheck.training.ranks import backend_for, choose_device
from groupcheck.training.supervise import RankOutput, explain_failure
from helpers import ROOT, assert_refused, run_program, run_step, write_json


@pytest.fixture
def work(trained, tmp_path):
    """A working path with the dataset alone."""
    shutil.copytree(trained.work / "groupDataset", tmp_path / "work/groupDataset")
    return tmp_path / "work"


def config_with(sample, folder, **sections):
    return write_json(folder / "config.json", json.loads(sample.read_text()) | sections)


def metrics_of(work):
    return json.loads((work / "metrics.json").read_text())


def test_the_same_seed_gives_the_same_file(trained, work):
    assert run_step("train", work).code == 0
    assert (work / "model.safetensors").read_bytes() == (trained.work / "model.safetensors").read_bytes()


def test_uneven_and_empty_shares_train_as_one_rank_does(work, sample, tmp_path):
    """One step an epoch, so every run sees the same global batch. The single rank runs without Spark."""
    settings = {"model": {"dropout": 0, "jitter": 0}, "training": {"epochs": 3, "batchSize": 10_000}}
    torchrun = ["torchrun", "--standalone", "--local-addr=127.0.0.1", "-m", "groupcheck.training"]
    done = run_program(*torchrun, "--workingPath", work, "--config", config_with(sample, tmp_path, **settings))
    assert done.returncode == 0, done.stderr
    alone, alone_model = metrics_of(work), ModelFile.load(str(work / "model.safetensors"))

    rows = pq.read_table(work / "groupDataset")
    for file in (work / "groupDataset").glob("*.parquet"):
        file.unlink()
    pq.write_table(rows[:15], work / "groupDataset/a.parquet")
    pq.write_table(rows[15:], work / "groupDataset/b.parquet")
    settings["training"]["workers"] = 3
    result = run_step("train", work, config=config_with(sample, tmp_path, **settings))
    assert "workers 3, device cpu, backend gloo" in result.out, result.err

    shared = metrics_of(work)
    for figure in ("groups", "auc", "ap", "calibrationError"):
        assert shared["test"][figure] == pytest.approx(alone["test"][figure], abs=1e-3)
    assert shared["validationF1ByCut"] == pytest.approx(alone["validationF1ByCut"], abs=1e-3)
    for one, three in zip(alone["history"], shared["history"], strict=True):
        assert three["trainLoss"] == pytest.approx(one["trainLoss"], abs=1e-4)
    model = ModelFile.load(str(work / "model.safetensors"))
    mean = "standardize.pair_features.mean"
    np.testing.assert_allclose(model.weights[mean], alone_model.weights[mean], atol=1e-6)
    assert model.calibration == pytest.approx(alone_model.calibration, abs=1e-3)


def test_a_failed_rank_fails_the_job_with_its_error(work, sample, tmp_path):
    sorted((work / "groupDataset").glob("*.parquet"))[1].write_text("spoiled")
    result = run_step("train", work, config=config_with(sample, tmp_path, training={"workers": 2}))
    assert result.code == 1
    assert "Training failed on rank 1" in result.err and "Parquet" in result.err
    assert [path.name for path in work.iterdir()] == ["groupDataset"]


def test_a_rank_that_only_lost_its_peer_is_not_blamed(tmp_path):
    write_json(tmp_path / "failure-0.json", {"rank": 0, "time": 0, "input": False, "error": "Connection reset by peer"})
    output = RankOutput()
    output.write("Signal 9 (SIGKILL) received\n")
    message = str(explain_failure(str(tmp_path), output, RuntimeError()))
    assert "one was killed" in message and "SIGKILL" in message


def test_barrier_mode_on_executors_through_spark_submit(work, sample, tmp_path):
    config = config_with(sample, tmp_path, model={"name": "gcn"}, training={"workers": 2, "epochs": 2})
    submit = ["spark-submit", "--master", "local-cluster[2,1,1024]", "--conf", "spark.ui.enabled=false"]
    done = run_program(*submit, ROOT / "jobs/train.py", "--workingPath", work, "--config", config, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "epoch 2/2" in done.stdout and " INFO " not in done.stdout + done.stderr
    assert metrics_of(work)["training"]["workers"] == 2
    assert metrics_of(work)["model"]["name"] == "gcn"


@pytest.mark.parametrize(
    ("train", "held_out", "fragment"),
    [
        ((0, 0, 0), (0, 0, 0), "no group of two or more"),
        ((0, 0, 9), (0, 0, 1), "No labels"),
        ((9, 0, 9), (1, 0, 1), "one class: no group is known to be wrong"),
        ((0, 9, 9), (0, 1, 1), "one class: no group is known to be correct"),
        ((9, 0, 9), (1, 1, 1), "fell in the held-out splits"),
    ],
)
def test_labels_that_cannot_teach_are_refused(work, train, held_out, fragment):
    path = work / "groupDataset/_groupcheck.json"
    counts = {"train": train, "validation": held_out, "test": held_out}
    names = ("correct", "wrong", "unknown", "agreeing")
    groups = {split: dict(zip(names, (*own, 0), strict=True)) for split, own in counts.items()}
    write_json(path, json.loads(path.read_text()) | {"groups": groups})
    assert_refused(run_step("train", work), fragment)


def test_gat_lstm_needs_a_dataset_built_for_it(work, sample, tmp_path):
    result = run_step("train", work, config=config_with(sample, tmp_path, model={"name": "gat-lstm"}))
    assert_refused(result, "gat-lstm", "build_dataset")


LOCAL, CLUSTER = {"spark.master": "local[*]"}, {"spark.master": "yarn"}
TASK_GPU = {"spark.task.resource.gpu.amount": "1", "spark.executor.resource.gpu.amount": "2"}


@pytest.mark.parametrize(
    ("conf", "workers", "expected"),
    [
        (LOCAL, None, Placement(1, local=True, gpu=False)),
        (LOCAL | {"spark.driver.resource.gpu.amount": "4"}, None, Placement(4, local=True, gpu=True)),
        (CLUSTER, 3, Placement(3, local=False, gpu=False)),
        (CLUSTER | TASK_GPU | {"spark.executor.instances": "3"}, None, Placement(6, local=False, gpu=True)),
        (CLUSTER | TASK_GPU, 8, Placement(8, local=False, gpu=True)),
    ],
)
def test_gpus_are_used_when_spark_offers_them(conf, workers, expected):
    assert place_ranks(conf, workers) == expected


def test_each_rank_takes_its_own_gpu_or_says_why_not():
    assert choose_device(True, 1, 2) == torch.device("cuda:1")
    assert backend_for(torch.device("cuda:1")) == "nccl"
    with pytest.raises(InputError, match="CUDA build"):
        choose_device(True, 0, 0)
    with pytest.raises(InputError, match="whole GPU"):
        place_ranks(CLUSTER | {"spark.task.resource.gpu.amount": "0.5"}, None)
