import json
import shutil
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from groupcheck.compute.supervise import RankOutput, explain_failure
from groupcheck.errors import InputError
from groupcheck.models.file import ModelFile
from groupcheck.store import storage
from groupcheck.training.process_group import backend_for, choose_device
from helpers import assert_refused, config_with, list_anew, metrics_of, run_program, run_step, write_json
from killing import assert_same_weights, killed_midway

TRAINER = [sys.executable, "-m", "groupcheck.training"]


@pytest.mark.slow
def test_uneven_and_empty_shares_train_as_one_rank_does(work, sample, tmp_path):
    """One step an epoch, so every run sees the same global batch. The single rank is started by hand."""
    settings = {"model": {"dropout": 0, "jitter": 0}, "training": {"epochs": 3, "batchSize": 10_000}}
    done = run_program(*TRAINER, "--workingPath", work, "--config", config_with(sample, tmp_path, **settings))
    assert done.returncode == 0, done.stderr
    alone, alone_model = metrics_of(work), ModelFile.load(str(work / "model.safetensors"))

    rows = pq.read_table(work / "groupDataset")
    for file in (work / "groupDataset").glob("*.parquet"):
        file.unlink()
    pq.write_table(rows[:15], work / "groupDataset/a.parquet")
    pq.write_table(rows[15:], work / "groupDataset/b.parquet")
    list_anew(work / "groupDataset")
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
    part = sorted((work / "groupDataset").glob("*.parquet"))[1]
    pq.write_table(pq.read_table(part).drop_columns("pair_a"), part)
    list_anew(work / "groupDataset")
    result = run_step("train", work, config=config_with(sample, tmp_path, training={"workers": 2}))
    assert result.code == 1
    assert "Training failed on rank 1" in result.err and "pair_a" in result.err
    assert {path.name for path in work.iterdir()} == {"groupDataset", "_lock"}


def test_a_rank_that_only_lost_its_peer_is_not_blamed(tmp_path):
    write_json(tmp_path / "failure-0.json", {"rank": 0, "time": 0, "input": False, "error": "Connection reset by peer"})
    output = RankOutput()
    output.write("Signal 9 (SIGKILL) received\n")
    message = str(explain_failure(str(tmp_path), output, RuntimeError()))
    assert "one was killed" in message and "SIGKILL" in message


@pytest.mark.slow
@pytest.mark.parametrize(("ranks", "compression"), [(2, {}), (3, None)], ids=["threshold", "dense"])
def test_a_run_resumes_after_a_kill_of_a_rank(work, sample, tmp_path, ranks, compression):
    """Three ranks add up in an order that matters. The buffer is so small that the groups stream."""
    rows = pq.read_table(work / "groupDataset")
    for file in (work / "groupDataset").glob("*.parquet"):
        file.unlink()
    pq.write_table(pa.concat_tables([rows, rows]), work / "groupDataset/a.parquet", row_group_size=20)
    list_anew(work / "groupDataset")
    unbroken = shutil.copytree(work, tmp_path / "unbroken")
    training = {"epochs": 8, "batchSize": 8, "compression": compression, "checkpointSeconds": 0, "bufferMb": 1}
    config = config_with(sample, tmp_path, model={"hidden": 16, "ensemble": 1}, training=training | {"workers": ranks})
    command = [*TRAINER, "--config", config, "--workingPath"]
    assert "streaming" in run_program(*command, unbroken).stdout
    killed_midway([*command, work], work, "rank", after_step=30)
    done = run_program(*command, work)
    assert done.returncode == 0 and "resuming from the checkpoint" in done.stdout, done.stderr
    assert_same_weights(work, unbroken)
    assert metrics_of(work)["test"]["auc"] > 0.85
    traffic = metrics_of(work)["gradientBytes"]
    assert 0 < traffic["sent"] <= traffic["dense"] / (1 if compression is None else 10)


@pytest.mark.slow
def test_the_same_seed_gives_the_same_file_on_s3_too(trained, bucket):
    storage.copy(str(trained.work / "groupDataset"), f"{bucket}/work/groupDataset")
    result = run_step("train", f"{bucket}/work".replace("s3:", "s3a:"))
    assert result.code == 0, result.err
    assert storage.read(f"{bucket}/work/model.safetensors") == (trained.work / "model.safetensors").read_bytes()
    left = ["_manifests", "groupDataset", "metrics.json", "model.safetensors", "tensorboard"]
    assert storage.names_in(f"{bucket}/work") == left


def test_scoring_on_s3_names_what_is_missing_and_needs_no_connector(trained, bucket):
    work = f"{bucket}/scoring"
    storage.copy(str(trained.work / "model.safetensors"), f"{work}/model.safetensors")
    assert_refused(run_step("score", work), "has no groupDataset/")
    storage.copy(str(trained.work / "groupDataset"), f"{work}/groupDataset")
    result = run_step("score", work)
    assert result.code == 0 and "scores" in storage.names_in(work), result.err


@pytest.mark.parametrize(
    ("train", "held_out", "fragment"),
    [
        ((0, 0, 0), (0, 0, 0), "no group of two or more"),
        ((0, 0, 9), (0, 0, 1), "should teach itself, as the labels settle no group"),
        ((9, 0, 9), (1, 0, 1), "9 training groups to be correct and 0 wrong"),
        ((0, 9, 9), (0, 1, 1), "0 training groups to be correct and 9 wrong"),
        ((9, 0, 9), (1, 1, 1), "Run build_groups and build_dataset"),
    ],
)
def test_too_few_labels_need_a_dataset_built_for_self_teaching(work, train, held_out, fragment):
    path = work / "groupDataset/_knowledge/_groupcheck.json"
    counts = {"train": train, "validation": held_out, "test": held_out}
    names = ("correct", "wrong", "unknown", "agreeing")
    groups = {split: dict(zip(names, (*own, 0), strict=True)) for split, own in counts.items()}
    write_json(path, json.loads(path.read_text()) | {"groups": groups})
    path = work / "groupDataset/_groupcheck.json"
    write_json(path, json.loads(path.read_text()) | {"lookAlikes": False})
    assert_refused(run_step("train", work), fragment)


def test_gat_lstm_needs_a_dataset_built_for_it(work, sample, tmp_path):
    result = run_step("train", work, config=config_with(sample, tmp_path, model={"name": "gat-lstm"}))
    assert_refused(result, "gat-lstm", "build_dataset")


def test_each_rank_takes_its_own_gpu_or_says_why_not():
    assert choose_device(True, 1, 2) == torch.device("cuda:1")
    assert backend_for(torch.device("cuda:1")) == "nccl"
    with pytest.raises(InputError, match="CUDA build"):
        choose_device(True, 0, 0)
