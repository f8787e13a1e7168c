"""The classic: graph convolutions over the matcher's links, which see the shape of a group and no field."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import GCNConv, global_mean_pool

from groupcheck.config import GcnConfig
from groupcheck.features.state import FeatureState
from groupcheck.features.structure import NODE_FEATURES
from groupcheck.models.base import GroupOnlyNetwork, Standardize
from groupcheck.models.batch import GroupBatch


class Gcn(GroupOnlyNetwork):
    def __init__(self, config: GcnConfig, features: FeatureState) -> None:
        super().__init__(features)
        self.standardize["node_features"] = Standardize(len(NODE_FEATURES))
        widths = [len(NODE_FEATURES)] + [config.hidden] * (config.layers - 1)
        self.convolutions = nn.ModuleList(GCNConv(width, config.hidden) for width in widths)
        self.classify = nn.Linear(config.hidden, 2)

    def group_logits(self, batch: GroupBatch) -> Tensor:
        edges, _ = self.edges(batch)
        nodes = self.standardized(batch, "node_features")
        for convolution in self.convolutions:
            # With five units a layer, ReLU can leave all of them dead.
            nodes = torch.tanh(convolution(nodes, edges))
        wrong, correct = self.classify(global_mean_pool(nodes, batch.node_group, len(batch.sizes))).unbind(1)
        return correct - wrong
