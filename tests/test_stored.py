"""What format version 1 stored still opens and means the same. The files are of a generated sample."""

import json
import shutil
from dataclasses import replace

import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch

from groupcheck import Scorer
from groupcheck.config import GcnConfig, Training
from groupcheck.models.file import ModelFile
from groupcheck.models.scoring import GroupScorer
from groupcheck.models.store import load_model
from groupcheck.training import network_run
from groupcheck.training.network_plan import NetworkPlan
from groupcheck.training.plan import Plan
from groupcheck.training.ranks import Ranks
from groupcheck.training.run import prepare, read_shares
from groupcheck.workdir import WorkDir
from helpers import ROOT, read_map, run_step

STORED = ROOT / "tests/stored/v1"


def assert_runs(work, *steps, **flags):
    for step in steps:
        result = run_step(step, work, numPartitions=1, **flags)
        assert result.code == 0, result.err


@pytest.fixture
def work(spark, tmp_path):
    return shutil.copytree(STORED / "work", tmp_path / "work")


def test_stored_outputs_go_on_through_the_later_steps(work):
    assert_runs(work, "report", "score", "repair", previous=STORED / "work")
    scores, entities = ("scores", "group_id", "p_correct"), ("entities", "record_id", "entity_id")
    for name, *columns in (scores, entities):
        expected = read_map(STORED / "work" / name, *columns)
        assert read_map(work / name, *columns) == pytest.approx(expected, abs=1e-5)


def test_a_stored_checkpoint_resumes_to_the_weights_of_an_unbroken_run(tmp_path):
    settings = Training.model_validate({"epochs": 3, "batchSize": 8, "learningRate": 0.02})
    found = []
    for name in ("unbroken", "resumed"):
        shutil.copytree(STORED / "work/groupDataset", tmp_path / name / "groupDataset")
        if name == "resumed":
            shutil.copytree(STORED / "checkpoints", tmp_path / name / "_checkpoints")
        plan = Plan(str(tmp_path / name), GcnConfig(), settings)
        trainer, course = prepare(plan, read_shares(plan, Ranks.alone()), Ranks.alone())
        trainer.fit()
        found.append((trainer.progress.overall.examples, course.network.state_dict()))
    assert found[1][0] == found[0][0] * 2 / 3
    torch.testing.assert_close(found[1][1], found[0][1], rtol=0, atol=1e-4)


def test_stored_models_give_their_scores_on_newly_built_features(work):
    assert_runs(work, "build_dataset", model=work / "model.safetensors")
    (rows,) = pq.read_table(work / "groupDataset").combine_chunks().to_batches()
    for path, expected in json.loads((STORED / "scores.json").read_text()).items():
        found = GroupScorer(ModelFile.load(str(STORED / path))).score(rows).to_pydict()
        assert dict(zip(found["group_id"], found["p_correct"], strict=True)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("source", ["model.safetensors", "exported"])
def test_a_stored_network_gives_its_answers(source):
    rows = pd.read_csv(STORED / "network/answers.csv", keep_default_na=False)
    found = Scorer.load(STORED / "network" / source).predict(rows, decode=False)
    pd.testing.assert_frame_equal(found, rows.filter(like="price="), check_dtype=False, atol=1e-5)


def test_a_stored_network_dataset_gives_its_models_figures():
    model = load_model(STORED / "network/model.safetensors")
    plan = NetworkPlan.for_dataset(WorkDir(str(STORED / "network")), None)
    testing = plan.training.model_copy(update={"mode": "testing", "start_from": str(STORED / "network/exported")})
    found = network_run.train(replace(plan, config=plan.config.model_copy(update={"training": testing})), Ranks.alone())
    assert found.metrics["test"]["loss"] == pytest.approx(model.metrics["test"]["loss"], abs=1e-5)
