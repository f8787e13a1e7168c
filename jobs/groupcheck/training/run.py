"""What one rank does, from reading its share to writing the model."""

import json
import logging
from typing import Any

import torch
import torch.distributed as dist

from groupcheck import storage
from groupcheck.console import log
from groupcheck.features import state
from groupcheck.models.base import GroupNetwork
from groupcheck.models.file import ModelFile
from groupcheck.models.networks import build_network
from groupcheck.training.decisions import CUTS, choose_cut, effective_groups, fit_calibration
from groupcheck.training.held_out import HeldOut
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
    train, validation, test = (
        Share.read(plan.dataset, split, ranks.rank, ranks.count, features) for split in ("train", "validation", "test")
    )
    # DDP starts every rank from the weights of rank 0, so the offset only varies dropout.
    torch.manual_seed(plan.training.seed + ranks.rank)
    network = build_network(plan.model, features)
    trainer = Trainer(network, plan.training, ranks)
    course = trainer.fit(train, validation)
    held_out = {"validation": HeldOut(network, validation, ranks), "test": HeldOut(network, test, ranks)}
    calibration = fit_calibration(held_out["validation"], ranks)
    f1_by_cut = held_out["validation"].f1_by_cut(calibration, CUTS)
    cut = choose_cut(f1_by_cut, effective_groups(validation.rows["labelled"].to_numpy(), ranks))
    figures = {split: own.tallies(calibration, cut).figures() for split, own in held_out.items()}

    if ranks.rank == 0:
        architecture = _describe(plan, network)
        log.info(f"kept epoch {course['bestEpoch']}; architecture:")
        log.info(json.dumps(architecture))
        weights = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
        metrics = {
            "formatVersion": METRICS_VERSION,
            **figures,
            "cut": cut,
            "validationF1ByCut": {str(each): f1 for each, f1 in f1_by_cut.items()},
            "model": architecture,
            "training": plan.training.model_dump() | setup,
            **course,
        }
        model = ModelFile(plan.model, plan.training, features, weights, calibration, cut, metrics)
        storage.write(f"{staged}/{MODEL}", model.to_bytes())
        storage.write(f"{staged}/{METRICS}", to_json(metrics))
    # Without this, a rank could fail unseen after rank 0 has returned.
    dist.barrier()
    dist.destroy_process_group()


def _describe(plan: Plan, network: GroupNetwork) -> dict[str, Any]:
    return plan.model.model_dump() | {
        "inputs": {name: len(inputs.get_buffer("mean")) for name, inputs in network.standardize.items()},
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
    }
