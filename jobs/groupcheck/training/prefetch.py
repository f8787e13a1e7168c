"""The input queue: threads make the next few items while the trainer works on this one."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from itertools import islice
from queue import SimpleQueue
from typing import Generic, Self, TypeVar

Item = TypeVar("Item")
_JOIN_SECONDS = 5.0


class Prefetcher(Generic[Item]):
    """Runs `jobs` on threads, at most `depth` ahead of the consumer, and yields their results in order.

    A job's error is raised when its turn comes. The threads are daemons, unlike a ThreadPoolExecutor's, so one that
    is stuck in a read cannot keep the process from ending.
    """

    def __init__(self, jobs: Iterable[Callable[[], Item]], depth: int, threads: int) -> None:
        self.waited_seconds = 0.0
        self._jobs, self._depth = iter(jobs), depth
        self._ahead: deque[Future[Item]] = deque()
        self._to_do: SimpleQueue[tuple[Callable[[], Item], Future[Item]] | None] = SimpleQueue()
        self._threads = [threading.Thread(target=self._produce, name="loader", daemon=True) for _ in range(threads)]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._jobs = iter(())  # dropping the generator closes it, which stops any threads that it started
        for result in self._ahead:
            result.cancel()
        for _thread in self._threads:
            self._to_do.put(None)
        deadline = time.monotonic() + _JOIN_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        started = time.perf_counter()
        self._fill()
        if not self._ahead:
            raise StopIteration
        item = self._ahead.popleft().result()
        self._fill()
        self.waited_seconds += time.perf_counter() - started
        return item

    def _fill(self) -> None:
        for job in islice(self._jobs, self._depth - len(self._ahead)):
            self._ahead.append(Future())
            self._to_do.put((job, self._ahead[-1]))

    def _produce(self) -> None:
        for job, result in iter(self._to_do.get, None):
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(job())
                except BaseException as error:
                    result.set_exception(error)
            del job, result  # otherwise an idle thread would keep them in memory
