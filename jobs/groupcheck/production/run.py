"""One run's folder, and its notes on what is done, so that a task can be run again at any time.

A step's note holds a digest of what the step was given, and a fresh token that the next step's digest includes. So
a step that is redone makes all later ones due, and nothing else does.
"""

import hashlib
import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from groupcheck.config.flags import Arguments
from groupcheck.errors import InputError
from groupcheck.pipeline import CANDIDATE_STEPS, SCORING_STEPS
from groupcheck.production.home import Home, Kind
from groupcheck.production.ledger import Entry, now, read_json_if_there
from groupcheck.store import storage
from groupcheck.store.formats import to_json
from groupcheck.store.outputs import OUTPUTS, outputs_of
from groupcheck.store.workdir import WorkDir

FORMAT_VERSION = 1
STEPS: dict[Kind, tuple[str, ...]] = {"train": CANDIDATE_STEPS, "audit": SCORING_STEPS}
LAST_TASK: dict[Kind, str] = {"train": "promote", "audit": "publish"}
# Two notes besides the steps': what the run was started on, and whether it is still at work.
START, ACTIVITY = "start", "activity"
NOTES = "_run"
_NO_BEARING = ("workingPath", "numPartitions", "sparkLogLevel")
_FILES = ("config", "model")
# What a step is compared with. Other runs change these.
_BASELINES = ("against", "previous")

Note = dict[str, Any]


class Run:
    def __init__(self, home: Home, kind: Kind, name: str) -> None:
        self.home, self.kind, self.name = home, kind, name
        self.steps = STEPS[kind]
        self.work = WorkDir(f"{home.runs(kind)}/{name}")

    @classmethod
    def named(cls, home: Home, kind: Kind, run_id: str, due: datetime) -> "Run":
        """A run id is the user's text, so only its digest goes into the path."""
        return cls(home, kind, f"{due.astimezone(UTC):%Y%m%dT%H%M%SZ}-{digest(run_id)[:8]}")

    @classmethod
    def all(cls, home: Home, kind: Kind) -> list["Run"]:
        """Newest first. Folders that no run made are left out."""
        runs = (cls(home, kind, name) for name in storage.names_in(home.runs(kind)) if not name.startswith("_"))
        created = {run: note["created"] for run in runs if (note := run.note(ACTIVITY))}
        return sorted(created, key=created.__getitem__, reverse=True)

    def note(self, name: str) -> Note | None:
        return read_json_if_there(self._note_path(name), FORMAT_VERSION)

    def write_note(self, name: str, note: Note) -> None:
        storage.make_folder(self.work.path(NOTES))
        storage.replace(self._note_path(name), to_json(note | {"formatVersion": FORMAT_VERSION}))

    def forget(self, name: str) -> None:
        storage.delete(self._note_path(name))

    def mark_active(self, active: bool = True) -> None:
        self.write_note(ACTIVITY, (self.note(ACTIVITY) or {"created": now()}) | {"active": active, "at": now()})

    def start(self) -> Note:
        note = self.note(START)
        if note is None:
            raise InputError(
                f"{self.work.root} has not passed its check, or has been pruned. "
                "Clear the whole run, or trigger a new one."
            )
        return note

    def entry(self) -> Entry | None:
        """Where this run was promoted or published. From then on, others read its folder and nothing changes it."""
        return next(
            (entry for entry in self.home.ledger(self.kind).entries() if entry.details["run"] == self.name), None
        )

    def flags(self, step: str, values: Arguments) -> Arguments:
        """What the step is given: the run's own folder, config and model, and the rest of the user's values."""
        start = self.start()
        values = values | start.get("inherited", {})
        own = {"workingPath": self.work.root, "config": start["config"], "model": start["model"]}
        if step == "evaluate":
            own["against"] = self.home.current_model()
        if step == "repair":
            own["previous"] = values.get("previous") or self.home.latest_output()
        return values | own

    def is_done(self, step: str, flags: Arguments) -> bool:
        is_copied, note = step in self.start()["resumed"], self.note(step)
        if note is None:
            return False
        if is_copied:  # its digest is of another run's config and model, which this run may replace for later steps
            given = note.get("choices", {}) | {name: note[name] for name in _BASELINES if name in note}
            is_same = all(flags.get(name) == value for name, value in given.items())
        else:
            is_same = note["given"] == self._given(flags)
        return is_same and self._is_whole(step) and self._damage(step) is None

    @contextmanager
    def doing(self, step: str, flags: Arguments) -> Iterator[None]:
        self.check_finished(self.steps[: self.steps.index(step)])
        note = {"given": self._given(flags), "after": self._token_before(step), "token": uuid.uuid4().hex}
        note |= {name: flags[name] for name in _BASELINES if name in flags}
        with self.home.locked(self.kind):  # an ended run that is cleared may be pruned up to this moment
            self.start()
            self.mark_active()
        self.forget(step)
        yield
        self.write_note(step, note | {"choices": choices_among(flags)})

    def has_finished(self, steps: tuple[str, ...]) -> bool:
        return self.note(START) is not None and all(map(self._is_whole, steps))

    def check_finished(self, steps: tuple[str, ...]) -> None:
        self.start()
        for step in steps:
            if not self._is_whole(step):
                raise InputError(
                    f"{step} has not finished in {self.work.root}, or an earlier step has been redone since. "
                    f"Clear {step} and the tasks after it."
                )
            if damage := self._damage(step):
                raise InputError(f"{damage} Clear {step} and the tasks after it.")

    def _damage(self, step: str) -> str | None:
        """How a table of the step differs from its manifest, if one does."""
        try:
            for output in OUTPUTS:
                if output.name in outputs_of(step):
                    self.work.verify(output)
        except InputError as error:
            return str(error)
        return None

    def _is_whole(self, step: str) -> bool:
        note = self.note(step)
        outputs = map(self.work.path, outputs_of(step))
        return note is not None and note["after"] == self._token_before(step) and all(map(storage.exists, outputs))

    def _token_before(self, step: str) -> str | None:
        note = self.note((START, *self.steps)[self.steps.index(step)])
        return note["token"] if note else None

    def _given(self, flags: Arguments) -> str:
        files = [file_digest(flags[name]) for name in _FILES if flags.get(name)]
        return digest([{name: value for name, value in flags.items() if name not in _NO_BEARING}, files])

    def _note_path(self, name: str) -> str:
        return self.work.path(f"{NOTES}/{name}.json")


def choices_among(flags: Arguments) -> Arguments:
    """The flags that bear on one step's result, as opposed to the whole run's."""
    return {name: value for name, value in flags.items() if name not in (*_NO_BEARING, *_FILES)}


def file_digest(path: str) -> str:
    return hashlib.sha256(storage.read(path)).hexdigest()


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
