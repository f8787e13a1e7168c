"""What one rank does for a table or sequence network, from reading its rows to the model file."""

import hashlib
import time
from functools import partial

import torch

from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.models.base import Standardize
from groupcheck.store.outputs import METRICS_VERSION
from groupcheck.store.workdir import WorkDir
from groupcheck.tabular.examples import Examples, StreamExamples, TableExamples
from groupcheck.tabular.layers import InputLayer
from groupcheck.tabular.model_file import TabularModelFile
from groupcheck.tabular.plan import TabularPlan
from groupcheck.tabular.stacks import Stacks
from groupcheck.tabular.task import TabularTask, describe, schedule_for
from groupcheck.training.engine import ENGINES, Engine, Learning, create_engine, engine_name
from groupcheck.training.loop import Trainer
from groupcheck.training.process_group import Ranks, backend_for
from groupcheck.training.warm_start import warm_start

NAME = "network"


def train(plan: TabularPlan, ranks: Ranks) -> TabularModelFile:
    engine, task, setup = _prepare(plan, ranks)
    metrics: dict = {"formatVersion": METRICS_VERSION, "training": plan.training.model_dump() | setup}
    if engine.learning:
        metrics |= _fit(Trainer.create(engine, task, WorkDir(plan.working_path), NAME, _model_config(plan)), task)
    metrics |= {split: task.evaluate(split) for split in ("validation", "test")}
    if metrics["test"]["rows"]:
        log.info(f"on {metrics['test']['rows']:,} test rows: {describe(metrics['test'])}")
    return TabularModelFile(plan.config, plan.transform, engine.all_weights(), metrics)


def _fit(trainer: Trainer, task: TabularTask) -> dict:
    task.network.eval()
    if (before := task.evaluate("test"))["rows"]:
        log.info(f"before training, on {before['rows']:,} test rows: {describe(before)}")
    started = time.perf_counter()
    trainer.fit()
    task.network.eval().load_state_dict(task.best_weights)
    log.info(
        f"{'converged' if task.converged else 'stopped'} after {trainer.step:,} steps and "
        f"{time.perf_counter() - started:.1f} s; kept step {task.best['iteration']:,}"
    )
    return {
        "before": before,
        "iterations": trainer.step,
        "converged": task.converged,
        "bestIteration": task.best["iteration"],
        "gradientBytes": trainer.traffic(),
        "history": task.history,
    }


def _prepare(plan: TabularPlan, ranks: Ranks) -> tuple[Engine, TabularTask, dict]:
    settings = plan.training
    torch.manual_seed(settings.seed)
    network = Stacks(plan.config, plan.transform)
    torch.manual_seed(settings.seed + ranks.rank + 1)  # for dropout
    name = engine_name(network, settings, ranks.count)
    setup = {"engine": name, "workers": ranks.count, "device": ranks.device.type, "backend": backend_for(ranks.device)}
    log.info(f"{settings.mode}: " + ", ".join(f"{key} {value}" for key, value in setup.items()))

    readers = ranks if ENGINES[name].divides_data else ranks.apart()
    examples = StreamExamples(plan, readers) if plan.config.data.stream else TableExamples(plan, readers)
    digest = _look_at_data(network, examples, readers) + warm_start(network, settings)
    learning = Learning(partial(schedule_for, settings)) if settings.mode == "training" else None
    engine = create_engine(network, learning, settings, ranks)
    return engine, TabularTask(engine, examples, settings, digest), setup


def _look_at_data(network: Stacks, examples: Examples, ranks: Ranks) -> bytes:
    """Pass over the data once to fit the standardisation and check the targets, and return the data's digest."""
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


def _model_config(plan: TabularPlan) -> dict:
    """Return the parts of the config that define the networks. A checkpoint is resumed only if they are unchanged."""
    return plan.config.model_dump(include={"network", "networks", "double_precision"})
