"""Oozie's spark and email actions, through Airflow's connections."""

from email.message import EmailMessage
from typing import Any

from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook
from airflow.providers.smtp.hooks.smtp import SmtpHook
from airflow.sdk import BaseHook
from airflow.sdk.exceptions import AirflowException, AirflowNotFoundException

from groupcheck.console import log
from groupcheck.oozie.action_plan import Cluster, SparkJob
from groupcheck.oozie.errors import ActionError
from groupcheck.oozie.job import Job
from groupcheck.oozie.launcher import Stop, container
from groupcheck.oozie.preview import shown
from groupcheck.oozie.runner import Runner
from groupcheck_airflow.run_request import current_settings
from groupcheck_airflow.step_operator import hide_secrets, spark_master, use_this_python


class _Submission(SparkSubmitHook):
    """The hook follows a job on YARN or Kubernetes, and ends it there. The command is the action's own."""

    words: list[str]

    def _build_spark_submit_command(self, application: str) -> list[str]:
        return self.words

    def _mask_cmd(self, connection_cmd: Any) -> str:
        return shown(self.words)

    def cluster(self, master: str) -> Cluster:
        own = self._connection
        options = [word for name in ("queue", "keytab", "principal") if own[name] for word in (f"--{name}", own[name])]
        if own["namespace"]:
            options += ["--conf", f"spark.kubernetes.namespace={own['namespace']}"]
        return Cluster(master, own["deploy_mode"] or "", tuple(options), own["spark_binary"])

    def place(self, master: str, mode: str) -> None:
        self._connection |= {"master": master, "deploy_mode": mode}
        self._is_yarn, self._is_kubernetes = master == "yarn", master.startswith("k8s") and mode == "cluster"
        self._should_track_driver_status = False  # on a standalone cluster, spark-submit itself waits


class AirflowRunner(Runner):
    def submit(self, spark: SparkJob, job: Job, stop: Stop) -> None:
        connection = current_settings().connection
        master = "" if _has_no_host(connection) else spark_master(connection)
        hook = _Submission(conn_id=connection)
        cluster = hook.cluster(master)
        command, (master, mode) = spark.command(cluster), spark.placed(cluster)
        hook.words = command.words
        hook.place(master, mode)
        use_this_python(hook)
        hide_secrets(dict(word.split("=", 1) for word in command.words if "=" in word))
        log.info(job.properties.hide(shown(command.words)))
        with container(command, stop) as (folder, environment), stop.calling(hook.on_kill):
            try:
                hook.submit(cwd=folder, env=environment, errors="replace")
            except AirflowException:
                code = hook._submit_sp and hook._submit_sp.returncode
                causes = [line for line in hook._last_submit_log_lines if "Error" in line or "Exception" in line]
                last = (causes or [*hook._last_submit_log_lines] or [""])[-1]
                raise ActionError(f"The Spark job failed, with exit code {code}. {last:.500}") from None

    def send(self, message: EmailMessage) -> None:
        oozie = current_settings().oozie
        assert oozie
        try:
            with SmtpHook(oozie.smtp_connection) as hook:
                if not hook.from_email:
                    raise ActionError(f"Set from_email in the connection {oozie.smtp_connection}.")
                message["From"] = hook.from_email
                client: Any = hook._smtp_client  # the hook's own method sends nothing but HTML
                client.send_message(message)
        except AirflowException as error:
            raise ActionError(f"Cannot send mail through the connection {oozie.smtp_connection}: {error}") from None


def _has_no_host(connection: str) -> bool:
    try:
        return not BaseHook.get_connection(connection).host
    except AirflowNotFoundException:
        return False
