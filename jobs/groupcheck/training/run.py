"""What one rank does, from reading its share to writing the model."""

import json
import logging
from typing import Any

import torch
import torch.distributed as dist

from groupcheck import storage
from groupcheck.console import log
from groupcheck.features import state
from groupcheck.features.dataset import pair_feature_names
from groupcheck.models.base import GroupNetwork
from groupcheck.models.file import ModelFile
from groupcheck.models.networks import build_network
from groupcheck.training.loader import Share
from groupcheck.training.loop import Trainer
from groupcheck.training.plan import Plan
from groupcheck.training.ranks import Ranks, backend_for
from groupcheck.workdir import METRICS, MODEL, to_json

METRICS_VERSION = 1


def train_rank(plan: Plan, staged: str, use_gpu: bool) -> None:
    """Train with the other ranks. Rank 0 leaves the model and its metrics in the folder `staged`."""
    ranks = Ranks.join(use_gpu)
    if ranks.rank:
        log.setLevel(logging.WARNING)
    setup = {"workers": ranks.count, "device": ranks.device.type, "backend": backend_for(ranks.device)}
    log.info(f"training {plan.model.name}: " + ", ".join(f"{name} {value}" for name, value in setup.items()))
    features = state.FeatureState.from_bytes(storage.read(f"{plan.dataset}/{state.FILE_NAME}"))
    pair_width = len(pair_feature_names(features))
    train, validation, test = (
        Share.read(plan.dataset, split, ranks.rank, ranks.count, pair_width)
        for split in ("train", "validation", "test")
    )
    # DDP starts every rank from the weights of rank 0, so the offset only varies dropout.
    torch.manual_seed(plan.training.seed + ranks.rank)
    network = build_network(plan.model, features)
    trainer = Trainer(network, plan.training, ranks)
    course = trainer.fit(train, validation)
    held_out = {"validation": trainer.evaluate(validation), "test": trainer.evaluate(test)}

    if ranks.rank == 0:
        architecture = _describe(plan, network)
        log.info(f"kept epoch {course['bestEpoch']}; architecture:")
        log.info(json.dumps(architecture))
        weights = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
        storage.write(f"{staged}/{MODEL}", ModelFile(plan.model, plan.training, features, weights).to_bytes())
        training = plan.training.model_dump() | setup
        metrics = {"formatVersion": METRICS_VERSION, **held_out, "model": architecture, "training": training, **course}
        storage.write(f"{staged}/{METRICS}", to_json(metrics))
    # Without this, a rank could fail unseen after rank 0 has returned.
    dist.barrier()
    dist.destroy_process_group()


def _describe(plan: Plan, network: GroupNetwork) -> dict[str, Any]:
    return plan.model.model_dump() | {
        "inputs": len(network.standardize.mean),
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
    }
