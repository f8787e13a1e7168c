"""The back end that needs no Spark: this machine's cores, with files on its disk in between."""

import pickle
import signal
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import cloudpickle
import loky
import psutil
from loky.process_executor import TerminatedWorkerError
from threadpoolctl import threadpool_limits

from groupcheck.compute import supervise
from groupcheck.compute.interpreter import module_command, same_imports
from groupcheck.compute.rank_processes import run_ranks
from groupcheck.compute.stage import Stage, worker_was_killed
from groupcheck.compute.tether import end_with_parent
from groupcheck.config.training import TrainingSettings
from groupcheck.console import collect_garbage_seldom
from groupcheck.errors import GroupcheckError, InputError
from groupcheck.store import storage

_WORKER_BYTES = 1.5 * 2**30  # what a worker may come to hold, with torch and one partition
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")  # cgroups 2 and 1
_WORKER_VARIABLES = {
    # A task has one core, so a library's own threads would only take turns with those of the other tasks.
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    "ARROW_DEFAULT_MEMORY_POOL": "system",  # so that NumPy can use what Arrow has freed
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # loky would take importing torch for a leak, and start the worker again
}


class Embedded:
    """A small job runs on threads, since NumPy and Arrow let go of the GIL, and a process takes seconds to start."""

    def __init__(self) -> None:
        self.cores = max(min(loky.cpu_count(), int(_memory() // _WORKER_BYTES) - 1), 1)
        self._opened = ExitStack()

    def run(self, stage: Stage) -> Iterable[list[tuple]]:
        if len(partitions := stage.partitions) == 1 or self.cores == 1:
            return map(stage.run, partitions)
        if not stage.is_heavy:
            with threadpool_limits(1), ThreadPoolExecutor(self.cores) as threads:
                return list(threads.map(stage.run, partitions))
        pool = self._processes
        try:
            return list(pool.map(_run, [cloudpickle.dumps(stage)] * len(partitions), partitions))
        except BaseException as error:
            del self._processes
            pool.shutdown(kill_workers=True)  # before their scratch folder is deleted
            if isinstance(error, TerminatedWorkerError):
                raise worker_was_killed("A worker process", "lower limits.groupSize") from None
            raise

    @contextmanager
    def block_folder(self, scratch: str) -> Iterator[str]:
        if storage.is_local(scratch):
            yield scratch
            return
        with tempfile.TemporaryDirectory(prefix="groupcheck-") as folder:
            yield folder

    def reach(self, *paths: str | None) -> None:
        """The workers have this process's environment, and so its keys."""

    def copy_table(self, name: str | None, query: str | None, folder: str) -> None:
        raise InputError("Only Spark can read the tables of its catalog. Give --master, or use spark-submit.")

    def will_train(self, settings: TrainingSettings) -> None:
        """Any number of ranks can share this machine's cores."""

    def rank_count(self, settings: TrainingSettings) -> int:
        import torch  # late, because it takes seconds

        gpus = torch.cuda.device_count()
        count = settings.workers or settings.workers_per_node or gpus or 1
        if 0 < gpus < count:
            raise InputError(f"The config asks for {count} ranks, but torch sees {gpus} GPUs. Lower training.workers.")
        return count

    def launch(self, train: supervise.Train, settings: TrainingSettings, staged: str) -> None:
        """Start training.workers ranks, or else one for each GPU. A single rank is this process itself."""
        import torch

        count, use_gpu, output = self.rank_count(settings), torch.cuda.is_available(), supervise.RankOutput()
        if count == 1:
            train(use_gpu, True)
            return
        with tempfile.NamedTemporaryFile(prefix="groupcheck-") as file:
            pickle.dump((train, staged, use_gpu), file)
            file.flush()
            _, *arguments = module_command(supervise.__name__, file.name)
            try:
                run_ranks(arguments, range(count), count, output.write, variables=same_imports())
            except GroupcheckError as error:
                raise supervise.explain_failure(staged, output, error) from None

    def close(self) -> None:
        self._opened.close()

    @cached_property
    def _processes(self) -> loky.ProcessPoolExecutor:
        """Unlike multiprocessing's, these neither fork a process with threads nor run the caller's script again."""
        pool = loky.ProcessPoolExecutor(self.cores, initializer=_prepare_worker, env=_WORKER_VARIABLES)
        self._opened.callback(pool.shutdown, kill_workers=True)
        return pool


def _memory() -> int:
    """In a container, the machine's memory may be many times what this process is allowed."""
    limits = (file.read_text().strip() for file in map(Path, _MEMORY_LIMITS) if file.is_file())
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdecimal())])


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the command, which then ends its workers
    end_with_parent()
    collect_garbage_seldom()


def _run(stage: bytes, partition: int) -> list[tuple]:
    return pickle.loads(stage).run(partition)
