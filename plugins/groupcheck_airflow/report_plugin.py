"""The Airflow plugin: the report's route and tab, and the timetable of Oozie's coordinators."""

from functools import cached_property
from importlib.metadata import entry_points
from typing import Any

from airflow.plugins_manager import AirflowPlugin

from groupcheck_airflow.oozie_timetable import CoordinatorTimetable
from groupcheck_airflow.report_link import URL_PREFIX, report_tab
from groupcheck_airflow.report_view import report_app


class LazyApp:
    """Builds the web app on its first request."""

    @cached_property
    def _app(self) -> Any:
        return report_app()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        await self._app(scope, receive, send)


class GroupcheckPlugin(AirflowPlugin):
    name = "groupcheck"
    fastapi_apps = [{"name": "groupcheck reports", "app": LazyApp(), "url_prefix": URL_PREFIX}]  # noqa: RUF012
    external_views = [report_tab()]  # noqa: RUF012
    timetables = [CoordinatorTimetable]  # noqa: RUF012


# If the package is installed and plugins/ is mounted too, Airflow would report the duplicate plugin as an error.
# So the mounted copy withdraws.
if not __package__ and entry_points(group="airflow.plugins", name=GroupcheckPlugin.name):
    del GroupcheckPlugin
