"""An export from start to end: check the run, read the records again, match them with it, and write the file."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from duckdb import DuckDBPyConnection

from groupcheck.config import Config, column_key, parse_config
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.outputs.export import scratch, writers
from groupcheck.outputs.export.choosing import Chooser, place_of
from groupcheck.outputs.export.destination import check_destination
from groupcheck.outputs.export.entity_rows import entity_rows
from groupcheck.outputs.export.matching import Matcher, rows_between
from groupcheck.outputs.export.reading import RecordReader
from groupcheck.outputs.export.record_table import RecordTable
from groupcheck.outputs.export.request import Request
from groupcheck.outputs.export.spool import Spool
from groupcheck.outputs.export.threads import read_ahead
from groupcheck.store import lineage, storage
from groupcheck.store.access import Access
from groupcheck.store.outputs import ENTITIES, INPUTS
from groupcheck.store.review_file import lasting_folder
from groupcheck.store.workdir import WorkDir


class Draft(NamedTuple):
    """A finished export that is still in a scratch file."""

    file: IO[bytes]
    access: Access
    rows: int
    request: Request

    def deliver(self) -> str:
        """Put it in place atomically, and say what it holds."""
        file = self.request.file
        try:
            scratch.deliver(self.file, os.path.realpath(file) if storage.is_local(file) else file, self.access)
        except OSError as error:
            if isinstance(error, PermissionError) or "ACCESS_DENIED" in str(error) or "NO_SUCH_BUCKET" in str(error):
                raise InputError(f"Cannot write {file}: {error}") from None
            raise
        return f"Exported {self.rows:,} {'entities' if self.request.rules else 'records'} to {file}"


def check_request(request: Request, config: Config, working_path: str) -> RecordReader:
    """Make the checks that need no finished run, and find the records."""
    check_destination(request.file, config, working_path, request.records)
    path = request.records or config.record_source.path
    if not storage.data_files(path):
        raise InputError(
            f"There are no records at {path}, and a run keeps only the columns that it compares. Restore them or, if "
            "they have moved, use groupcheck export --records PATH"
        )
    reader = RecordReader(config, request.records)
    named = request.rules.named_columns if request.rules else {}
    missing, seen = set(map(column_key, named)), dict[str, None]()
    names = reader.column_names()
    while missing and (name := next(names, None)) is not None:
        seen[name] = None
        missing.discard(column_key(name))
    for name, flag in named.items() if missing else ():
        place_of(name, flag, list(seen), path)
    return reader


@contextmanager
def drafted(work: WorkDir, request: Request) -> Iterator[Draft]:
    work.manifest(ENTITIES)  # so that a folder with no run is told so first
    work.check_same_build(INPUTS, ENTITIES)
    config = parse_config(work.manifest(INPUTS)["config"], work.path(INPUTS))
    made_from = _lineages(work)
    reader = check_request(request, config, lasting_folder(work.root))
    access = Access.of([reader.source.path])
    with scratch.draft_of(request.file) as draft:
        with scratch.database() as database, tempfile.TemporaryFile() as spooled:
            records = RecordTable(Spool(spooled))
            _read_and_match(reader, records, Matcher(database, work, config, reader.wanted), request.allow_changes)
            if _lineages(work) != made_from:
                raise InputError(
                    f"A run replaced the outputs in {work.root} meanwhile. Export again when it has ended."
                )
            if request.rules:
                chooser = Chooser(records, config, request.rules, reader.source.path)
                added, parts = ["entity_id", "record_count"], entity_rows(database, records, chooser)
            else:
                added, parts = ["entity_id"], _record_rows(database, records, request.is_csv)
            if request.is_csv:
                rows = writers.write_csv(draft, added, records.columns, parts, request.delimiter)
            else:
                rows = writers.write_parquet(draft, added, records.columns, parts)
        yield Draft(draft, access, rows, request)


def _lineages(work: WorkDir) -> list[lineage.Lineage]:
    return [lineage.of_output(work.root, output.name) for output in (INPUTS, ENTITIES)]


def _read_and_match(reader: RecordReader, records: RecordTable, matcher: Matcher, allow_changes: bool) -> None:
    path = reader.source.path
    log.info(f"reading the records in {path}")
    try:
        for rows in read_ahead(reader):
            records.add(rows)
            matcher.add(rows.raw)
    finally:
        reader.source.check_unchanged()
    if not (records.rows and matcher.place_rows()):
        raise InputError(f"{path} holds none of this run's records. Restore them, or run again on what it holds now.")
    if changes := "; ".join(matcher.changes()):
        if not allow_changes:
            raise InputError(
                f"{path} has changed since the run ({changes}). Run again, or restore it. To write it as it is now, "
                "with no entity_id for new records, use groupcheck export --allowChanges true"
            )
        log.warning(
            f"warning: {path} has changed since the run ({changes}). New records get no entity_id, and changed ones "
            "keep the one that the run gave them."
        )
    records.settle_types()


def _record_rows(database: DuckDBPyConnection, records: RecordTable, as_text: bool) -> writers.Parts:
    for start, chunk in records.chunks(json_as_text=as_text):
        yield rows_between(database, "placed", start, start + len(chunk), "entity_id"), chunk
