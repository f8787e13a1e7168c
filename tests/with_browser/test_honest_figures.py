"""Wherever a held-out figure is shown, it has its interval, or gives way to "too few to measure"."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from groupcheck.models.figures import Estimate
from groupcheck.models.file import ModelFile
from groupcheck.outputs.report import summary
from groupcheck.outputs.report.page import render_model_page, render_page
from groupcheck.store.workdir import WorkDir
from groupcheck.training.groups import intervals, metrics
from groupcheck.training.groups.held_out import Tallies
from helpers import ROOT, captured, metrics_of, run_cli, write_json

STORED = ROOT / "tests/stored/v1/work"  # of two or three held-out groups, and with no intervals
TOTALS = dict.fromkeys(
    ["records", "links", "groups", "likelyWrong", "cut", "splitGroups", "recordsSplitOff", "cutLinks"], 0
)
FIGURE = r"\d\.\d{3}"


def perfect_figures(wrong, correct, unsettled=0):
    """Of pairs that the model judges and repairs without a fault."""
    tallies = Tallies.from_sparse(np.array([0]), np.array([0.0]))
    labels = np.repeat([0, 1], [wrong, correct])
    tallies.ranked[0] = metrics.histogram(18.0 * labels - 9, labels)
    tallies.calibrated[0] = metrics.calibration_tally(18.0 * labels - 9, labels, np.ones(len(labels)))
    pair = metrics.cluster_tally(np.zeros(2, int), np.zeros(2, int), np.full(2, 2))
    tallies.clusters[0] = (wrong + correct + unsettled) * intervals.with_products(pair)
    return tallies.figures()


def metrics_with(figures):
    return metrics_of(STORED) | {"validation": figures, "test": figures}


def without_intervals(figures):
    """As format version 1 stored them."""
    kept = {name: own for name, own in figures.items() if name not in ("intervals", "tooFew")}
    return kept | {"bySize": {band: without_intervals(own) for band, own in figures.get("bySize", {}).items()}}


def texts_of(browser, tmp_path, page, *selectors):
    (tmp_path / "page.html").write_bytes(page)
    browser.get((tmp_path / "page.html").as_uri())
    assert browser.get_log("browser") == []
    return [browser.find_element("css selector", selector).text for selector in selectors]


FEW = {
    "three": perfect_figures(1, 2),
    "none": perfect_figures(0, 0, unsettled=30),
    "stored": metrics_of(STORED)["test"],
}


@pytest.mark.parametrize("case", FEW)
def test_too_few_groups_give_no_figure_anywhere(case, browser, tmp_path):
    figures, work = FEW[case], WorkDir(str(tmp_path))
    assert summary.too_few(figures) and figures["afterRepair"]["bCubed"]["f1"] is not None
    evaluation = {"formatVersion": 1, "candidate": figures, "current": figures, "incomparable": None}
    write_json(tmp_path / "metrics.json", metrics_with(figures))
    write_json(tmp_path / "evaluation.json", evaluation)
    nothing = {"auc": None, "ap": None, "bCubedF1": None}
    assert summary.headline(work, "train") == {"testGroups": figures["groups"], **nothing}
    assert summary.headline(work, "evaluate") == {"candidate": nothing, "current": nothing}

    shown = [captured(lambda: summary.print_summary(work, ["train", "evaluate"])).out.partition("Outputs:")[0]]
    page = render_page(TOTALS, metrics_with(figures), [], [])
    shown += texts_of(browser, tmp_path, page, ".headline", "#quality table", "#ranking", "#precision", "#calibration")
    shown += texts_of(browser, tmp_path, render_model_page(metrics_with(figures), evaluation), "#comparison")
    model = replace(ModelFile.load(str(STORED / "model.safetensors")), metrics=metrics_with(figures))
    (tmp_path / "model").write_bytes(model.to_bytes())
    described = json.loads(run_cli("model", "show", tmp_path / "model").out)["metrics"]["test"]
    assert described["auc"] is described["afterRepair"]["bCubed"]["f1"] is None
    for text in [*shown, described["note"]]:
        assert "too few to measure" in text and not re.search(FIGURE, text)


def test_one_class_gives_accuracy_and_repair_but_no_ranking():
    assert summary.main_figures(perfect_figures(2, 98)) == {"auc": None, "ap": None, "bCubedF1": 1}


def test_stored_metrics_get_the_intervals_that_their_counts_allow(browser, tmp_path):
    page = render_page(TOTALS, metrics_with(without_intervals(perfect_figures(10, 40))), [], [])
    headline, table = texts_of(browser, tmp_path, page, ".headline", "#quality table")
    assert "0.722 to 1.000" in headline and "no interval was stored" in headline
    assert table.count("too few to measure") == 3  # the sizes that have no groups


def test_a_model_without_figures_says_so(browser, tmp_path):
    headline, quality = texts_of(browser, tmp_path, render_page(TOTALS, {}, [], []), ".headline", "#quality")
    assert "not measured" in headline and "no held-out figures" in quality
    assert run_cli("model", "randomize", STORED / "model.safetensors", tmp_path / "model").code == 0
    assert json.loads(run_cli("model", "show", tmp_path / "model").out)["metrics"] == {}


def test_a_run_shows_the_intervals_that_it_stores(trained, browser):
    test = metrics_of(trained.work)["test"]
    browser.get((trained.work / "report.html").as_uri())
    headline = browser.find_element("css selector", ".headline").text
    auc = Estimate(test["auc"], test["intervals"]["auc"])
    repaired = Estimate(test["afterRepair"]["bCubed"]["f1"], test["intervals"]["afterRepair"]["bCubed"])
    for own in (auc, repaired):
        assert own.interval[0] < own.value <= own.interval[1]
        assert str(own) in trained.out and own.bounds in headline
    assert re.search(rf"validation AUC {FIGURE} \({FIGURE} to {FIGURE}\)", trained.out)
    described = json.loads(run_cli("model", "show", trained.work / "model.safetensors").out)["metrics"]["test"]
    assert (described["intervals"], described["tooFew"]) == (test["intervals"], False)
