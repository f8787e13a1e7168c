"""Finding the user's mistakes among the errors that Spark reports."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from groupcheck.compute.spark.yarn import environment_error_in
from groupcheck.errors import InputError

_RAISED_ON_EXECUTOR = re.compile(r"^\s*groupcheck\.errors\.InputError: (.+)$", re.MULTILINE)


@contextmanager
def input_errors_from_executors() -> Iterator[None]:
    """Turn a Spark error into an InputError if an executor raised one.

    Spark hands an executor's exception to the driver only as text, so the text is searched.
    """
    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        if found := _RAISED_ON_EXECUTOR.search(str(error)):
            raise InputError(found[1]) from None
        if lacking := environment_error_in(str(error)):
            raise lacking from None
        raise
