"""The classic: graph convolutions over the matcher's links, which see the shape of a group and no field."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import GCNConv, global_mean_pool

from groupcheck.config import GcnConfig
from groupcheck.features.structure import NODE_FEATURES
from groupcheck.models.base import GroupNetwork, Standardize
from groupcheck.models.batch import GroupBatch, Prediction


class Gcn(GroupNetwork):
    def __init__(self, config: GcnConfig) -> None:
        super().__init__()
        self.standardize = Standardize(len(NODE_FEATURES))
        widths = [len(NODE_FEATURES)] + [config.hidden] * (config.layers - 1)
        self.convolutions = nn.ModuleList(GCNConv(width, config.hidden) for width in widths)
        self.classify = nn.Linear(config.hidden, 2)

    def inputs(self, batch: GroupBatch) -> Tensor:
        return batch.node_features

    def forward(self, batch: GroupBatch) -> Prediction:
        links = batch.pairs[:, batch.pair_linked]
        edges = torch.cat([links, links.flip(0)], dim=1)
        nodes = self.standardize(self.inputs(batch))
        for convolution in self.convolutions:
            # With five units a layer, ReLU can leave all of them dead.
            nodes = torch.tanh(convolution(nodes, edges))
        wrong, correct = self.classify(global_mean_pool(nodes, batch.node_group, len(batch.sizes))).unbind(1)
        return Prediction(correct - wrong)
