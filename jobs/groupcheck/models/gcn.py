"""The gcn model: graph convolutions over the matcher's links. It sees the shape of a group, but none of its fields."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import GCNConv

from groupcheck.config.architectures import GcnConfig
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
        """Compute the same result as GCNConv and mean pooling, but much faster.

        The degrees are counted once for all layers, and the records lie along the last axis, because the default five
        hidden units are too few to vectorise over.
        """
        nodes, (edges, _) = self.standardized(batch, "node_features").T, self.edges(batch)
        scales = (torch.bincount(edges[1], minlength=nodes.shape[1]) + 1).rsqrt()
        width = self.classify.in_features
        sources, targets = edges[:, None].expand(-1, width, -1)
        for convolution in self.convolutions:
            assert isinstance(convolution, GCNConv)
            sent = convolution.lin.weight @ nodes * scales
            received = sent.scatter_add(1, targets, sent.gather(1, sources))
            # With five units a layer, ReLU can leave all of them dead.
            nodes = torch.addcmul(convolution.bias[:, None], received, scales).tanh()
        sums = nodes.new_zeros(width, len(batch.sizes)).scatter_add_(1, batch.node_group.expand(width, -1), nodes)
        wrong, correct = self.classify((sums / batch.sizes).T).unbind(1)
        return correct - wrong
