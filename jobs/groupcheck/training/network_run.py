"""What one rank does for a table or sequence network, from reading its rows to the model file."""

import hashlib
import time
from functools import partial

import torch

from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.models.base import Standardize
from groupcheck.models.layers import InputLayer
from groupcheck.models.network_file import NetworkFile
from groupcheck.models.stacks import Stacks
from groupcheck.training.engine import Engine, Learning
from groupcheck.training.engines import ENGINES, create_engine, engine_name
from groupcheck.training.examples import Examples, StreamExamples, TableExamples
from groupcheck.training.loop import Trainer
from groupcheck.training.network_plan import NetworkPlan
from groupcheck.training.ranks import Ranks, backend_for
from groupcheck.training.table_course import TableCourse, describe, schedule_for
from groupcheck.training.warm_start import warm_start
from groupcheck.workdir import METRICS_VERSION, WorkDir

NAME = "network"


def train(plan: NetworkPlan, ranks: Ranks) -> NetworkFile:
    engine, course, setup = _prepare(plan, ranks)
    metrics: dict = {"formatVersion": METRICS_VERSION, "training": plan.training.model_dump() | setup}
    if engine.learning:
        metrics |= _fit(Trainer.create(engine, course, WorkDir(plan.working_path), NAME, _bearing(plan)), course)
    metrics |= {split: course.evaluate(split) for split in ("validation", "test")}
    if metrics["test"]["rows"]:
        log.info(f"on {metrics['test']['rows']:,} test rows: {describe(metrics['test'])}")
    return NetworkFile(plan.config, plan.transform, engine.all_weights(), metrics)


def _fit(trainer: Trainer, course: TableCourse) -> dict:
    course.network.eval()
    if (before := course.evaluate("test"))["rows"]:
        log.info(f"before training, on {before['rows']:,} test rows: {describe(before)}")
    started = time.perf_counter()
    trainer.fit()
    course.network.eval().load_state_dict(course.best_weights)
    log.info(
        f"{'converged' if course.converged else 'stopped'} after {trainer.step:,} steps and "
        f"{time.perf_counter() - started:.1f} s; kept step {course.best['iteration']:,}"
    )
    return {
        "before": before,
        "iterations": trainer.step,
        "converged": course.converged,
        "bestIteration": course.best["iteration"],
        "gradientBytes": trainer.traffic(),
        "history": course.history,
    }


def _prepare(plan: NetworkPlan, ranks: Ranks) -> tuple[Engine, TableCourse, dict]:
    settings = plan.training
    torch.manual_seed(settings.seed)
    network = Stacks(plan.config, plan.transform)
    torch.manual_seed(settings.seed + ranks.rank + 1)  # for dropout
    name = engine_name(network, settings, ranks.count)
    setup = {"engine": name, "workers": ranks.count, "device": ranks.device.type, "backend": backend_for(ranks.device)}
    log.info(f"{settings.mode}: " + ", ".join(f"{key} {value}" for key, value in setup.items()))

    readers = ranks if ENGINES[name].divides_data else ranks.apart()
    examples: Examples = (StreamExamples if plan.config.data.stream else TableExamples)(plan, readers)
    digest = _look_at_data(network, examples, readers) + warm_start(network, settings)
    learning = Learning(partial(schedule_for, settings)) if settings.mode == "training" else None
    engine = create_engine(network, learning, settings, ranks)
    return engine, TableCourse(engine, examples, settings, digest), setup


def _look_at_data(network: Stacks, examples: Examples, ranks: Ranks) -> bytes:
    """One pass, which fits the standardisation, checks the targets and gives a digest."""
    content, config = hashlib.sha256(), network.config
    layers = {name: own for name, own in network.inputs.items() if isinstance(own, InputLayer)}
    moments = {name: torch.zeros(3, layer.shape[1], dtype=torch.float64) for name, layer in layers.items()}
    for split in ("train", "validation"):
        for batch in examples.in_order(split):
            for name, layer in layers.items():
                inputs, targets = batch.inputs[name], batch.targets[name]
                if config.named[name].loss == "crossEntropy" and ((targets < 0) | (targets > 1)).any():
                    raise InputError(
                        f"crossEntropy needs the target of {config.key_of(name)} to lie between 0 and 1. "
                        "Put a target of categories in data.transform.dummycode."
                    )
                if split == "train" and layer.standardize:
                    moments[name] += Standardize.moments(inputs.view(-1, layer.shape[1]))
                content.update(inputs.numpy().tobytes() + targets.numpy().tobytes())
    for name, layer in layers.items():
        if layer.standardize:
            layer.standardize.fit(ranks.sum(moments[name]))
    return content.digest()


def _bearing(plan: NetworkPlan) -> dict:
    return plan.config.model_dump(include={"network", "networks", "double_precision"})
