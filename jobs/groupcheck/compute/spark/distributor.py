"""Starting the training ranks through Spark's TorchDistributor, with a launcher in place of its torchrun.

TorchDistributor's command listens on every interface, runs only one CPU rank per task, and hides the ranks' exit codes.
It also keeps whatever CUDA_VISIBLE_DEVICES it finds, so two tasks can land on one GPU.
"""

import socket
from collections.abc import Callable
from contextlib import nullcontext, redirect_stderr, redirect_stdout
from functools import partial
from typing import Any

import psutil
from pyspark import BarrierTaskContext
from pyspark.ml.torch.distributor import TorchDistributor

from groupcheck.compute.rank_processes import run_ranks
from groupcheck.compute.spark import private_api
from groupcheck.compute.spark.executor_errors import input_errors_from_executors
from groupcheck.compute.spark.placement import VISIBLE_GPUS, Placement, gpus_at
from groupcheck.compute.spark.rank_network import LogServer, network_of
from groupcheck.compute.supervise import MARK, RankOutput, Train, explain_failure, supervised_rank
from groupcheck.config.training import TrainingSettings
from groupcheck.errors import InputError


class Distributor(TorchDistributor):
    """A TorchDistributor that follows a Placement."""

    def __init__(self, placement: Placement, settings: TrainingSettings) -> None:
        super().__init__(placement.ranks, local_mode=placement.local, use_gpu=placement.gpu)
        self.num_tasks = placement.tasks
        self.logger.disabled = True
        self._start_ranks = partial(_start_ranks, placement, settings)

    def run(self, train_object: Callable | str, *args: Any, **kwargs: Any) -> Any:
        with private_api.log_server_made_by(partial(LogServer, self.spark.conf.get("spark.driver.bindAddress", None))):
            return private_api.run_with_launcher(self, self._start_ranks, train_object, *args, **kwargs)


def _start_ranks(placement: Placement, settings: TrainingSettings, input_params: dict[str, Any], script: str) -> None:
    """Run `script` as this task's ranks, and relay their output. With a local master, the driver is the one task."""
    say = _line_writer(input_params.get("log_streaming_client"))
    if placement.local:
        run_ranks([script], range(placement.ranks), placement.ranks, say)
        return
    task = BarrierTaskContext.get()
    first = task.partitionId() * placement.ranks_a_task
    ranks, gpus = range(first, first + placement.ranks_a_task), _gpus_of_task(task) if placement.gpu else ""
    say(f"{MARK}rank {', '.join(map(str, ranks))}: {socket.gethostname()}" + (gpus and f", GPU {gpus}"))
    with network_of(task, settings) if placement.tasks > 1 else nullcontext() as network:
        run_ranks([script], ranks, placement.ranks, say, network, {VISIBLE_GPUS: gpus})


def _line_writer(client: Any) -> Callable[[str], None]:
    """Return a function that writes a line to the executor's log, and also to the driver if that can be reached."""
    tried = False

    def say(line: str) -> None:
        nonlocal tried
        print(line, flush=True)
        if client and not (tried and client.failed):  # behind a firewall, every send would wait ten seconds
            client.send(line)
        tried = True

    return say


def _gpus_of_task(task: BarrierTaskContext) -> str:
    # psutil gives the environment that this process was started with, before TorchDistributor changed it.
    listed = psutil.Process().environ().get(VISIBLE_GPUS)
    return ",".join(gpus_at(task.resources()["gpu"].addresses, listed, "the task's executor"))


def distribute(train: Train, settings: TrainingSettings, placement: Placement, staged: str) -> None:
    """Run `train` on all ranks, which write to the folder `staged`. If ranks fail, raise the underlying error."""
    output = RankOutput()
    try:
        with redirect_stdout(output), redirect_stderr(output), input_errors_from_executors():
            Distributor(placement, settings).run(supervised_rank, train, staged, placement.gpu)
    except InputError:
        raise
    except Exception as error:
        raise explain_failure(staged, output, error) from None
