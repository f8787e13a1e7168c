"""The gat-lstm model: graph attention over each record's own content, then an LSTM over the layers' readouts.

It follows De Bonis, Minutella, Falchi and Manghi (TPDL 2023).
"""

import torch
from torch import nn
from torch.nn.functional import elu
from torch_geometric.nn import GATConv
from torch_geometric.nn.aggr import AttentionalAggregation

from groupcheck.config.architectures import GatLstmConfig
from groupcheck.features.dataset import pair_feature_names
from groupcheck.features.profiles import profile_width
from groupcheck.features.state import FeatureState
from groupcheck.models.base import GroupOnlyNetwork, in_full_precision
from groupcheck.models.batch import GroupBatch


class GatLstm(GroupOnlyNetwork):
    def __init__(self, config: GatLstmConfig, features: FeatureState) -> None:
        super().__init__(features)
        names = pair_feature_names(features)
        name_fields = [name for name, kind in features.fields.items() if kind == "name"]
        self.name_similarities = [names.index(f"{name}.editSimilarity") for name in name_fields]
        width = config.hidden
        # The LSTM needs readouts of equal width, so the input is projected to the width of the layers.
        self.embed = nn.Linear(profile_width(features) - 1, width - 1, bias=False)
        self.dropout = nn.Dropout(config.dropout)
        self.attention = nn.ModuleList(
            GATConv(width, width, config.heads, concat=False, edge_dim=1) for _ in range(config.layers)
        )
        self.readouts = nn.ModuleList(AttentionalAggregation(nn.Linear(width, 1)) for _ in range(config.layers + 1))
        self.lstm = nn.LSTM(width, width)
        self.classify = nn.Linear(width, 1)

    def group_logits(self, batch: GroupBatch) -> torch.Tensor:
        edges, kept = self.edges(batch)
        weights = batch.pair_features[kept][:, self.name_similarities].sum(1, keepdim=True).repeat(2, 1)
        profiles, betweenness = batch.node_profiles[:, :-1], batch.node_profiles[:, -1:]
        # Unlike in the paper, betweenness is also a separate input, because that raises the AUC.
        states = [torch.cat([self.embed(self.dropout(profiles)) * betweenness, betweenness.clamp(min=1e-3).log()], 1)]
        for layer in self.attention:
            states.append(elu(layer(self.dropout(states[-1]), edges, weights)))
        readouts = [
            pool(state, batch.node_group, dim_size=len(batch.sizes))
            for pool, state in zip(self.readouts, states, strict=True)
        ]
        logits = self.classify(in_full_precision(self.lstm, torch.stack(readouts))[-1]).squeeze(1)
        if not edges.numel():
            # With no edges, GATConv does not use its edge parameters, and other ranks would wait for their gradient.
            return logits + 0 * sum(parameter.sum() for parameter in self.attention.parameters())
        return logits
