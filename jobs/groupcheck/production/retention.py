"""Deleting the folders of old runs. Models are never deleted."""

import uuid
from datetime import UTC, datetime, timedelta

from groupcheck.production.run import ACTIVITY, NOTES, Run
from groupcheck.store import storage
from groupcheck.store.outputs import MANIFEST

# A run that was killed never records its end, so after this long it is taken to have ended.
ABANDONED_AFTER = timedelta(days=7)
_PRUNED = "_pruned-"


def prune(run: Run, keep: int) -> list[str]:
    """Mark `run` as ended, and delete all but the newest `keep` runs of its kind. Return the deleted runs' names."""
    with run.home.locked(run.kind):
        names = _delete_old(run, keep)
        if run.note(ACTIVITY):  # written last, because a full disk has room only after the deletions
            run.mark_active(False)
    return names


def _delete_old(run: Run, keep: int) -> list[str]:
    home, folder = run.home, run.home.runs(run.kind)
    old = [other for other in Run.all(home, run.kind)[keep:] if other.name != run.name and not _is_active(other)]
    head = home.ledger(run.kind).head()
    in_use = {head.details["run"] if head else None, home.run_behind_latest() if run.kind == "audit" else None}
    names = [other.name for other in old if other.name not in in_use]
    entries = home.published.entries() if run.kind == "audit" else []
    doomed = {entry.folder: MANIFEST for entry in entries if entry.details["run"] in names}
    for path, marker in (doomed | {f"{folder}/{name}": NOTES for name in names}).items():
        storage.retire_folder(path, f"{folder}/{_PRUNED}{uuid.uuid4().hex[:12]}", marker)
    for name in storage.names_in(folder):
        if name.startswith(_PRUNED):
            storage.delete(f"{folder}/{name}")
    return names


def _is_active(run: Run) -> bool:
    note = run.note(ACTIVITY)
    return note is None or (note["active"] and datetime.now(UTC) - datetime.fromisoformat(note["at"]) < ABANDONED_AFTER)
