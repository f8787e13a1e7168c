"""The two shipped networks. They train in this process, from generated streams."""

from itertools import product

from groupcheck import assets
from groupcheck.console import log
from groupcheck.network_config import load_network_config
from groupcheck.serving.scorer import Scorer
from groupcheck.summary import print_outputs
from groupcheck.training.network_plan import NetworkPlan
from groupcheck.training.plan import publish_results
from groupcheck.training.rank import train_into
from groupcheck.training.ranks import Ranks
from groupcheck.workdir import MODEL, WorkDir


def run_demo(name: str, working_path: str) -> None:
    path, work = str(assets.PARAMS / f"{name}.json"), WorkDir(working_path)
    log.info(f"Training on generated data, as {path} says")
    plan = NetworkPlan.for_stream(work, load_network_config(path))
    with work.claimed(), work.scratch() as staged:
        train_into(plan, staged, Ranks.alone())
        publish_results(staged, work, plan)
    if name == "xor":
        cases = list(product("01", repeat=2))
        for (first, second), (_, one) in zip(
            cases, Scorer.load(work.path(MODEL)).predict(cases, decode=False), strict=True
        ):
            log.info(f"{first} xor {second} = {round(float(one))}   (1 with probability {float(one):.3f})")
    print_outputs(work, plan.results)
