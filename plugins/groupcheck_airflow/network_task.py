"""The task of groupcheck_network. A retry resumes from the last checkpoint."""

from typing import Any

from airflow.sdk import Context

from groupcheck.compute.spark import private_api
from groupcheck.outputs.report.summary import tabular_headline
from groupcheck.pipeline import NETWORK_STEP
from groupcheck.production.settings import check_keys
from groupcheck.store.workdir import WorkDir
from groupcheck.tabular.config import load_tabular_config
from groupcheck_airflow.run_request import absolute_path, current_settings
from groupcheck_airflow.step_operator import GroupcheckOperator, hide_secrets
from groupcheck_airflow.task_errors import errors_for_the_log


class TrainNetwork(GroupcheckOperator):
    def __init__(self, *, task_id: str = NETWORK_STEP, **kwargs: Any) -> None:
        super().__init__(task_id=task_id, step=NETWORK_STEP, **kwargs)

    def execute(self, context: Context) -> None:
        with errors_for_the_log(context["params"]):
            values, settings = dict(context["params"]), current_settings()
            hide_secrets(values)
            check_keys(context["dag_run"].conf or {}, self.params, "this run's configuration")
            values |= {name: absolute_path(name, values[name]) for name in ("config", "workingPath")}
            testing = load_tabular_config(values["config"]).training.mode == "testing"
            private_api.set_connection_id(self, settings.connection)
            self.spark_resources, self.environment = settings.resources_of(self.step), settings.environment
            self.submit_step(context, values)
        for name, value in tabular_headline(WorkDir(values["workingPath"]), testing).items():
            context["ti"].xcom_push(name, value)
