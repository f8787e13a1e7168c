"""What one rank does for a group model, from reading its share to the model file."""

import json
from typing import Any

import torch

from groupcheck import storage
from groupcheck.console import log
from groupcheck.features import state
from groupcheck.models.base import GroupNetwork
from groupcheck.models.file import ModelFile
from groupcheck.models.networks import build_network
from groupcheck.training.decisions import CUTS, choose_cut, effective_groups, fit_calibration
from groupcheck.training.engines import create_engine
from groupcheck.training.group_course import GroupCourse
from groupcheck.training.group_share import GroupShare
from groupcheck.training.held_out import HeldOut
from groupcheck.training.loop import Trainer
from groupcheck.training.plan import Plan
from groupcheck.training.ranks import Ranks, backend_for
from groupcheck.training.score_sample import sample_scores
from groupcheck.workdir import DATASET, METRICS_VERSION, WorkDir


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
        "gradientBytes": trainer.traffic(),
        "bestEpoch": course.best_epoch,
        "history": course.history,
    }
    log.info(f"kept epoch {course.best_epoch}; architecture:")
    log.info(json.dumps(metrics["model"]))
    features, weights = shares["train"].features, trainer.engine.all_weights()
    summary = plan.data_summary
    if summary:
        dataset = WorkDir(plan.working_path).path(DATASET)
        summary = summary | {"groupScores": sample_scores(dataset, network, calibration, features, ranks.device)}
    return ModelFile(plan.model, plan.training, features, weights, calibration, cut, metrics, plan.data, summary)


def read_shares(plan: Plan, ranks: Ranks) -> dict[str, GroupShare]:
    dataset, buffer_bytes = WorkDir(plan.working_path).path(DATASET), plan.training.buffer_mb * 2**20
    features = state.FeatureState.from_bytes(storage.read(f"{dataset}/{state.FILE_NAME}"))
    shares = {
        split: GroupShare.read(dataset, split, ranks.rank, ranks.count, features, buffer_bytes)
        for split in ("train", "validation", "test")
    }
    if shares["train"].streams:
        log.info(f"streaming the groups through a buffer of {plan.training.buffer_mb} MB (training.bufferMb)")
    return shares


def prepare(plan: Plan, shares: dict[str, GroupShare], ranks: Ranks) -> tuple[Trainer, GroupCourse]:
    work, settings = WorkDir(plan.working_path), plan.training
    # DDP starts every rank from the weights of rank 0, so the offset only varies dropout.
    torch.manual_seed(settings.seed + ranks.rank)
    network = build_network(plan.model, shares["train"].features).to(ranks.device)
    course = GroupCourse(network, shares["train"], shares["validation"], settings, ranks)
    engine = create_engine(network, course.learning(), settings, ranks)
    return Trainer.create(engine, course, work, plan.model.name, plan.model.model_dump()), course


def _describe(plan: Plan, network: GroupNetwork) -> dict[str, Any]:
    return plan.model.model_dump() | {
        "inputs": {name: len(inputs.get_buffer("mean")) for name, inputs in network.standardize.items()},
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
    }
