import json
import random
import re

import numpy as np
import pytest
import safetensors.numpy
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch_geometric.nn import global_mean_pool

from groupcheck.config.architectures import GatLstmConfig, GcnConfig, PairGnnConfig
from groupcheck.config.training import Training
from groupcheck.errors import InputError
from groupcheck.models import on_partitions, pair_gnn, scoring
from groupcheck.models.architectures import build_group_network
from groupcheck.models.batch import make_batch
from groupcheck.models.calibration import Calibration
from groupcheck.models.file import ModelFile
from groupcheck.models.losses import summed_losses
from groupcheck.models.pooling import Segments
from groupcheck.store import tensorfile
from helpers import dataset_of, fit_state
from random_groups import FIELDS, random_links, random_records

PICK = random.Random(0)
RECORDS = random_records(PICK, [2, 3, 8, 40])
STATE = fit_state(RECORDS, FIELDS, profiles=True)
ROWS = dataset_of(RECORDS, random_links(PICK, RECORDS), STATE).to_batches()[0]
each_model = pytest.mark.parametrize(
    "config", [PairGnnConfig(), GcnConfig(), GatLstmConfig()], ids=lambda config: config.name
)


def untrained(config):
    torch.manual_seed(0)
    network = build_group_network(config, STATE).eval()
    weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    return network, ModelFile(config, Training(), STATE, weights, Calibration(2, -1), 0.5, {})


@each_model
def test_the_file_gives_the_same_scores_in_any_batch(config, monkeypatch):
    (network, model), batch = untrained(config), make_batch(ROWS, STATE)
    group_logits, p_same = scoring.judged(*network(batch), batch, STATE)
    monkeypatch.setattr(scoring, "PAIRS_AT_ONCE", 3)
    monkeypatch.setattr(pair_gnn, "_PAIRS_UPDATED_AT_ONCE", 2)
    scorer = on_partitions._restored(model.to_bytes())
    scored = scorer.score(ROWS)
    assert scored["p_correct"].to_pylist() == pytest.approx((2 * group_logits - 1).sigmoid().tolist(), abs=1e-5)
    assert scored["p_same"].flatten().to_pylist() == pytest.approx(p_same.tolist(), abs=1e-5)
    assert on_partitions._restored(model.to_bytes()) is scorer


@each_model
def test_the_order_within_a_pair_does_not_matter(config):
    network, batch = untrained(config)[0], make_batch(ROWS, STATE)
    flipped = batch._replace(pairs=batch.pairs.flip(0))
    torch.testing.assert_close(network(batch).group_logits, network(flipped).group_logits)


@each_model
def test_an_empty_batch_gives_every_parameter_a_zero_gradient(config):
    network, batch = untrained(config)[0].train(), make_batch(ROWS[:0], STATE)
    summed_losses(network(batch), batch).sum().backward()
    assert all(parameter.grad is not None and not parameter.grad.any() for parameter in network.parameters())


def test_gcn_has_the_configured_sizes():
    shapes = [tuple(p.shape) for p in untrained(GcnConfig(hidden=7, layers=2))[0].parameters() if p.dim() == 2]
    assert shapes[-3:] == [(7, 2), (7, 7), (2, 7)]


def test_gcn_gives_what_torch_geometrics_layers_do():
    network, batch = untrained(GcnConfig())[0], make_batch(ROWS, STATE)
    nodes = network.standardized(batch, "node_features")
    for convolution in network.convolutions:
        torch.nn.init.normal_(convolution.bias)
        nodes = convolution(nodes, network.edges(batch)[0]).tanh()
    wrong, correct = network.classify(global_mean_pool(nodes, batch.node_group)).unbind(1)
    torch.testing.assert_close(network(batch).group_logits, correct - wrong)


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


def test_pooling_matches_a_loop():
    values, owners = torch.randn(6, 3), torch.tensor([[0, 0, 0, 1, 1, 3], [1, 3, 4, 3, 4, 4]])
    for owner, found in enumerate(Segments.of(owners, 5).mean_and_max(values)):
        own = values[(owners == owner).any(0)]
        torch.testing.assert_close(found, torch.cat([own.mean(0), own.amax(0)]) if len(own) else torch.zeros(6))


class Bfloat16Operators(TorchDispatchMode):
    """Collects the names of the operators that are given a bfloat16 tensor."""

    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if any(getattr(each, "dtype", None) == torch.bfloat16 for each in args):
            self.names.add(operator.name())
        return operator(*args, **kwargs or {})


@each_model
def test_mixed_precision_keeps_bfloat16_from_the_kernels_that_lack_it_on_cuda(config):
    network, batch = untrained(config)[0].train(), make_batch(ROWS, STATE)
    with Bfloat16Operators() as used:
        with torch.autocast("cpu", torch.bfloat16):
            prediction = network(batch)
        summed_losses(prediction, batch).sum().backward()
    assert "aten::addmm" in used.names
    assert not [name for name in used.names if re.search("embedding_bag|rnn|lstm|gru", name)]
    if config.name == "pair-gnn":  # whose means are over all pairs of a group, far more than bfloat16 can count
        assert not [name for name in used.names if "scatter" in name]


def test_pooling_in_bfloat16_rounds_only_its_result():
    values = (1 + torch.rand(3000, 4, generator=torch.Generator().manual_seed(0))).bfloat16().requires_grad_()
    pooled = Segments.of(torch.zeros(1, 3000, dtype=torch.long), 1).mean_and_max(values)
    torch.testing.assert_close(pooled[0], torch.cat([values.double().mean(0), values.amax(0)]).bfloat16())
