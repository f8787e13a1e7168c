"""Deleting the folders of old runs. Models are never deleted."""

import uuid
from datetime import UTC, datetime, timedelta

from groupcheck import storage
from groupcheck.production.run import ACTIVITY, NOTES, Run
from groupcheck.workdir import MANIFEST

# A run that was killed never says that it has ended.
ABANDONED_AFTER = timedelta(days=7)
_PRUNED = "_pruned-"


def prune(run: Run, keep: int) -> list[str]:
    """End `run`, and delete all but the newest `keep` of its kind. Returns their names."""
    run.mark_active(False)
    home, folder = run.home, run.home.runs(run.kind)
    old = [other for other in Run.all(home, run.kind)[keep:] if other.name != run.name and not _is_active(other)]
    head = home.ledger(run.kind).head()  # read last: a run that had ended by then cannot become it
    names = [other.name for other in old if not head or other.name != head.details["run"]]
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
