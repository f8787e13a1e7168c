import json
import random

import numpy as np
import pytest
import safetensors.numpy
import torch
from sklearn.metrics import average_precision_score, roc_auc_score

from groupcheck import tensorfile
from groupcheck.config import GcnConfig, PairGnnConfig, Training
from groupcheck.errors import InputError
from groupcheck.features.dataset import pair_feature_names
from groupcheck.models import scoring
from groupcheck.models.base import loss_terms
from groupcheck.models.batch import make_batch
from groupcheck.models.file import ModelFile
from groupcheck.models.networks import build_network
from groupcheck.training import metrics
from helpers import dataset_of, fit_state
from test_features import FIELDS, random_links, random_records

PICK = random.Random(0)
RECORDS = random_records(PICK, [2, 3, 8, 40])
STATE = fit_state(RECORDS, FIELDS)
ROWS = dataset_of(RECORDS, random_links(PICK, RECORDS), STATE).to_batches()[0]
WIDTH = len(pair_feature_names(STATE))
each_model = pytest.mark.parametrize("config", [PairGnnConfig(), GcnConfig()], ids=lambda config: config.name)


def untrained(config):
    torch.manual_seed(0)
    network = build_network(config, STATE).eval()
    return network, ModelFile(config, Training(), STATE, {k: v.numpy() for k, v in network.state_dict().items()})


@each_model
def test_the_file_gives_the_same_scores_in_any_batch(config, monkeypatch):
    network, model = untrained(config)
    expected = network(make_batch(ROWS, WIDTH)).group_logits.sigmoid().tolist()
    monkeypatch.setattr(scoring, "PAIRS_AT_ONCE", 3)
    scorer = scoring.scorer_for(model.to_bytes())
    assert scorer.p_correct(ROWS) == pytest.approx(expected, abs=1e-5)
    assert scoring.scorer_for(model.to_bytes()) is scorer


@each_model
def test_the_order_within_a_pair_does_not_matter(config):
    network, batch = untrained(config)[0], make_batch(ROWS, WIDTH)
    flipped = batch._replace(pairs=batch.pairs.flip(0))
    torch.testing.assert_close(network(batch).group_logits, network(flipped).group_logits)


@each_model
def test_an_empty_batch_gives_every_parameter_a_zero_gradient(config):
    network, batch = untrained(config)[0].train(), make_batch(ROWS[:0], WIDTH)
    loss_terms(network(batch), batch)[0].sum().backward()
    assert all(parameter.grad is not None and not parameter.grad.any() for parameter in network.parameters())


def test_gcn_has_the_configured_sizes():
    shapes = [tuple(p.shape) for p in untrained(GcnConfig(hidden=7, layers=2))[0].parameters() if p.dim() == 2]
    assert shapes == [(7, 2), (7, 7), (2, 7)]


def test_files_that_are_no_model_are_refused():
    data = untrained(GcnConfig())[1].to_bytes()
    description, arrays = tensorfile.unpack(data)
    cases = {
        data[:-10]: "cut short",
        json.dumps({}).encode(): "not a safetensors file",
        safetensors.numpy.save({"x": np.zeros(1)}): "another program",
        tensorfile.pack(description | {"formatVersion": 99}, arrays): "format version 99",
    }
    for broken, message in cases.items():
        with pytest.raises(InputError, match=message):
            ModelFile.from_bytes(broken, "file")


def test_figures_from_the_histogram_match_sklearn():
    generator = np.random.default_rng(0)
    labels = generator.choice([-1, 0, 1], 3000)
    logits = generator.normal(2 * labels - 1, 3)
    found = metrics.figures(metrics.histogram(torch.tensor(logits), torch.tensor(labels)).numpy())
    wrong, doubt = labels[labels >= 0] == 0, -logits[labels >= 0]
    assert found["auc"] == pytest.approx(roc_auc_score(wrong, doubt), abs=1e-4)
    assert found["ap"] == pytest.approx(average_precision_score(wrong, doubt), abs=1e-3)
    assert found["accuracy"] == np.mean((doubt > 0) == wrong)
