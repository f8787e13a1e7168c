"""Finding the errors that have a message for the user among those that Spark reports."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from groupcheck.compute.spark.yarn import environment_error_in
from groupcheck.compute.stage import worker_was_killed
from groupcheck.errors import DiskFull, GroupcheckError, InputError

_KINDS = {kind.__name__: kind for kind in (InputError, DiskFull, GroupcheckError)}
_RAISED_ON_EXECUTOR = re.compile(rf"^\s*groupcheck\.errors\.({'|'.join(_KINDS)}): (.+)$", re.MULTILINE)
_KILLED = re.compile(r"Python worker exited unexpectedly|killed by YARN for exceeding|OOMKilled")


@contextmanager
def input_errors_from_executors() -> Iterator[None]:
    """Turn a Spark error into the one of groupcheck's that a task raised, if any.

    Spark hands an executor's exception to the driver only as text, so the text is searched.
    """
    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        if found := _RAISED_ON_EXECUTOR.search(str(error)):
            raise _KINDS[found[1]](found[2]) from None
        if lacking := environment_error_in(str(error)):
            raise lacking from None
        if _KILLED.search(str(error)):
            remedy = "on YARN and Kubernetes spark.executor.memoryOverhead"
            raise worker_was_killed("A Python worker of Spark", remedy) from None
        raise
