"""Every use of a private member of PySpark or of Airflow's providers, each with the reason why no public one will do.

An upgrade may change any of these members without notice, and tests/with_spark/test_private_api.py then names the one
to adapt. Importing this module loads neither library, so that parsing a DAG stays light.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from groupcheck.compute.spark import submit_command

# PySpark


def use_gateway(context_class: Any, gateway: Any) -> None:
    """Make PySpark use a JVM that is already running, so that SparkConf() holds spark-submit's settings.

    The public SparkContext(gateway=...) also starts the context, after which the settings cannot change.
    """
    context_class._ensure_initialized(gateway=gateway)


def slots_and_executors(context: Any) -> tuple[int, int]:
    """Return how many tasks can run at once, and on how many executors. The public status tracker has no slot count."""
    scala = context._jsc.sc()
    slots = scala.maxNumConcurrentTasks(scala.resourceProfileManager().defaultResourceProfile())
    return slots, scala.getExecutorIds().size()


def run_with_launcher(distributor: Any, launcher: Callable, train_object: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Do what TorchDistributor.run does, but call `launcher(input_params, script)` in place of its fixed torchrun."""
    return distributor._run(train_object, launcher, *args, **kwargs)


@contextmanager
def log_server_made_by(create: Callable[[], Any]) -> Iterator[None]:
    """Have TorchDistributor start this server for the ranks' output. Its own has no setting for where it listens."""
    module = import_module("pyspark.ml.torch.distributor")
    original = module.LogStreamingServer
    _overwrite(module, LogStreamingServer=create)
    try:
        yield
    finally:
        _overwrite(module, LogStreamingServer=original)


def scratch_roots(context_class: Any, conf: Any) -> list[str]:
    """Return where the driver will make its scratch folders. Several variables can override spark.local.dir."""
    return list(context_class._jvm.org.apache.spark.util.Utils.getConfiguredLocalDirs(conf._jconf))


def fail_yarn_application(jvm: Any, exit_code: int, diagnostics: str) -> None:
    """Set the diagnostics of this driver's application. Spark itself would give only the exit code."""
    companion = getattr(getattr(jvm.org.apache.spark.deploy.yarn, "ApplicationMaster$"), "MODULE$")
    if master := getattr(companion, "org$apache$spark$deploy$yarn$ApplicationMaster$$master")():
        master.finish(jvm.org.apache.hadoop.yarn.api.records.FinalApplicationStatus.FAILED, exit_code, diagnostics)


# Airflow's SparkSubmitOperator. It takes its connection only when the DAG is parsed, and never exposes its hook.


def connection_id(operator: Any) -> str:
    return operator._conn_id


def set_connection_id(operator: Any, conn_id: str) -> None:
    _overwrite(operator, _conn_id=conn_id)


def create_hook(operator: Any) -> Any:
    """Build the hook from the operator's current arguments. Its execute() and on_kill() will then use this hook."""
    hook = operator._get_hook()
    _overwrite(operator, _hook=hook)
    return hook


# Airflow's SparkSubmitHook


def hook_for_any_master(module: Any, create: Callable[[], Any]) -> Any:
    """Build a hook of `module`, and tell it what kind of master it has.

    The hook takes any master with "yarn" or "k8s" in its host name for YARN or Kubernetes. For the second it raises
    NameError unless the Kubernetes provider is installed, which it uses only in cluster mode.
    """
    lacks_provider = not hasattr(module, "kube_client")
    if lacks_provider:
        module.kube_client = NotImplemented
    try:
        hook = create()
    finally:
        if lacks_provider:
            del module.kube_client
    master, in_cluster = hook._connection["master"], hook._connection["deploy_mode"] == "cluster"
    _overwrite(
        hook,
        _is_yarn=master == "yarn",
        _is_yarn_cluster_mode=master == "yarn" and in_cluster,
        _is_kubernetes=master.startswith("k8s://"),
    )
    return hook


def change_command(hook: Any, change: Callable[[list[str]], list[str]]) -> None:
    """Rewrite the command line just before it runs. The hook's arguments are fixed once it is built."""
    build = hook._build_spark_submit_command
    _overwrite(hook, _build_spark_submit_command=lambda application: change(build(application)))


def add_conf(hook: Any, conf: Mapping[str, str]) -> None:
    """Add Spark settings, which replace any that the command has."""
    change_command(hook, lambda words: submit_command.with_conf(words, conf))


def watch_output(hook: Any, read: Callable[[str], None]) -> None:
    """Show `read` each line of spark-submit's output. The hook itself keeps only the last few."""
    process = hook._process_spark_submit_log

    def watched(lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            read(line)
            yield line

    _overwrite(hook, _process_spark_submit_log=lambda lines: process(watched(lines)))


def resolved_connection(hook: Any) -> Mapping[str, Any]:
    """Return the master, deploy_mode, queue, keytab, principal, namespace and spark_binary that the hook will use.

    The public Connection does not show when the hook has failed to read it and has fallen back to YARN.
    """
    return hook._connection


def set_masking(hook: Any, mask: Callable[[str | list[str]], str]) -> None:
    """Set how the hook hides secrets in its command and errors. Airflow's public mask_secret ignores short ones."""
    _overwrite(hook, _mask_cmd=mask)


def exit_code_and_last_lines(hook: Any) -> tuple[int | None, list[str]]:
    """Return how spark-submit ended. The hook's exception has the same facts, but only as prose."""
    return hook._submit_sp and hook._submit_sp.returncode, list(hook._last_submit_log_lines)


def set_command(hook: Any, words: list[str], master: str, deploy_mode: str) -> None:
    """Make the hook run a ready-made command line, and follow and kill the job on the master that the command names.

    The hook's public arguments cannot express every spark-submit option, nor a master other than the connection's.
    """
    _overwrite(
        hook,
        _build_spark_submit_command=lambda application: words,
        _connection=hook._connection | {"master": master, "deploy_mode": deploy_mode},
        _is_yarn=master == "yarn",
        _is_kubernetes=master.startswith("k8s") and deploy_mode == "cluster",
        _should_track_driver_status=False,  # on a standalone cluster, spark-submit itself waits for the driver
    )


# Airflow's SmtpHook


def smtp_client(hook: Any) -> Any:
    """Return the smtplib client of an open hook. The public send_email_smtp sends only HTML."""
    return hook._smtp_client


def _overwrite(owner: Any, **members: Any) -> None:
    for name, value in members.items():
        getattr(owner, name)  # raises if an upgrade has renamed the member, which plain assignment would not notice
        setattr(owner, name, value)
