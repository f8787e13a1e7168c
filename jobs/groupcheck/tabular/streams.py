"""Endless generated data. A stream is a function that draws a number of rows, as columns of numbers or vectors."""

from collections.abc import Callable

import numpy as np

from groupcheck.config.registry import Registry

Stream = Callable[[np.random.Generator, int], dict[str, np.ndarray]]
_TWO_CLASSES = np.eye(2, dtype=np.float32)


def xor(chance: np.random.Generator, rows: int) -> dict[str, np.ndarray]:
    first, second = chance.integers(2, size=(rows, 2)).T
    return {"first": first, "second": second, "xor": _TWO_CLASSES[first ^ second]}


def sum_sign(chance: np.random.Generator, rows: int) -> dict[str, np.ndarray]:
    numbers = chance.standard_normal((rows, 1024), np.float32)
    return {"numbers": numbers, "positive": numbers.sum(axis=1) > 0}


STREAMS = Registry[Stream]("stream", {"xor": xor, "sum-sign": sum_sign})
