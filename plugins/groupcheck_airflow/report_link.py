"""The links to a run's report, from the run's page and from each of its tasks, and the link to the review app."""

from typing import Any
from urllib.parse import quote, urlsplit

from airflow.sdk import BaseOperatorLink, conf

URL_PREFIX = "/groupcheck"
REVIEW_PREFIX = f"{URL_PREFIX}/review"
# The task and the XCom that name a run's folder.
CHECK_TASK, FOLDER_KEY = "check", "folder"


def base_path() -> str:
    return urlsplit(conf.get("api", "base_url", fallback=None) or "").path.rstrip("/")


def report_path(dag_id: str, run_id: str) -> str:
    return f"{base_path()}{URL_PREFIX}/report/{dag_id}/{run_id}"


def report_tab() -> dict[str, str]:
    """Describe the Report tab. Airflow fills in the two ids, and shows the tab on the runs of every DAG."""
    href = report_path("{DAG_ID}", "{RUN_ID}")
    return {"name": "Report", "href": href, "destination": "dag_run", "url_route": "groupcheck-report"}


def review_menu_item() -> dict[str, str]:
    """With no url_route it opens outside Airflow's frame, which would hide its addresses and block its downloads.

    It is under Browse because Airflow 3.3 draws such an item at the top level as a button that does nothing.
    """
    href = f"{base_path()}{REVIEW_PREFIX}/"
    return {"name": "groupcheck review", "href": href, "destination": "nav", "category": "browse"}


class ReportLink(BaseOperatorLink):
    name = "Report"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return report_path(quote(ti_key.dag_id, safe=""), quote(ti_key.run_id, safe=""))
