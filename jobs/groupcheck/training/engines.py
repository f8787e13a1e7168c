"""The one place that chooses an engine."""

from torch import nn

from groupcheck.config import Running
from groupcheck.models.stacks import Stacks
from groupcheck.registry import Registry
from groupcheck.training.engine import DataParallel, Engine, Learning
from groupcheck.training.ranks import Ranks
from groupcheck.training.stack_engines import ModelParallel, MultiNetwork

ENGINES = Registry[type[Engine]](
    "engine",
    {"single": Engine, "dataParallel": DataParallel, "modelParallel": ModelParallel, "multiNetwork": MultiNetwork},
)


def engine_name(network: nn.Module, settings: Running, rank_count: int) -> str:
    """training.engine, or else the one that suits the network and the ranks."""
    if settings.engine:
        return settings.engine
    if isinstance(network, Stacks) and len(network.chains) > 1:
        return "multiNetwork"
    return "dataParallel" if rank_count > 1 else "single"


def create_engine(network: nn.Module, learning: Learning | None, settings: Running, ranks: Ranks) -> Engine:
    """Without `learning`, in testing mode."""
    return ENGINES[engine_name(network, settings, ranks.count)](network, learning, settings, ranks)
