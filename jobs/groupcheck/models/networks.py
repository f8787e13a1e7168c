"""From a model's config, or its file, to the network."""

import torch

from groupcheck.config import GatLstmConfig, GcnConfig, ModelConfig
from groupcheck.features.state import FeatureState
from groupcheck.models.base import GroupNetwork
from groupcheck.models.file import ModelFile
from groupcheck.models.gat_lstm import GatLstm
from groupcheck.models.gcn import Gcn
from groupcheck.models.pair_gnn import PairGnn


def build_network(config: ModelConfig, features: FeatureState) -> GroupNetwork:
    if isinstance(config, GcnConfig):
        return Gcn(config, features)
    if isinstance(config, GatLstmConfig):
        return GatLstm(config, features)
    return PairGnn(config, features)


def restore_network(model: ModelFile) -> GroupNetwork:
    """The trained network, ready to score."""
    network = build_network(model.architecture, model.features)
    network.load_state_dict({name: torch.tensor(array) for name, array in model.weights.items()})
    return network.eval().requires_grad_(False)
