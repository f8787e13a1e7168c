"""The operator that submits one groupcheck step to Spark."""

from collections.abc import Collection, Mapping
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import BaseHook, Context

from groupcheck import assets
from groupcheck.params import ParameterFile


class GroupcheckOperator(SparkSubmitOperator):
    """Submits jobs/<step>.py. Each flag in the step's parameter file takes the run's param of the same name.

    The values are read when the task runs, not through templates, which would turn None into "None".
    """

    def __init__(self, *, step: str, leave_out: Collection[str] = (), **kwargs: Any) -> None:
        kwargs.setdefault("name", f"groupcheck {step}")
        super().__init__(application=str(assets.JOBS / f"{step}.py"), **kwargs)
        self.step = step
        self.leave_out = tuple(leave_out)

    def flags(self, params: Mapping[str, Any]) -> list[str]:
        given = {name: value for name, value in params.items() if value != "" and name not in self.leave_out}
        resolved = ParameterFile.of(self.step).resolve(given)
        return [f"--{name}={value}" for name, value in resolved.items() if value is not None]

    def execute(self, context: Context) -> None:
        # Raises for a missing connection, where the Spark hook would quietly fall back to YARN.
        BaseHook.get_connection(self._conn_id)
        self.application_args = self.flags(context["params"])
        super().execute(context)
