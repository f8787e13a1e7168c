"""The folder of a working path that outlives its runs, in which the review app keeps what it needs."""

import os
import re

from groupcheck.store import storage
from groupcheck.store.outputs import PENDING_MARK

_DAG_RUN = re.compile(r"(.*)/runs/(?:train|audit)/[^/]+", re.DOTALL)


def lasting_folder(working_path: str) -> str:
    """The working path itself, or the one that it lies in if it is the folder of a DAG run or of a pending run."""
    root = os.path.realpath(working_path) if storage.is_local(working_path) else working_path
    if (found := _DAG_RUN.fullmatch(root)) and storage.exists(f"{root}/_run"):
        return found[1]
    return storage.parent(root) if storage.is_file(f"{root}/{PENDING_MARK}") else root
