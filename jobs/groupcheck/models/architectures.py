"""Builds the network that a group model's config names."""

from groupcheck.config.architectures import GatLstmConfig, GcnConfig, ModelConfig, PretrainedConfig, SelfTaughtConfig
from groupcheck.features.state import FINE_TUNED_FROM, FeatureState
from groupcheck.models.base import GroupNetwork
from groupcheck.models.fine_tuned import FineTuned
from groupcheck.models.pair_gnn import PairGnn
from groupcheck.models.pretrained import Pretrained
from groupcheck.models.self_taught import SelfTaught


def build_group_network(config: ModelConfig, features: FeatureState) -> GroupNetwork:
    if isinstance(config, GcnConfig):
        from groupcheck.models.gcn import Gcn  # only now, as torch-geometric takes seconds to import

        return Gcn(config, features)
    if isinstance(config, GatLstmConfig):
        from groupcheck.models.gat_lstm import GatLstm

        return GatLstm(config, features)
    if isinstance(config, PretrainedConfig):
        return Pretrained(features)
    if isinstance(config, SelfTaughtConfig):
        return SelfTaught(features)
    return FineTuned(config, features) if features.version >= FINE_TUNED_FROM else PairGnn(config, features)
