import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from groupcheck.models.file import ModelFile
from helpers import ROOT, run_step

# Trained on another sample, so its features differ from the dataset's.
EARLIER = ROOT / "tests/stored/v1/work/model.safetensors"


@pytest.fixture
def work(trained, tmp_path):
    return shutil.copytree(trained.work, tmp_path / "work")


def evaluate(work, against):
    result = run_step("evaluate", work, against=against)
    assert result.code == 0, result.err
    return json.loads((work / "evaluation.json").read_text())


def test_both_models_are_measured_on_the_same_test_groups(work):
    found = evaluate(work, EARLIER)
    trained_test = json.loads((work / "metrics.json").read_text())["test"]
    for name in ("groups", "wrong", "auc", "ap", "calibrationError"):
        assert found["candidate"][name] == pytest.approx(trained_test[name], abs=1e-5)
    assert found["candidate"]["afterRepair"]["bCubed"] == pytest.approx(trained_test["afterRepair"]["bCubed"])
    assert f"{found['current']['auc']:.3f}" in (work / "report.html").read_text()

    assert [run_step(step, work, model=EARLIER).code for step in ("build_dataset", "score")] == [0, 0]
    groups = pd.read_parquet(work / "groupDataset").merge(pd.read_parquet(work / "scores"), on="group_id")
    test = groups[(groups.split == "test") & (groups.labels_prove != "unknown")]
    assert found["current"]["groups"] == found["candidate"]["groups"] == len(test)
    assert found["current"]["auc"] == pytest.approx(
        roc_auc_score(test.labels_prove == "correct", test.p_correct), abs=1e-3
    )


def test_a_current_model_that_cannot_read_the_input_is_reported(work, browser):
    model = ModelFile.load(str(EARLIER))
    other = replace(model, features=replace(model.features, fields=model.features.fields | {"isbn": "text"}))
    (work / "other.safetensors").write_bytes(other.to_bytes())
    found = evaluate(work, work / "other.safetensors")
    assert found["current"] is None
    assert '"isbn"' in found["incomparable"]
    browser.get((work / "report.html").as_uri())
    assert "cannot read this input" in browser.find_element("id", "comparison").text
    assert len(browser.find_elements("css selector", "#quality svg")) == 4
    assert browser.get_log("browser") == []
