"""Whether an audit's input has arrived: each table is complete, and was written since the last audit read it."""

import json
from datetime import UTC, datetime
from typing import NamedTuple

from groupcheck.config import Config
from groupcheck.config.tables import Table
from groupcheck.production.run import START, Note, Run
from groupcheck.store import storage
from groupcheck.tables import iceberg
from groupcheck.tables.commit_logs import STREAM_LOG
from groupcheck.tables.table_formats import DELTA, STREAM, tables_holding

SUCCESS_FLAG = "_SUCCESS"
_NEVER = datetime.fromtimestamp(0, UTC)


class Arrival(NamedTuple):
    written: datetime | None  # by the store's clock
    lacks: list[str]  # what must come before the table is complete


def awaited(config: Config, since: datetime | None) -> list[str]:
    """List what is still to come, before every table is complete and newer than `since`."""
    lacking = []
    for table in config.inputs.values():
        written, lacks = _arrival(table)
        if written and since and written <= since and not lacks:
            lacks = [
                f"{table.shown} to be written after {since:%Y-%m-%dT%H:%M:%SZ}. It is of {written:%Y-%m-%dT%H:%M:%SZ}."
            ]
        lacking += lacks
    return list(dict.fromkeys(lacking))


def last_written(config: Config) -> str | None:
    times = [written for table in config.inputs.values() if (written := _arrival(table).written)]
    return max(times).isoformat() if times else None


def read_by_latest(run: Run) -> datetime | None:
    """Return the time up to which the latest output has read the input."""
    if not (head := run.home.published.head()):
        return None
    return _read_until(Run(run.home, run.kind, head.details["run"]).note(START) or head.details)


def read_on_schedule(run: Run, last_due: datetime | None) -> datetime | None:
    """Return the time up to which the input belongs to earlier audits: scheduled ones, and those that were published.

    One that a promotion started does not count, or training just before the schedule would use up the day's input.
    """
    times = []
    for other in Run.all(run.home, run.kind):
        if other.name < run.name and (note := other.note(START)):
            trigger = note["runId"].partition("__")[0]
            if trigger == "scheduled" or (trigger != "asset_triggered" and other.entry()):
                times.append(_read_until(note))
    return max(filter(None, [*times, last_due]), default=None)


def _read_until(note: Note) -> datetime:
    # The store's clock may be ahead of the worker's.
    return max(datetime.fromisoformat(time) for time in (note["inputSeen"], note.get("inputWritten")) if time)


def _arrival(table: Table) -> Arrival:
    if iceberg.is_iceberg(table):
        return Arrival(iceberg.last_change(table), [])
    if not table.is_in_files:  # a database, like Spark's catalog, does not say when a table was written
        return Arrival(None, [])
    files = storage.data_files(path := table.path)
    if files and (tables := tables_holding(files, storage.fixed_part(path))):
        # The check refuses the other formats, so they are not waited for.
        readers = {DELTA: _last_change, STREAM: _last_batch}
        return Arrival(max((readers[kind](root) for root, kind in tables.items() if kind in readers), default=None), [])
    is_folder = storage.exists(path) and not storage.is_file(path)
    by_folder: dict[str, list[str]] = {} if files else {path: []}
    for file in files:
        by_folder.setdefault(path if is_folder else storage.parent(file), []).append(file)
    arrivals = [_flagged(folder, inside) for folder, inside in by_folder.items()]
    newest = max((arrival.written for arrival in arrivals if arrival.written), default=None)
    return Arrival(newest, [lack for arrival in arrivals for lack in arrival.lacks])


def _flagged(folder: str, files: list[str]) -> Arrival:
    if not storage.is_file(flag := f"{folder}/{SUCCESS_FLAG}"):
        return Arrival(None, [flag])
    written, *times = _times([flag, *files])
    later = [file for file, time in zip(files, times, strict=True) if time > written]
    return Arrival(written, [f"{flag} to be written again, as {file} is newer." for file in later[:1]])


def _last_change(root: str) -> datetime:
    """Return the time of a Delta table's last commit that changed rows, which compacting and vacuuming do not."""
    log = f"{root}/_delta_log"
    commits = [f"{log}/{name}" for name in storage.names_in(log) if name.removesuffix(".json").isdecimal()]
    for commit in reversed(commits):
        actions = (json.loads(line) for line in storage.read(commit).splitlines() if line.strip())
        if any((action.get("add") or action.get("remove") or {}).get("dataChange") for action in actions):
            return _times([commit])[0]
    return _NEVER


def _last_batch(root: str) -> datetime:
    log = f"{root}/{STREAM_LOG}"
    batches = [f"{log}/{name}" for name in storage.names_in(log) if not name.startswith(".")]
    return max(_times(batches)) if batches else _NEVER


def _times(files: list[str]) -> list[datetime]:
    # A file that is deleted just now has no time.
    return [datetime.fromtimestamp((nanoseconds or 0) / 1e9, UTC) for _, nanoseconds in storage.sizes_and_times(files)]
