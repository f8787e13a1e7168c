"""Running steps in one Spark session, for `groupcheck run` and for the scripts in jobs/."""

import logging
import re
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from groupcheck import console
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.params import Arguments, ParameterFile, describe
from groupcheck.steps.session import Session
from groupcheck.summary import print_summary

_RAISED_ON_EXECUTOR = re.compile(r"^\s*groupcheck\.errors\.InputError: (.+)$", re.MULTILINE)
_UNREADABLE_FILE = re.compile(r"\[(?:FAILED_READ_FILE|CANNOT_READ_FILE_FOOTER)[\w.]*\].*? (\w+:/\S+?)\.?(?:\s|$)")


def submit(step: str) -> None:
    """The whole of a spark-submit job."""
    with console.command():
        run_steps([step], console.read_flags(step, f"spark-submit jobs/{step}.py", sys.argv[1:]))


def run_steps(steps: Sequence[str], arguments: Arguments) -> None:
    warnings.filterwarnings("ignore", module="pyspark")
    for logger in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(logger).disabled = True
    session = Session(" ".join(steps), arguments)
    try:
        for number, step in enumerate(steps, 1):
            own = ParameterFile.of(step).resolve(arguments)
            log.info(f"[{number}/{len(steps)}] {step} {describe(own)}")
            started = time.perf_counter()
            with input_errors_from_executors():
                import_module(f"groupcheck.steps.{step}").run(session, own)
            log.info(f"{step} took {time.perf_counter() - started:.0f} s\n")
    finally:
        session.close()
    print_summary(session.work, steps)


@contextmanager
def input_errors_from_executors() -> Iterator[None]:
    """Spark hands an executor's exception to the driver as text."""
    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        if found := _RAISED_ON_EXECUTOR.search(str(error)):
            raise InputError(found[1]) from None
        if found := _UNREADABLE_FILE.search(str(error)):
            raise InputError(
                f"Cannot read {unquote(found[1])}. Check that it is whole, and in the format that its name says."
            ) from None
        raise
