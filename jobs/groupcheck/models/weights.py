"""Builds a torch network from a stored model of either kind, and loads or replaces its weights."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn

from groupcheck.errors import InputError
from groupcheck.models.file import StoredModel
from groupcheck.store import tensorfile


def untrained(model: StoredModel, seed: int) -> Any:
    with torch.random.fork_rng(devices=[]):  # leaves the caller's random state untouched
        torch.default_generator.manual_seed(seed)
        return model.new_network()


def restore(model: StoredModel) -> Any:
    """Build the network with its trained weights, ready to score."""
    return load_all(untrained(model, 0), model.weights)


def load_all(network: Any, weights: tensorfile.Arrays) -> Any:
    """Give the network exactly these weights, and make it ready to score."""
    missing, extra = assign(network, weights), sorted(weights.keys() - network.state_dict().keys())
    if missing or extra:
        problem = f"lacks {', '.join(missing)}" if missing else f"has no place for {', '.join(extra)}"
        raise InputError(f"The model {problem}. Its parameters are {', '.join(network.state_dict())}.")
    return network.eval().requires_grad_(False)


def weights_of(network: nn.Module) -> tensorfile.Arrays:
    return {name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}


def assign(network: nn.Module, weights: tensorfile.Arrays) -> list[str]:
    """Copy the weights whose names match into the network, and return the names of its tensors that got none."""
    state = network.state_dict()
    for name in state.keys() & weights.keys():
        given, needed = weights[name], tuple(state[name].shape)
        if given.shape != needed or given.dtype.kind not in "fiub":
            raise InputError(f"{name} must be numbers of shape {needed}, and is {given.dtype} of {given.shape}.")
        state[name].copy_(torch.tensor(given))
    return [name for name in state if name not in weights]


def randomized(model: Any, seed: int) -> Any:
    """Return a copy of the model with random parameters and no metrics. The fitted standardisation is kept."""
    fresh = {name: parameter.detach().numpy() for name, parameter in untrained(model, seed).named_parameters()}
    return replace(model, weights=model.weights | fresh, metrics={})
