"""Evaluates a sub-workflow action so that every task of the child sees the same properties."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

from groupcheck.oozie.actions.plan import SubWorkflow
from groupcheck.oozie.actions.planning import Planner
from groupcheck.oozie.el.scope import Scope
from groupcheck.oozie.el.values import UNSET, is_null
from groupcheck.oozie.workflows.functions import CONSTANTS, workflow_functions
from groupcheck.oozie.workflows.job import Definition, Job
from groupcheck.oozie.workflows.workflow import Node

# These may give another result a moment later.
_CHANGING = ("timestamp", "fs:", "wf:lastErrorNode", "wf:transition", "wf:error")


def child_job(job: Job, node: Node, expected: Definition, results: dict[str, Any]) -> Job | None:
    """Return the job that the action starts, or None if this run starts another workflow than `expected`.

    Oozie evaluates the child's properties once. They may hold secrets, so they are not stored. `results` keeps instead
    what the functions returned that change with time: a call that is in it is answered from it, and others are added.
    """
    functions = {
        name: _remembering(name, function, results) if name.startswith(_CHANGING) else function
        for name, function in workflow_functions(job).items()
    }
    work = Planner(job, node.action, Scope(job.properties, functions, CONSTANTS)).plan().work
    assert isinstance(work, SubWorkflow)
    if expected.path not in (work.path, f"{work.path}/workflow.xml"):
        return None
    return job.child(replace(expected, is_named_by_file=work.path == expected.path), work.properties, node.name)


def _remembering(name: str, function: Callable[..., Any], results: dict[str, Any]) -> Callable[..., Any]:
    @wraps(function)
    def remembered(*arguments: Any) -> Any:
        key = f"{name} {hashlib.sha256(json.dumps(arguments).encode()).hexdigest()[:16]}"
        if key not in results:
            results[key] = None if is_null(result := function(*arguments)) else result
        return UNSET if results[key] is None else results[key]

    return remembered
