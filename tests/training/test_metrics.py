import random
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import torch
from scipy.special import expit
from sklearn import metrics as oracle

from groupcheck.models.batch import visibility
from groupcheck.training.groups import metrics
from groupcheck.training.groups.tuning import CUTS, choose_cut, fit_calibration
from groupcheck.training.process_group import Ranks

ALONE = Ranks(0, 1, torch.device("cpu"))


def visibility_of(labelled, size):
    return visibility(pa.record_batch({"labelled": labelled, "size": size}))


def test_figures_from_the_histogram_match_sklearn():
    generator = np.random.default_rng(0)
    labels = generator.choice([-1, 0, 1, 1], 3000)
    logits = generator.normal(2 * labels - 1, 3)
    found = metrics.ranking_figures(metrics.histogram(logits, labels))
    wrong, doubt = labels[labels >= 0] == 0, -logits[labels >= 0]
    assert found["auc"] == pytest.approx(oracle.roc_auc_score(wrong, doubt), abs=1e-4)
    assert found["ap"] == pytest.approx(oracle.average_precision_score(wrong, doubt), abs=1e-3)
    assert found["accuracy"] == pytest.approx(oracle.accuracy_score(wrong, doubt > 0))
    assert found["balancedAccuracy"] == pytest.approx(oracle.balanced_accuracy_score(wrong, doubt > 0))
    assert found["wrongPassed"] == pytest.approx(1 - oracle.recall_score(wrong, doubt > 0))


def test_calibration_error_with_all_labels_is_the_usual_one():
    tally = metrics.calibration_tally(-np.log([9, 9, 1 / 3, 1 / 3]), np.array([0, 1, 1, 1]), np.ones(4))
    assert metrics.calibration_error(tally) == pytest.approx((abs(0.9 - 0.5) + abs(0.25 - 0)) / 2)


@pytest.mark.parametrize("seed", range(5))
def test_pairwise_figures_match_sklearn_and_ignore_unlabelled_records(seed):
    generator = np.random.default_rng(seed)
    clusters, labels = generator.integers(40, size=40) % 4 * 9, generator.integers(-1, 4, 40) * 9
    labels = np.maximum(labels, -1)
    sizes = (labels == labels[:, None]).sum(1)
    found = metrics.cluster_figures(metrics.cluster_tally(clusters, labels, sizes))["pairwise"]
    (_, false), (missed, true) = oracle.pair_confusion_matrix(labels[labels >= 0], clusters[labels >= 0])
    assert (found["precision"], found["recall"]) == pytest.approx((true / (true + false), true / (true + missed)))


def test_no_groups_give_no_figures():
    assert metrics.ranking_figures(metrics.histogram(np.zeros(0), np.zeros(0, int)))["auc"] is None
    assert metrics.cluster_figures(np.zeros(6))["bCubed"]["f1"] is None
    assert choose_cut(dict.fromkeys(CUTS), 0) == 0.45


def test_visibility_matches_a_simulation():
    pick, shown = random.Random(0), []
    for _ in range(20_000):
        entities = [0]
        while len(entities) < 10:
            entities.append(len(entities) if pick.random() < 0.5 / (len(entities) + 0.5) else pick.choice(entities))
        if len(set(entities)) > 1:
            shown.append(len(set(pick.sample(entities, 3))) > 1)
    assert visibility_of([3, 0, 1, 10], [10] * 4) == pytest.approx([np.mean(shown), 0, 0, 1], abs=0.015)


def test_calibration_undoes_a_distortion_from_labels_that_miss_many_wrong_groups():
    generator = np.random.default_rng(0)
    truth, seen = generator.normal(1, 2, 40_000), visibility_of(generator.integers(2, 8, 40_000), [20] * 40_000)
    labels = np.where(generator.random(40_000) < expit(-truth) * seen, 0, -1)
    logits = 2 * truth + 1
    fitted = fit_calibration(SimpleNamespace(logits=logits, labels=labels, visibility=seen), ALONE)
    assert fitted == pytest.approx((0.5, -0.5), abs=0.05)
    assert metrics.calibration_error(metrics.calibration_tally(fitted.logits(logits), labels, seen)) < 0.02
    assert metrics.calibration_error(metrics.calibration_tally(logits, labels, seen)) > 0.08


def test_the_cut_follows_validation_as_far_as_there_is_evidence():
    f1 = {cut: 0.9 - 0.02 * abs(cut - 0.7) for cut in CUTS}
    assert (choose_cut(f1, 10), choose_cut(f1, 100_000)) == (0.45, 0.7)
