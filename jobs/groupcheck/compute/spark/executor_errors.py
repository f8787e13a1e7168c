"""Finding the user's mistakes among the errors that Spark reports."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from groupcheck.compute.spark.yarn import environment_error_in
from groupcheck.errors import InputError

_RAISED_ON_EXECUTOR = re.compile(r"^\s*groupcheck\.errors\.InputError: (.+)$", re.MULTILINE)
_UNREADABLE_FILE = re.compile(r"\[(?:FAILED_READ_FILE|CANNOT_READ_FILE_FOOTER)[\w.]*\].*? (\w+:/\S+?)\.?(?:\s|$)")


@contextmanager
def input_errors_from_executors() -> Iterator[None]:
    """Turn a Spark error into an InputError if an executor raised one or could not read a file.

    Spark hands an executor's exception to the driver only as text, so the text is searched.
    """
    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        if found := _RAISED_ON_EXECUTOR.search(str(error)):
            raise InputError(found[1]) from None
        if lacking := environment_error_in(str(error)):
            raise lacking from None
        if found := _UNREADABLE_FILE.search(str(error)):
            raise InputError(
                f"Cannot read {unquote(found[1])}. Check that it is complete, and in the format that its name says."
            ) from None
        raise
