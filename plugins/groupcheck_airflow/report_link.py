"""The link from a task to its run's report."""

from typing import Any
from urllib.parse import quote, urlsplit

from airflow.sdk import BaseOperatorLink, conf

URL_PREFIX = "/groupcheck"
# The task and the XCom that name a run's folder.
CHECK_TASK, FOLDER_KEY = "check", "folder"


def report_path(dag_id: str, run_id: str) -> str:
    base = urlsplit(conf.get("api", "base_url", fallback=None) or "").path.rstrip("/")
    return f"{base}{URL_PREFIX}/report/{dag_id}/{run_id}"


class ReportLink(BaseOperatorLink):
    name = "Report"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return report_path(quote(ti_key.dag_id, safe=""), quote(ti_key.run_id, safe=""))
