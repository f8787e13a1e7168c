"""Folders in which a Spark job notes the files that it committed. The others hold deleted, repeated or partial rows.

A streaming query keeps its log in `_spark_metadata/`. Databricks puts `_started_ID` and `_committed_ID` beside the
files of each transaction.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from groupcheck.errors import InputError
from groupcheck.store import storage, uris

STREAM_LOG = "_spark_metadata"
_BATCH = re.compile(r"(\d+)(\.compact)?")
_TRANSACTION = re.compile(r"-tid-([a-z0-9]+)-")


def streamed_files(root: str) -> set[str]:
    """The files that a streaming query has committed to `root`.

    The log has the paths that they were written to. The folder may have been copied since, or mounted elsewhere.
    """
    written = set[str]()
    for batch in _current_batches(f"{root}/{STREAM_LOG}"):
        with _reading(batch):
            version, *lines = storage.read(batch).decode().splitlines()
            if version != "v1":
                raise ValueError(f"its version is {version!r:.20}")
            for entry in map(json.loads, filter(None, lines)):
                (written.discard if entry["action"] == "delete" else written.add)(unquote(entry["path"]))
    return {f"{root}/{_within_sink(path, root)}" for path in written}


def _within_sink(path: str, root: str) -> str:
    if (inner := uris.split(path)[2]).startswith(start := f"{uris.split(root)[2]}/"):
        return inner.removeprefix(start)
    # A sink holds only key=value folders, but may itself lie in some.
    *folders, name = path.split("/")
    above = {folder.partition("=")[0] for folder in root.split("/") if "=" in folder}
    while folders and "=" in folders[-1] and folders[-1].partition("=")[0] not in above:
        name = f"{folders.pop()}/{name}"
    return name


def _current_batches(log: str) -> list[str]:
    """A compacted batch repeats all that is still current of those before it, which Spark later deletes."""
    names = {int(found[1]): found[0] for found in map(_BATCH.fullmatch, storage.names_in(log)) if found}
    first = max((number for number, name in names.items() if name.endswith(".compact")), default=0)
    numbers = range(first, max(names, default=-1) + 1)
    if (missing := next((number for number in numbers if number not in names), None)) is not None:
        raise InputError(f"{log} lacks batch {missing}, so the folder's files are not known. Restore it.")
    return [f"{log}/{names[number]}" for number in numbers]


def uncommitted_files(folder: str) -> set[str]:
    """The files that a transaction on Databricks removed, or wrote and did not commit."""
    names, removed = storage.names_in(folder), set[str]()
    added = {name.removeprefix("_started_"): set[str]() for name in names if name.startswith("_started_")}
    for marker in (name for name in names if name.startswith("_committed_")):
        with _reading(f"{folder}/{marker}"):
            if text := storage.read(f"{folder}/{marker}"):  # an empty one is still being written
                changes = json.loads(text)
                added[marker.removeprefix("_committed_")] = set(changes["added"])
                removed.update(map(os.path.basename, changes["removed"]))

    def is_left_over(name: str) -> bool:
        found = _TRANSACTION.search(name)  # VACUUM deletes the markers of old transactions, whose files stay current
        return found is not None and found[1] in added and name not in added[found[1]]

    return {f"{folder}/{name}" for name in names if name in removed or is_left_over(name)}


@contextmanager
def _reading(log_file: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, RecursionError, FileNotFoundError, PermissionError) as error:
        raise InputError(
            f"Cannot read {log_file}, which says which files are current: {error!s:.200}. Restore it."
        ) from None
