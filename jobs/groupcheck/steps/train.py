"""groupDataset/ to model.safetensors and metrics.json, with the ranks started by TorchDistributor."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import NamedTuple

from pyspark.ml.torch.distributor import TorchDistributor

from groupcheck.errors import InputError
from groupcheck.masters import is_local_master
from groupcheck.params import Arguments
from groupcheck.steps.session import Session
from groupcheck.training.plan import Plan, publish_model
from groupcheck.training.supervise import RankOutput, explain_failure, supervised_rank


class Placement(NamedTuple):
    processes: int
    local: bool  # on the driver's machine, rather than in barrier tasks
    gpu: bool


def run(session: Session, arguments: Arguments) -> None:
    plan = Plan.for_dataset(session.work, arguments["config"])
    placement = place_ranks(dict(session.spark.sparkContext.getConf().getAll()), plan.training.workers)
    with session.work.scratch() as staged:
        distribute(plan, placement, staged)
        publish_model(staged, session.work)


def place_ranks(conf: dict[str, str], workers: int | None) -> Placement:
    """Use GPUs where Spark offers them: one rank for each, unless training.workers says how many."""
    if is_local_master(conf["spark.master"]):
        gpus = int(conf.get("spark.driver.resource.gpu.amount", 0))
        if gpus and (workers or 0) > gpus:
            raise InputError(f"training.workers is {workers}, but Spark offers {gpus} GPUs. Set it to {gpus} or fewer.")
        return Placement(workers or gpus or 1, local=True, gpu=gpus > 0)
    a_task = float(conf.get("spark.task.resource.gpu.amount", 0))
    if not a_task:
        return Placement(workers or 1, local=False, gpu=False)
    if not a_task.is_integer() or (workers or 0) % a_task:
        raise InputError(
            f"Each rank needs a whole GPU, and spark.task.resource.gpu.amount is {a_task:g}. Set it to 1 for this job."
        )
    offered = int(conf.get("spark.executor.instances", 1)) * int(conf.get("spark.executor.resource.gpu.amount", 1))
    return Placement(workers or max(offered - offered % int(a_task), int(a_task)), local=False, gpu=True)


def distribute(plan: Plan, placement: Placement, staged: str) -> None:
    distributor = TorchDistributor(placement.processes, local_mode=placement.local, use_gpu=placement.gpu)
    distributor.logger.disabled = True
    output = RankOutput()
    try:
        with redirect_stdout(output), redirect_stderr(output), _on_loopback(placement.local):
            distributor.run(supervised_rank, plan, staged, placement.gpu)
    except Exception as error:
        raise explain_failure(staged, output, error) from None


@contextmanager
def _on_loopback(local: bool) -> Iterator[None]:
    """Ranks on one machine need no network, nor a host name that resolves."""
    settings = {"PET_LOCAL_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    added = {key: value for key, value in settings.items() if local and key not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for key in added:
            del os.environ[key]
