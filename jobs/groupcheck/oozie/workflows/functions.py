"""The EL functions and constants of a workflow: wf:, fs:, hadoop: and the basic ones."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import wraps
from typing import Any

from groupcheck.oozie import files
from groupcheck.oozie.el.basic_functions import BASIC
from groupcheck.oozie.el.scope import SIZES, Functions, NotYetKnown, Scope, property_or_unset
from groupcheck.oozie.el.values import UNSET
from groupcheck.oozie.errors import ActionError, ExpressionError
from groupcheck.oozie.schedules.times import time_in
from groupcheck.oozie.xml.paths import WORKFLOW_PATH, uri
from groupcheck.store import hadoop_conf, storage

CONSTANTS: dict[str, Any] = {
    **SIZES,
    "RECORDS": "org.apache.hadoop.mapred.Task$Counter",
    "MAP_IN": "MAP_INPUT_RECORDS",
    "MAP_OUT": "MAP_OUTPUT_RECORDS",
    "REDUCE_IN": "REDUCE_INPUT_RECORDS",
    "REDUCE_OUT": "REDUCE_OUTPUT_RECORDS",
    "GROUPS": "REDUCE_INPUT_GROUPS",
}
# Hadoop 2 renamed these groups of counters. RECORDS and older apps use the names of Hadoop 1.
_OLD_GROUP_NAMES = {
    "org.apache.hadoop.mapreduce.TaskCounter": CONSTANTS["RECORDS"],
    "org.apache.hadoop.mapreduce.JobCounter": "org.apache.hadoop.mapred.JobInProgress$Counter",
    "org.apache.hadoop.mapreduce.FileSystemCounter": "FileSystemCounters",
}
_HADOOP_BLOCK_BYTES = 128 * 2**20


def workflow_functions(job: Any) -> Functions:
    """Return the EL functions of a workflow job. `job` may be None if they are listed and never called."""

    def running(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def guarded(*arguments: Any) -> Any:
            if job.preview:
                raise NotYetKnown
            try:
                return function(*arguments)
            except (OSError, ActionError) as error:
                raise ExpressionError(str(error)) from None

        return guarded

    def conf(name: str) -> str:
        if name != WORKFLOW_PATH:
            return property_or_unset(job.properties, name)
        return uri(job.definition.path if job.definition.is_named_by_file else job.definition.folder)

    def of_node(read: Callable[[str, Any], Any], otherwise: Any = UNSET) -> Callable[[str], Any]:
        def function(name: str) -> Any:
            return read(name, job.outcomes[name]) if name in job.outcomes else otherwise

        return function

    def of_path(read: Callable[[str], Any]) -> Callable[[str], Any]:
        def function(path: str) -> Any:
            return read(job.data_path(path))

        return function

    def last_error() -> str:
        failed = {name: outcome.at for name, outcome in job.outcomes.items() if outcome.error}
        return max(failed, key=failed.__getitem__, default=UNSET)

    def error_code(name: str, outcome: Any) -> str:
        return ("FS001" if job.workflow.nodes[name].action.tag == "fs" else "JA018") if outcome.error else UNSET

    def counters(name: str) -> dict[str, Any]:
        if name not in job.outcomes or not (groups := job.outcomes[name].counters):
            raise ExpressionError(f"{name} has no counters. Only a successful map-reduce or sqoop action has.")
        renamed = {old: groups[new] for new, old in _OLD_GROUP_NAMES.items() if new in groups}
        return {"ACTION_TYPE": "MAP_REDUCE", **renamed, **groups}

    def hadoop_setting(address: str, name: str) -> str:
        return hadoop_conf.setting(name)  # a worker has the settings of one cluster, whatever its address

    def folder_size(path: str) -> int:
        if not files.is_folder(path):
            return -1
        inner = (f"{path}/{name}" for name in storage.names_in(path))
        return sum(files.size(each) for each in inner if storage.is_file(each))

    run_time_functions: Functions = {
        "timestamp": lambda: time_in(datetime.now(UTC), job.server.zone),
        "wf:id": lambda: job.id,
        "wf:lastErrorNode": last_error,
        "wf:transition": of_node(lambda _, outcome: outcome.to),
        "wf:errorCode": of_node(error_code),
        "wf:errorMessage": of_node(lambda _, outcome: outcome.error or UNSET),
        "wf:actionData": of_node(lambda _, outcome: outcome.data, None),
        "wf:actionExternalId": of_node(lambda name, outcome: outcome.external_id or f"{job.id}@{name}"),
        "wf:actionTrackerUri": of_node(lambda *_: "-"),
        "wf:actionExternalStatus": of_node(lambda _, outcome: "FAILED/KILLED" if outcome.error else "SUCCEEDED"),
        "hadoop:counters": counters,
        "hadoop:conf": hadoop_setting,
        "fs:exists": of_path(lambda path: bool(files.matches(path))),
        "fs:isDir": of_path(files.is_folder),
        "fs:dirSize": of_path(folder_size),
        "fs:fileSize": of_path(lambda path: files.size(path) if storage.is_file(path) else -1),
        "fs:blockSize": of_path(lambda path: _HADOOP_BLOCK_BYTES if storage.is_file(path) else -1),
    }
    return {
        **BASIC,
        "wf:name": lambda: Scope(job.properties, BASIC, preview=job.preview).text(
            job.workflow.root.attributes.get("name", "")
        ),
        "wf:appPath": lambda: conf(WORKFLOW_PATH),
        "wf:conf": conf,
        "wf:user": lambda: conf("user.name"),
        "wf:group": lambda: conf("oozie.job.acl") or conf("group.name"),
        "wf:run": lambda: 0,
        **{name: running(function) for name, function in run_time_functions.items()},
    }
