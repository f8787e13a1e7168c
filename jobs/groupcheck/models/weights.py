"""Between stored weights and a live network of either kind."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn

from groupcheck.errors import InputError
from groupcheck.models.file import StoredModel
from groupcheck.store import tensorfile


def untrained(model: StoredModel, seed: int) -> Any:
    with torch.random.fork_rng(devices=[]):  # the caller's own random numbers go on as they would have
        torch.default_generator.manual_seed(seed)
        return model.new_network()


def restore(model: StoredModel) -> Any:
    """The trained network, ready to score."""
    network = untrained(model, 0)
    missing, extra = assign(network, model.weights), sorted(model.weights.keys() - network.state_dict().keys())
    if missing or extra:
        problem = f"lacks {', '.join(missing)}" if missing else f"has no place for {', '.join(extra)}"
        raise InputError(f"The model {problem}. Its parameters are {', '.join(network.state_dict())}.")
    return network.eval().requires_grad_(False)


def assign(network: nn.Module, weights: tensorfile.Arrays) -> list[str]:
    """Copy in those that it has a place for. Returns the names of the places that are left."""
    own = network.state_dict()
    for name in own.keys() & weights.keys():
        given, needed = weights[name], tuple(own[name].shape)
        if given.shape != needed or given.dtype.kind not in "fiub":
            raise InputError(f"{name} must be numbers of shape {needed}, and is {given.dtype} of {given.shape}.")
        own[name].copy_(torch.tensor(given))
    return [name for name in own if name not in weights]


def randomized(model: Any, seed: int) -> Any:
    """With fresh parameters, and so without its figures. What was fitted to the data's scale stays."""
    fresh = {name: parameter.detach().numpy() for name, parameter in untrained(model, seed).named_parameters()}
    return replace(model, weights=model.weights | fresh, metrics={})
