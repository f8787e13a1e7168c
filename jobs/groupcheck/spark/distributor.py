"""Starting the training ranks through Spark's TorchDistributor, with a torchrun command of our own.

TorchDistributor's command runs only one CPU rank per task, uses a random port, and hides torchrun's exit code. It also
keeps whatever CUDA_VISIBLE_DEVICES it finds, so two tasks can land on one GPU.
"""

import os
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from typing import Any

import psutil
from pyspark import BarrierTaskContext
from pyspark.ml.torch.distributor import TorchDistributor

from groupcheck.config.training import TrainingSettings
from groupcheck.errors import GroupcheckError, InputError
from groupcheck.spark import private_api
from groupcheck.spark.executor_errors import input_errors_from_executors
from groupcheck.spark.placement import VISIBLE_GPUS, Placement, gpus_at
from groupcheck.spark.tether import Tether
from groupcheck.training.plan import AnyPlan
from groupcheck.training.supervise import MARK, RankOutput, explain_failure, supervised_rank

_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


class Distributor(TorchDistributor):
    """A TorchDistributor that follows a Placement."""

    def __init__(self, placement: Placement, settings: TrainingSettings) -> None:
        super().__init__(placement.ranks, local_mode=placement.local, use_gpu=placement.gpu)
        self.num_tasks = placement.tasks
        self.logger.disabled = True
        self._start_ranks = partial(_start_ranks, placement, settings)

    def run(self, train_object: Callable | str, *args: Any, **kwargs: Any) -> Any:
        return private_api.run_with_launcher(self, self._start_ranks, train_object, *args, **kwargs)


def _start_ranks(placement: Placement, settings: TrainingSettings, input_params: dict[str, Any], script: str) -> None:
    """Run `script` under torchrun and relay its output. This runs in each barrier task, or locally on the driver."""
    task = None if placement.local else BarrierTaskContext.get()
    say = _line_writer(input_params.get("log_streaming_client"))
    environment = {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}
    if interface := settings.network_interface or (_LOOPBACK if placement.tasks == 1 else None):
        environment |= dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), interface)
    if task:
        environment[VISIBLE_GPUS] = _gpus_of_task(task) if placement.gpu else ""
        first = task.partitionId() * placement.ranks_a_task
        ranks = ", ".join(map(str, range(first, first + placement.ranks_a_task)))
        gpus = f", GPU {environment[VISIBLE_GPUS]}" if placement.gpu else ""
        say(f"{MARK}rank {ranks}: {socket.gethostname()}{gpus}")
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={placement.ranks_a_task}"]
    command += [*_rendezvous(placement, settings, task), script]
    with Tether():
        pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        torchrun = subprocess.Popen(command, env=os.environ | environment, errors="replace", **pipes)
        assert torchrun.stdout
        for line in torchrun.stdout:
            say(line.rstrip())
        if torchrun.wait():
            raise GroupcheckError(f"torchrun ended with code {torchrun.returncode}")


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


def _rendezvous(placement: Placement, settings: TrainingSettings, task: BarrierTaskContext | None) -> list[str]:
    """Return the torchrun options that tell the ranks where to find each other."""
    address = _address_of(settings.network_interface) if settings.network_interface else None
    if placement.tasks == 1 and not settings.rendezvous_port:
        return ["--standalone", "--local-addr=127.0.0.1"]  # these need no network, nor a host name that resolves
    node = task.partitionId() if task else 0
    port = settings.rendezvous_port or int(os.environ["MASTER_PORT"])
    if node == 0 and settings.rendezvous_port:
        _check_free(port)
    address = task.allGather(address or os.environ["MASTER_ADDR"])[0] if task else "127.0.0.1"
    return [f"--nnodes={placement.tasks}", f"--node-rank={node}", f"--master-addr={address}", f"--master-port={port}"]


def _address_of(interface: str) -> str:
    ipv4 = {
        name: address.address
        for name, addresses in psutil.net_if_addrs().items()
        for address in reversed(addresses)
        if address.family == socket.AF_INET
    }
    if interface not in ipv4:
        raise InputError(
            f"{socket.gethostname()} has no IPv4 interface {interface}. "
            f"Set training.networkInterface to one that every machine has; this one has {', '.join(ipv4)}."
        )
    return ipv4[interface]


def _check_free(port: int) -> None:
    try:
        socket.create_server(("", port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(
            f"Cannot listen on port {port} of {socket.gethostname()}: {reason}. Choose another training.rendezvousPort."
        ) from None


def _gpus_of_task(task: BarrierTaskContext) -> str:
    # psutil gives the environment that this process was started with, before TorchDistributor changed it.
    listed = psutil.Process().environ().get(VISIBLE_GPUS)
    return ",".join(gpus_at(task.resources()["gpu"].addresses, listed, "the task's executor"))


def distribute(plan: AnyPlan, placement: Placement, staged: str) -> None:
    """Run the plan on all ranks, which write to the folder `staged`. If ranks fail, raise the underlying error."""
    output = RankOutput()
    try:
        with redirect_stdout(output), redirect_stderr(output), input_errors_from_executors():
            Distributor(placement, plan.training).run(supervised_rank, plan, staged, placement.gpu)
    except InputError:
        raise
    except Exception as error:
        raise explain_failure(staged, output, error) from None
