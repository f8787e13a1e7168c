"""What one rank does, from reading its share to the model file."""

import json
import logging
from typing import Any

import torch

from groupcheck import storage
from groupcheck.console import log
from groupcheck.features import state
from groupcheck.models.base import GroupNetwork
from groupcheck.models.file import ModelFile
from groupcheck.models.networks import build_network
from groupcheck.training.checkpoints import Checkpoints, fingerprint
from groupcheck.training.decisions import CUTS, choose_cut, effective_groups, fit_calibration
from groupcheck.training.engine import Engine
from groupcheck.training.events import Events
from groupcheck.training.group_course import GroupCourse
from groupcheck.training.held_out import HeldOut
from groupcheck.training.loader import Share
from groupcheck.training.loop import Trainer
from groupcheck.training.plan import Plan
from groupcheck.training.progress import Progress
from groupcheck.training.ranks import Ranks, backend_for
from groupcheck.workdir import CHECKPOINTS, DATASET, METRICS, MODEL, TENSORBOARD, WorkDir, to_json

METRICS_VERSION = 1


def train_rank(plan: Plan, staged: str, use_gpu: bool) -> None:
    """Train with the other ranks. Rank 0 leaves the model and its metrics in the folder `staged`."""
    ranks = Ranks.join(use_gpu)
    if ranks.rank:
        log.setLevel(logging.ERROR)
    model = train(plan, ranks)
    if ranks.rank == 0:
        storage.write(f"{staged}/{MODEL}", model.to_bytes())
        storage.write(f"{staged}/{METRICS}", to_json(model.metrics))
    ranks.leave()


def train(plan: Plan, ranks: Ranks) -> ModelFile:
    setup = {"workers": ranks.count, "device": ranks.device.type, "backend": backend_for(ranks.device)}
    log.info(f"training {plan.model.name}: " + ", ".join(f"{name} {value}" for name, value in setup.items()))
    shares = read_shares(plan, ranks)
    trainer, course = prepare(plan, shares, ranks)
    trainer.fit()
    network = course.network.eval()
    network.load_state_dict(course.best_weights)

    held_out = {split: HeldOut(network, shares[split], ranks) for split in ("validation", "test")}
    calibration = fit_calibration(held_out["validation"], ranks)
    f1_by_cut = held_out["validation"].f1_by_cut(calibration, CUTS)
    cut = choose_cut(f1_by_cut, effective_groups(held_out["validation"].labelled, ranks))
    metrics = {
        "formatVersion": METRICS_VERSION,
        **{split: own.tallies(calibration, cut).figures() for split, own in held_out.items()},
        "cut": cut,
        "validationF1ByCut": {str(each): f1 for each, f1 in f1_by_cut.items()},
        "model": _describe(plan, network),
        "training": plan.training.model_dump() | setup,
        "gradientBytes": _traffic(trainer.engine, course.steps),
        "bestEpoch": course.best_epoch,
        "history": course.history,
    }
    log.info(f"kept epoch {course.best_epoch}; architecture:")
    log.info(json.dumps(metrics["model"]))
    weights = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
    return ModelFile(plan.model, plan.training, shares["train"].features, weights, calibration, cut, metrics)


def read_shares(plan: Plan, ranks: Ranks) -> dict[str, Share]:
    dataset, buffer_bytes = WorkDir(plan.working_path).path(DATASET), plan.training.buffer_mb * 2**20
    features = state.FeatureState.from_bytes(storage.read(f"{dataset}/{state.FILE_NAME}"))
    shares = {
        split: Share.read(dataset, split, ranks.rank, ranks.count, features, buffer_bytes)
        for split in ("train", "validation", "test")
    }
    if shares["train"].streams:
        log.info(f"streaming the groups through a buffer of {plan.training.buffer_mb} MB (training.bufferMb)")
    return shares


def prepare(plan: Plan, shares: dict[str, Share], ranks: Ranks) -> tuple[Trainer, GroupCourse]:
    work, settings = WorkDir(plan.working_path), plan.training
    # DDP starts every rank from the weights of rank 0, so the offset only varies dropout.
    torch.manual_seed(settings.seed + ranks.rank)
    network = build_network(plan.model, shares["train"].features).to(ranks.device)
    course = GroupCourse(network, shares["train"], shares["validation"], settings, ranks)
    engine = Engine(network, course.schedule(), settings, ranks)
    key = fingerprint({"model": plan.model.model_dump(), **settings.bearing_on_weights()}, course.digest, ranks)
    events = Events(f"{work.path(TENSORBOARD)}/{plan.model.name}-{key[:8]}") if ranks.rank == 0 else None
    checkpoints = Checkpoints(work.path(CHECKPOINTS), key, ranks)
    return Trainer(engine, course, settings, checkpoints, Progress(course, events)), course


def _traffic(engine: Engine, steps: int) -> dict[str, int]:
    """Over all ranks."""
    sent = int(engine.ranks.sum(torch.tensor(engine.sharing.bytes_sent)))
    dense = engine.sharing.dense_bytes_a_step * steps * engine.ranks.count
    if sent:
        log.info(
            f"the ranks sent {sent:,} bytes of gradients" + f"; dense all-reduce takes {dense:,}" * (sent != dense)
        )
    return {"sent": sent, "dense": dense}


def _describe(plan: Plan, network: GroupNetwork) -> dict[str, Any]:
    return plan.model.model_dump() | {
        "inputs": {name: len(inputs.get_buffer("mean")) for name, inputs in network.standardize.items()},
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
    }
