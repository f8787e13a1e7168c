"""Starting from the weights that training.startFrom names."""

from torch import nn

from groupcheck.config.training import TrainingSettings
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.models.export import load_weights
from groupcheck.models.weights import assign
from groupcheck.store import tensorfile


def warm_start(network: nn.Module, settings: TrainingSettings) -> bytes:
    """Load the training.startFrom weights, if any, into the network, and return their digest.

    The digest keeps a run from resuming a checkpoint that started from other weights.
    """
    if not settings.start_from:
        return b""
    weights = load_weights(settings.start_from)
    parameters = dict(network.named_parameters())
    missing = [name for name in assign(network, weights) if name in parameters]
    if missing and settings.missing_parameters == "fail":
        raise InputError(
            f"{settings.start_from} lacks {', '.join(missing)}. Add them, "
            'or set training.missingParameters to "random".'
        )
    log.info(f"starting from {settings.start_from}" + f"; left random: {', '.join(missing)}" * bool(missing))
    if unused := sorted(weights.keys() - network.state_dict().keys()):
        log.warning(f"warning: this network has no place for {', '.join(unused)}")
    return tensorfile.digest({}, weights)
