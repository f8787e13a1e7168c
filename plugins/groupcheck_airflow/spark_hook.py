"""Airflow's Spark hook, as groupcheck's steps and Oozie's spark actions both use it."""

import logging
import os
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from airflow.providers.apache.spark.hooks import spark_submit
from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook
from airflow.sdk import BaseHook, Context, conf
from airflow.sdk.exceptions import AirflowException, AirflowNotFoundException

from groupcheck.compute import masters
from groupcheck.compute.spark import private_api, shipping, submit_command, yarn
from groupcheck.errors import GroupcheckError, InputError

log = logging.getLogger("airflow.task.groupcheck")


def new_hook(create: Callable[[], SparkSubmitHook]) -> SparkSubmitHook:
    hook = private_api.hook_for_any_master(spark_submit, create)
    connection = private_api.resolved_connection(hook)
    if (
        connection["master"].startswith("k8s://")
        and connection["deploy_mode"] == "cluster"
        and not find_spec("kubernetes")
    ):
        raise InputError("Cluster mode on Kubernetes needs Airflow's provider: pip install '.[kubernetes]'.")
    return hook


def spark_master(conn_id: str) -> str:
    """Return the connection's Spark master, and refuse a connection that is missing or malformed.

    Airflow's Spark hook would quietly fall back to YARN instead.
    """
    example = '{"conn_type": "spark", "host": "local[2]"}'
    try:
        BaseHook.get_connection(conn_id)
    except AirflowNotFoundException:
        raise InputError(
            f"The Spark connection {conn_id} is missing or malformed. Add it under Admin, Connections, "
            f"or set AIRFLOW_CONN_{conn_id.upper()}='{example}'."
        ) from None
    master = private_api.resolved_connection(new_hook(lambda: SparkSubmitHook(conn_id=conn_id)))["master"]
    if not masters.is_master(master):
        raise InputError(
            f"The connection {conn_id} gives the Spark master {master}. Set its host to {masters.EXAMPLES}."
        )
    return master


def use_this_python(hook: SparkSubmitHook) -> None:
    """Let the hook find this environment's spark-submit and Python, even if the environment was never activated.

    A spark-submit that is already on the PATH takes precedence.
    """
    scripts = str(Path(sys.executable).parent)
    if scripts not in os.get_exec_path():
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), scripts])
    if private_api.resolved_connection(hook)["deploy_mode"] != "cluster":
        os.environ.setdefault("PYSPARK_DRIVER_PYTHON", os.environ.get("PYSPARK_PYTHON", sys.executable))


@contextmanager
def conf_in_a_file(hook: SparkSubmitHook) -> Iterator[None]:
    """Keep the Spark settings that the hook has by now off its command line, which all users can read."""
    is_driver_here = private_api.resolved_connection(hook)["deploy_mode"] != "cluster"
    with tempfile.TemporaryDirectory(prefix="groupcheck-") as folder:
        private_api.change_command(hook, lambda words: submit_command.with_conf_in(Path(folder), words, is_driver_here))
        yield


def has_driver_on_yarn(hook: SparkSubmitHook) -> bool:
    connection = private_api.resolved_connection(hook)
    return (connection["master"], connection["deploy_mode"]) == ("yarn", "cluster")


def task_and_retry(context: Context) -> tuple[str | None, bool]:
    """A name that all tries of this task share, even among several Airflows, and whether there was an earlier try."""
    if (task := context.get("ti")) is None:
        return None, False
    names = (conf.get("api", "base_url", fallback=""), task.dag_id, task.run_id, task.task_id, task.map_index)
    return repr((*names, context["dag_run"].run_after.isoformat())), task.try_number > 1


@contextmanager
def driver_on_yarn(
    hook: SparkSubmitHook, task: str | None, is_retry: bool, given: Mapping[str, str], is_groupcheck: bool = True
) -> Iterator[None]:
    """Wrap the hook's submit, which in YARN's cluster mode neither ends the driver nor learns why it failed.

    `task` is the same in every try of one task, and `given` holds the Spark settings on the command line.
    """
    if not has_driver_on_yarn(hook):
        yield
        return
    task_tag, try_tag = (f"groupcheck-{own.hex}" for own in (uuid.uuid5(uuid.NAMESPACE_OID, task or ""), uuid.uuid4()))
    if task and is_retry:  # the machine of the last try may have been lost, with the process that would have killed it
        for application in yarn.kill_tagged(task_tag):
            log.info("Killed %s, which an earlier try left running.", application)
    tags = ",".join(filter(None, [given.get("spark.yarn.tags"), task and task_tag, try_tag]))
    errors: list[GroupcheckError] = []
    settings = {"spark.yarn.tags": tags}
    if is_groupcheck:
        defaults = shipping.variables("spark.yarn.appMasterEnv") | shipping.ROOM_FOR_DRIVER
        defaults["spark.yarn.maxAppAttempts"] = "1"  # Airflow does the retrying
        settings |= {key: value for key, value in defaults.items() if key not in given}
    with yarn.killed_afterwards(try_tag) as has_ended:

        def read(line: str) -> None:
            if "finished with failed status" in line:
                has_ended()
            if is_groupcheck and (error := yarn.error_in(line)):
                errors.append(error)

        private_api.add_conf(hook, settings)
        private_api.watch_output(hook, read)
        try:
            yield
        except AirflowException:
            if errors:
                raise errors[-1] from None
            raise
        has_ended()
