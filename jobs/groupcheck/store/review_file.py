"""The SQLite file in which the review app keeps its decisions, unless the config names a database."""

import os
import re
import sqlite3
import uuid
from contextlib import closing

from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.store import storage

NAME = "review.sqlite"
_DAG_RUN = re.compile(r"(.*)/runs/(?:train|audit)/[^/]+", re.DOTALL)


def lasting_folder(working_path: str) -> str:
    """The working path itself or, for the folder of a DAG run, the working path of the DAGs, which is never pruned."""
    root = os.path.realpath(working_path) if storage.is_local(working_path) else working_path
    found = _DAG_RUN.fullmatch(root)
    return found[1] if found and storage.exists(f"{root}/_run") else root


def review_file(working_path: str) -> str | None:
    """The file's path, whether or not it exists. SQLite cannot work on a remote store, so there is none there."""
    file = f"{lasting_folder(working_path)}/{NAME}"
    if storage.is_local(file):
        return file
    if storage.is_file(file):  # it came with a copy of a local working path, and its verdicts must not go unread
        raise InputError(
            f"SQLite cannot use {file}. Move it to a local disk and name it in verdicts.database, "
            "or export its verdicts and import them into another database."
        )
    return None


def carry_over(previous: str, working_path: str) -> None:
    """Give a new working path a copy of the decisions that were made on the run that it follows."""
    old, new = review_file(previous), review_file(working_path)
    if old is None or old == new or not os.path.exists(old):
        return
    if new is None or os.path.exists(new):
        if missed := _decisions(old) - (_decisions(new) if new else set()):
            advice = "Export the verdicts there and import them here, or keep all in one verdicts.database."
            log.warning(f"warning: {len(missed):,} decisions in {old} are not read by this run. {advice}")
        return
    unfinished = f"{storage.parent(new)}/{storage.UNFINISHED}{uuid.uuid4().hex[:12]}"
    with closing(sqlite3.connect(old)) as source, closing(sqlite3.connect(unfinished)) as copy:
        source.backup(copy)
    os.replace(unfinished, new)
    log.info(f"copied the decisions in {old}. Make further ones in {working_path}.")


def _decisions(file: str) -> set[tuple[str, bool]]:
    with closing(sqlite3.connect(file)) as connection:
        if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'groupcheck_decisions'").fetchall():
            return set()
        return set(connection.execute("SELECT key, undone_at IS NULL FROM groupcheck_decisions"))
