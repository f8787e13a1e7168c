"""What format version 1 stored still opens and means the same. The files are of a generated sample."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

from groupcheck.models.file import ModelFile
from groupcheck.models.scoring import GroupScorer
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


def test_stored_models_give_their_scores_on_newly_built_features(work):
    assert_runs(work, "build_dataset", model=work / "model.safetensors")
    (rows,) = pq.read_table(work / "groupDataset").combine_chunks().to_batches()
    for path, expected in json.loads((STORED / "scores.json").read_text()).items():
        found = GroupScorer(ModelFile.load(str(STORED / path))).score(rows).to_pydict()
        assert dict(zip(found["group_id"], found["p_correct"], strict=True)) == pytest.approx(expected, abs=1e-5)
