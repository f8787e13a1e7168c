"""Running Oozie's spark and email actions through Airflow's connections."""

from email.message import EmailMessage
from itertools import pairwise
from pathlib import Path

from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook
from airflow.providers.smtp.hooks.smtp import SmtpHook
from airflow.sdk import BaseHook
from airflow.sdk.exceptions import AirflowException, AirflowNotFoundException

from groupcheck import assets
from groupcheck.compute.spark import private_api, shipping
from groupcheck.console import log
from groupcheck.errors import GroupcheckError
from groupcheck.oozie.actions.launcher import Stop, container
from groupcheck.oozie.actions.plan import Cluster, SparkJob
from groupcheck.oozie.actions.secret_arguments import spark_without_secrets
from groupcheck.oozie.errors import ActionError, Stopped
from groupcheck.oozie.preview import shown
from groupcheck.oozie.runner import Runner
from groupcheck.oozie.workflows.job import Job
from groupcheck.oozie.workflows.workflow import Node
from groupcheck_airflow.run_request import current_settings
from groupcheck_airflow.spark_hook import driver_on_yarn, has_driver_on_yarn, new_hook, spark_master, use_this_python
from groupcheck_airflow.step_operator import hide_secrets


class AirflowRunner(Runner):
    def submit(self, spark: SparkJob, job: Job, node: Node, stop: Stop) -> None:
        settings = current_settings()
        connection = settings.connection
        master = "" if _has_no_host(connection) else spark_master(connection)
        hook = new_hook(lambda: SparkSubmitHook(conn_id=connection))
        cluster = _cluster(hook, master)
        master, mode = spark.placed(cluster)
        conf = dict(word.partition("=")[::2] for flag, word in pairwise(spark.options) if flag == "--conf")
        is_groupcheck = Path(spark.application).parent == assets.JOBS
        hide_secrets(dict(word.split("=", 1) for word in spark.command(cluster).words if "=" in word))
        command = spark_without_secrets(spark, mode, job.properties).command(cluster)
        # The action supplies the command. The hook follows the job on Kubernetes, and can kill it there.
        private_api.set_command(hook, command.words, master, mode)
        private_api.set_masking(hook, lambda _: shown(command.words))
        if is_groupcheck:  # a site's own jobs have their own Python
            private_api.add_conf(hook, shipping.archive_conf(settings.environment, master, mode, conf))
        use_this_python(hook)
        log.info(job.properties.hide(shown(command.words)))
        try:
            with (
                driver_on_yarn(hook, self._action_name(job, node), self._is_retry, conf, is_groupcheck),
                container(command, stop) as (folder, environment),
                stop.calling((lambda: None) if has_driver_on_yarn(hook) else hook.on_kill),
            ):
                hook.submit(cwd=folder, env=environment, errors="replace")
        except AirflowException:
            code, lines = private_api.exit_code_and_last_lines(hook)
            causes = [
                line for line in lines if "Error" in line or "Exception" in line or line.startswith("groupcheck: ")
            ]
            last = (causes or lines or [""])[-1]
            raise ActionError(f"The Spark job failed, with exit code {code}. {last:.500}") from None
        except (ActionError, Stopped):
            raise
        except GroupcheckError as error:
            raise ActionError(f"The Spark job failed, with exit code {error.exit_code}. {error}") from None

    def send(self, message: EmailMessage) -> None:
        oozie = current_settings().oozie
        assert oozie
        try:
            with SmtpHook(oozie.smtp_connection) as hook:
                if not hook.from_email:
                    raise ActionError(f"Set from_email in the connection {oozie.smtp_connection}.")
                message["From"] = hook.from_email
                private_api.smtp_client(hook).send_message(message)
        except AirflowException as error:
            raise ActionError(f"Cannot send mail through the connection {oozie.smtp_connection}: {error}") from None


def _cluster(hook: SparkSubmitHook, master: str) -> Cluster:
    """Return what the Spark connection adds to an action's spark-submit command."""
    connection = private_api.resolved_connection(hook)
    names = ("queue", "keytab", "principal")
    options = [word for name in names if connection[name] for word in (f"--{name}", connection[name])]
    if connection["namespace"]:
        options += ["--conf", f"spark.kubernetes.namespace={connection['namespace']}"]
    return Cluster(master, connection["deploy_mode"] or "", tuple(options), connection["spark_binary"])


def _has_no_host(connection: str) -> bool:
    try:
        return not BaseHook.get_connection(connection).host
    except AirflowNotFoundException:
        return False
