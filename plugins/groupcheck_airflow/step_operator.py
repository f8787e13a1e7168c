"""The operator that submits one groupcheck step to Spark."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowException
from airflow.sdk.log import mask_secret

from groupcheck import assets
from groupcheck.compute.spark import private_api, shipping
from groupcheck.compute.spark.yarn import ERRORS_BY_EXIT_CODE
from groupcheck.compute.tether import Tether
from groupcheck.config.flags import ParameterFile
from groupcheck.config.masking import masked, secrets_in
from groupcheck.errors import InputError
from groupcheck.pipeline import TRAINERS
from groupcheck.production.resources import Resources
from groupcheck_airflow.spark_hook import (
    conf_in_a_file,
    driver_on_yarn,
    has_driver_on_yarn,
    new_hook,
    spark_master,
    task_and_retry,
    use_this_python,
)
from groupcheck_airflow.task_errors import errors_for_the_log

_MESSAGE_START = "groupcheck: "


def hide_secrets(values: Mapping[str, Any]) -> None:
    """Mask the secrets among these values in everything that this task logs, including Spark's output."""
    for name, value in values.items():
        for secret in secrets_in(name, str(value)):
            mask_secret(secret)


class GroupcheckOperator(SparkSubmitOperator):
    """Submits jobs/<step>.py. Each flag in the step's parameter file takes the run's param of the same name.

    The values are read when the task runs. No argument is a Jinja template, because rendering would evaluate a user's
    text and turn None into "None".
    """

    template_fields: Sequence[str] = ()

    def __init__(
        self,
        *,
        step: str,
        leave_out: Collection[str] = (),
        spark_resources: Resources | None = None,
        environment: str | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("name", f"groupcheck {step}")
        kwargs.setdefault("durable", False)  # on YARN, durable=True would need the address of YARN's REST API
        super().__init__(application=str(assets.JOBS / f"{step}.py"), **kwargs)
        self.step = step
        self.leave_out = tuple(leave_out)
        self.spark_resources = spark_resources or Resources()
        self.environment = environment  # an archive that `groupcheck pack` wrote
        self._tether: Tether | None = None
        self._driver_in_cluster = False

    def flags(self, params: Mapping[str, Any]) -> list[str]:
        given = {name: value for name, value in params.items() if value != "" and name not in self.leave_out}
        resolved = ParameterFile.of(self.step).resolve(given)
        for name, value in resolved.items():
            if secrets_in("", str(value)):
                raise InputError(
                    f"--{name} holds a password or token, which every user could read in the process list. "
                    "Give it in the worker's environment, such as in the AWS_* variables."
                )
        return [f"--{name}={value}" for name, value in resolved.items() if value is not None]

    def execute(self, context: Context) -> None:
        with errors_for_the_log(context["params"]):
            self.submit_step(context, context["params"])

    def submit_step(self, context: Context, params: Mapping[str, Any]) -> None:
        """Run the step with these params and wait for it. An error that the job reports is raised again here."""
        conn_id = private_api.connection_id(self)
        master = spark_master(conn_id)
        self.application_args = self.flags(params)
        self.conf = self.spark_resources.spark_conf(master, training=self.step in TRAINERS) | (self.conf or {})
        for values in (params, self.conf, self.env_vars or {}, {"master": master}):
            hide_secrets(values)
        hook = new_hook(lambda: private_api.create_hook(self))
        connection = private_api.resolved_connection(hook)
        if connection["master"] != master:  # the hook read the connection again, and falls back to YARN if that fails
            raise AirflowException(f"Could not read the connection {conn_id}.")
        self._driver_in_cluster = connection["deploy_mode"] == "cluster" and not has_driver_on_yarn(hook)
        private_api.set_masking(hook, _masked_command)
        private_api.add_conf(
            hook, shipping.archive_conf(self.environment, master, connection["deploy_mode"], self.conf)
        )
        use_this_python(hook)
        try:
            with (
                driver_on_yarn(hook, *task_and_retry(context), self.conf),
                conf_in_a_file(hook),
                Tether() as self._tether,
            ):
                super().execute(context)
        except AirflowException:
            exit_code, lines = private_api.exit_code_and_last_lines(hook)
            messages = [line for line in lines if line.startswith(_MESSAGE_START)]
            if messages and exit_code in ERRORS_BY_EXIT_CODE:
                raise ERRORS_BY_EXIT_CODE[exit_code](messages[-1].removeprefix(_MESSAGE_START)) from None
            raise

    def on_kill(self) -> None:
        if self._tether:
            # Only the provider can stop a driver on a standalone cluster or Kubernetes. It would kill a local driver
            # outright, whereas the tether sends SIGTERM first.
            if self._driver_in_cluster:
                super().on_kill()
            self._tether.cut()


def _masked_command(words: str | list[str]) -> str:
    """Return a command line without its secrets. The hook itself masks only names with `secret` or `password`."""

    def hide(word: str) -> str:
        name, equals, value = word.partition("=")
        return masked("", name) + equals + masked(name, value)

    return " ".join(map(hide, words.split(" ") if isinstance(words, str) else words))
