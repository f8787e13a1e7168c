"""The `xor` and `sum-sign` demos. Each trains a small network in this process, on a stream of generated data."""

from itertools import product

from groupcheck import assets
from groupcheck.console import log
from groupcheck.outputs.report.summary import print_outputs
from groupcheck.serving.scorer import Scorer
from groupcheck.store.outputs import MODEL
from groupcheck.store.training_log import detail_in_log
from groupcheck.store.workdir import WorkDir
from groupcheck.tabular.config import load_tabular_config
from groupcheck.tabular.plan import TabularPlan
from groupcheck.training.plan import publish_results
from groupcheck.training.worker import train_here


def run_demo(name: str, working_path: str) -> None:
    path, work = str(assets.PARAMS / f"{name}.json"), WorkDir(working_path)
    log.info(f"Training on generated data, as {path} says")
    plan = TabularPlan.for_stream(work, load_tabular_config(path))
    with work.claimed(), detail_in_log(work), work.scratch() as staged:
        train_here(plan, staged)
        publish_results(staged, work, plan)
    if name == "xor":
        cases = list(product("01", repeat=2))
        for (first, second), (_, one) in zip(
            cases, Scorer.load(work.path(MODEL)).predict(cases, decode=False), strict=True
        ):
            log.info(f"{first} xor {second} = {round(float(one))}   (1 with probability {float(one):.3f})")
    print_outputs(work, plan.results)
