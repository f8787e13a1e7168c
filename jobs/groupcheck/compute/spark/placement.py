"""Deciding where the training ranks will run, and checking that the cluster has the slots and GPUs for them.

Without these checks, Spark would retry an oversized barrier stage for ten minutes, and wait for a GPU forever.
"""

import os
import time
from typing import NamedTuple

from pyspark import SparkContext

from groupcheck.compute.masters import is_local_master
from groupcheck.compute.spark import private_api
from groupcheck.compute.spark.shipping import is_shipped
from groupcheck.config.training import TrainingSettings
from groupcheck.errors import GroupcheckError, InputError

_TASK_GPUS, _EXECUTOR_GPUS = "spark.task.resource.gpu.amount", "spark.executor.resource.gpu.amount"
VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
_POLL_SECONDS = 0.25
_QUEUE_SECONDS, _YARN_EXECUTORS = 600, 2  # the second is Spark's default


class Placement(NamedTuple):
    """How the training ranks are spread over Spark tasks."""

    tasks: int
    ranks_a_task: int
    local: bool  # on the driver's machine, rather than in barrier tasks
    gpu: bool

    @property
    def ranks(self) -> int:
        return self.tasks * self.ranks_a_task


def place_ranks(conf: dict[str, str], settings: TrainingSettings) -> Placement:
    """Work out the placement from Spark's settings, and refuse settings that cannot work.

    Where Spark offers GPUs, each gets one rank, unless training.workers sets the number of ranks.
    """
    workers, per_node = settings.workers, settings.workers_per_node
    if is_local_master(conf.get("spark.master", "local")):
        gpus = int(conf.get("spark.driver.resource.gpu.amount", 0))
        if float(conf.get(_TASK_GPUS, 0)) and not gpus:
            raise InputError(
                f"{_TASK_GPUS} is set, but a local Spark trains on the driver's GPUs. "
                "Set spark.driver.resource.gpu.amount and .discoveryScript instead, or ask for no GPUs."
            )
        key, ranks = ("workers", workers) if workers else ("workersPerNode", per_node or gpus or 1)
        if 0 < gpus < ranks:
            raise InputError(f"training.{key} is {ranks}, but Spark offers {gpus} GPUs. Set it to {gpus} or fewer.")
        return Placement(1, ranks, local=True, gpu=gpus > 0)

    if conf.get("spark.dynamicAllocation.enabled", "").strip().lower() == "true":
        raise InputError(
            "Training needs all of its executors at once, which dynamic allocation does not promise. "
            "Set spark.dynamicAllocation.enabled to false for this job."
        )
    executors, gpus = int(conf.get("spark.executor.instances", 1)), _gpus_per_task(conf, settings)
    per_task = gpus or per_node or 1
    if not workers:
        tasks_per_executor = int(conf[_EXECUTOR_GPUS]) // gpus if gpus and not per_node else 1
        workers = executors * tasks_per_executor * per_task if gpus or per_node else 1
    return Placement(workers // per_task, per_task, local=False, gpu=gpus > 0)


def _gpus_per_task(conf: dict[str, str], settings: TrainingSettings) -> int:
    per_task, per_executor = float(conf.get(_TASK_GPUS, 0)), int(conf.get(_EXECUTOR_GPUS, 0))
    wanted = settings.workers_per_node or 1
    if not per_task and not per_executor:
        return 0
    if not per_task or not per_task.is_integer() or (settings.workers or 0) % per_task:
        raise InputError(
            f"Each rank needs a whole GPU, and {_TASK_GPUS} is {per_task:g}. Set it to {wanted} for this job."
        )
    if settings.workers_per_node and per_task != wanted:
        raise InputError(
            f"training.workersPerNode is {wanted}, and each rank needs a GPU. Set {_TASK_GPUS} to {wanted}."
        )
    if per_executor < per_task:
        raise InputError(f"A task asks for {per_task:g} GPUs, but {_EXECUTOR_GPUS} is {per_executor}. Raise that.")
    return int(per_task)


def gpus_at(addresses: list[str], listed: str | None, process: str) -> list[str]:
    """Translate Spark's GPU addresses into devices.

    `listed` is the CUDA_VISIBLE_DEVICES that `process` was started with. If it is set, an address is an index into it.
    """
    if listed is None:
        return addresses
    by_index = {str(index): gpu for index, gpu in enumerate(listed.split(",")) if gpu}
    if not by_index.keys() >= set(addresses):
        raise InputError(
            f"Spark offers GPU {', '.join(addresses)}, but {process} runs with {VISIBLE_GPUS}={listed}. "
            "Unset that, or have the discovery script number those GPUs from 0."
        )
    return [by_index[address] for address in addresses]


def await_slots(context: SparkContext, settings: TrainingSettings) -> Placement:
    """Wait until the cluster has the executors that the ranks need, for at most training.slotWaitSeconds.

    YARN gives executors when its queue has room, and a node then unpacks the environment. So there the wait is longer,
    and executors that were asked for and have not come are a reason to try again, not a mistake.
    """
    conf = dict(context.getConf().getAll())
    placement = place_ranks(conf, settings)
    if placement.local and placement.gpu and "gpu" in context.resources:
        # Called only to check the addresses: TorchDistributor would fail on a bad one with a bare IndexError.
        gpus_at(context.resources["gpu"].addresses, os.environ.get(VISIBLE_GPUS), "the driver")
    queued = int(conf.get("spark.executor.instances", _YARN_EXECUTORS)) if conf["spark.master"] == "yarn" else 0
    started, longer = time.monotonic(), _QUEUE_SECONDS if queued or is_shipped(conf) else 0
    while not placement.local and (shortage := _shortage(context, placement, settings)):
        is_pending = private_api.slots_and_executors(context)[1] < (queued or placement.tasks)
        if time.monotonic() > started + settings.slot_wait_seconds + (longer if is_pending else 0):
            kind = GroupcheckError if queued and is_pending else InputError
            raise kind(f"{shortage} If executors are slow to start, raise training.slotWaitSeconds.")
        time.sleep(_POLL_SECONDS)
    return placement


def _shortage(context: SparkContext, placement: Placement, settings: TrainingSettings) -> str | None:
    """Return a message that says what the cluster still lacks, or None when the ranks can start."""
    slots, executors = private_api.slots_and_executors(context)
    if placement.gpu and slots < placement.tasks:
        return (
            f"Training needs {placement.ranks} GPUs, and the cluster gave {slots * placement.ranks_a_task}. "
            f"Lower training.workers or {_EXECUTOR_GPUS}, or have the machines offer more: on a standalone cluster, "
            "by spark.worker.resource.gpu.amount and .discoveryScript."
        )
    if not executors:
        return (
            "The cluster gave no executor. Check that it has workers that other jobs leave free, "
            "and lower spark.executor.memory or spark.executor.cores to what they have."
        )
    # Spark assigns a barrier stage's tasks to executors round-robin, so with enough executors no two share one.
    if settings.workers_per_node and executors < placement.tasks:
        return (
            f"{placement.ranks} ranks at {placement.ranks_a_task} per machine need {placement.tasks} executors, and "
            f"the cluster gave {executors}. Lower training.workers, or raise training.workersPerNode, "
            "spark.executor.instances or spark.cores.max."
        )
    if slots < placement.tasks:
        return (
            f"Training needs {placement.tasks} task slots at once, and the cluster gave {slots}. "
            "Lower training.workers, or raise spark.executor.instances, spark.executor.cores or spark.cores.max."
        )
    return None
