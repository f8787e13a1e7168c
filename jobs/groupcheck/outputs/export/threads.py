"""Working on a few batches at once. Arrow and NumPy release the interpreter's lock, so threads are enough."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

THREADS = 2  # each needs its own share of the memory

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`. Unlike an executor's, it takes an item only shortly before its turn."""
    with ThreadPoolExecutor(THREADS) as pool:
        started = deque[Future[Result]]()
        for item in items:
            started.append(pool.submit(function, item))
            if len(started) > THREADS:
                yield started.popleft().result()
        yield from (future.result() for future in started)


def read_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Yield the items, none of which is None, while another thread makes the next."""
    remaining = iter(items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, remaining, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, remaining, None)
            yield item
