"""A job in YARN's cluster mode, where spark-submit only watches a driver that runs elsewhere.

Ending spark-submit does not end that driver. So, as in Oozie, an application is tagged, and killed by its tag.
The driver's output is not relayed either, so it puts its error in the application's diagnostics, which are.

This module does not import PySpark, so that parsing a DAG stays light.
"""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from groupcheck.compute.interpreter import module_command, same_imports
from groupcheck.compute.spark import shipping
from groupcheck.compute.tether import untethered
from groupcheck.config.masking import masked
from groupcheck.errors import GroupcheckError, HeldBack, InputError

ERRORS_BY_EXIT_CODE = {error.exit_code: error for error in (GroupcheckError, InputError, HeldBack)}
_DIAGNOSIS = re.compile(r"groupcheck: (.*) \(exit code ([123])\)")
_NO_PYTHON = re.compile(
    r"No module named '(groupcheck|numpy|pandas|pyarrow)'|PYTHON_VERSION_MISMATCH|Cannot run program \"[^\"]*python"
)
_MAX_MESSAGE = 2000  # YARN keeps only the end of a container's output
_SUBMIT_ENDS_SECONDS = 4  # a spark-submit that is being ended could still submit until then
_CLIENT_SECONDS = 120


def diagnosis(error: GroupcheckError) -> str:
    return f"groupcheck: {masked('', ' '.join(str(error).split())):.{_MAX_MESSAGE}} (exit code {error.exit_code})"


def error_in(line: str) -> GroupcheckError | None:
    """The driver's error, if this line of spark-submit's output has it."""
    if found := _DIAGNOSIS.search(line):
        return ERRORS_BY_EXIT_CODE[int(found[2])](found[1])
    return environment_error_in(line)


def environment_error_in(text: str) -> InputError | None:
    if shipping.OTHER_CODE in text:
        return InputError(f"{shipping.OTHER_CODE}. Run groupcheck pack again.")
    return InputError(shipping.NOT_INSTALLED) if _NO_PYTHON.search(text) else None


def kill_tagged(tag: str) -> list[str]:
    """Kill the unfinished applications that have this tag, and return their ids."""
    listed = _client("-list", "-appTags", tag, "-appStates", "NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING")
    if found := re.findall(r"^\s*(application_\d+_\d+)\s", listed, re.MULTILINE):
        _client("-kill", *found)
    return found


@contextmanager
def killed_afterwards(tag: str) -> Iterator[Callable[[], None]]:
    """Kill the applications with this tag when the block ends, even if this process is killed.

    Yields a function to call once they are known to have ended, which saves asking YARN.
    """
    command, environment = module_command(__name__, tag), untethered() | same_imports()
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True) as watcher:
        yield watcher.kill


def _client(*arguments: str) -> str:
    """Run `yarn application` from Spark's jars, since a machine with only pip's pyspark has no yarn command."""
    spec = find_spec("pyspark")
    assert spec and spec.origin
    home = os.environ.get("SPARK_HOME") or str(Path(spec.origin).parent)
    words = [f"{home}/bin/spark-class", "org.apache.hadoop.yarn.client.cli.ApplicationCLI", "application", *arguments]
    try:
        done = subprocess.run(
            words, env=os.environ | {"SPARK_HOME": home}, capture_output=True, errors="replace", timeout=_CLIENT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise GroupcheckError("YARN's ResourceManager does not answer. Run again when it is back.") from None
    if done.returncode:
        raise GroupcheckError(f"yarn application {' '.join(arguments)} failed: {done.stderr[-1000:]}")
    return done.stdout


if __name__ == "__main__":
    sys.stdin.read()
    time.sleep(_SUBMIT_ENDS_SECONDS)
    kill_tagged(sys.argv[1])
