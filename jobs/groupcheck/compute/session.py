"""The Session that a command hands to each of its steps: the working path, and the back end that does the work."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Protocol

from groupcheck.compute.embedded import Embedded
from groupcheck.compute.job import Job, Runner
from groupcheck.compute.masters import is_under_spark_submit
from groupcheck.compute.supervise import Train
from groupcheck.config.flags import Arguments
from groupcheck.config.training import TrainingSettings
from groupcheck.store import storage
from groupcheck.store.outputs import ENTITIES
from groupcheck.store.workdir import WorkDir

_SMALLEST_SHARE = 0.05  # of a full partition: less is not worth a task of its own
_HEAVY = 2.5  # full partitions


class Backend(Runner, Protocol):
    @property
    def cores(self) -> int: ...

    def block_folder(self, scratch: str) -> AbstractContextManager[str]:
        """Where the tasks keep their blocks, for a step that works in the folder `scratch`."""

    def reach(self, *paths: str | None) -> None:
        """Let the tasks open these paths."""

    def copy_table(self, name: str | None, query: str | None, folder: str) -> None:
        """Write a table of Spark's catalog, or the result of a query, as Parquet."""

    def will_train(self, settings: TrainingSettings) -> None: ...

    def rank_count(self, settings: TrainingSettings) -> int:
        """How many ranks will train. Raises if they cannot be had."""

    def launch(self, train: Train, settings: TrainingSettings, staged: str) -> None:
        """Run `train` on every rank. A rank that fails leaves its error in the folder `staged`."""

    def close(self) -> None: ...


def backend_for(name: str, arguments: Arguments, work: WorkDir, on_spark: bool = False) -> Backend:
    if not (on_spark or arguments.get("master") or is_under_spark_submit()):
        return Embedded()
    from groupcheck.compute.spark import jvm  # only now, as PySpark is slow to import
    from groupcheck.compute.spark.backend import OnSpark

    return OnSpark(partial(jvm.start, name, work, arguments))


class Session:
    def __init__(self, backend: Backend, arguments: Arguments, work: WorkDir) -> None:
        self.backend, self.work = backend, work
        # As the user knows them: this run's working path, and that of the run that it follows.
        self.working_paths = [storage.absolute(arguments["workingPath"])]
        if previous := arguments.get("previous"):
            self.working_paths.append(storage.absolute(previous).removesuffix(f"/{ENTITIES.name}"))
        self._partitions: int | None = arguments.get("numPartitions")

    @contextmanager
    def job(self, scratch: str, load: float, stored: int | None = None) -> Iterator[Job]:
        """`load` is the size of the data, in full partitions. `stored` is the number that it was written in, if any."""
        self.backend.reach(scratch, *self.working_paths, *self.work.inputs)
        with self.backend.block_folder(scratch) as folder:
            yield self.sized(Job(self.backend, folder, 1), load, stored)

    def sized(self, job: Job, load: float, stored: int | None = None) -> Job:
        """Give each core the same number of partitions, none of them over full. --numPartitions overrides that."""
        if not (count := self._partitions or stored):
            cores = max(min(self.backend.cores, int(load / _SMALLEST_SHARE)), 1)
            count = cores * max(int(-(-load // cores)), 1)
        return Job(job.runner, job.folder, count, load > _HEAVY)
