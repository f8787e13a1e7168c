"""An export from start to end: check the run, read the records again, match them with it, and write the file."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from groupcheck.config import Config, column_key, parse_config
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.outputs.export import scratch, workbook, writers
from groupcheck.outputs.export.choosing import Chooser, place_of
from groupcheck.outputs.export.database_table import replace_table
from groupcheck.outputs.export.destination import check_destination
from groupcheck.outputs.export.entity_rows import entity_rows
from groupcheck.outputs.export.matching import Matcher, rows_between
from groupcheck.outputs.export.reading import RecordReader
from groupcheck.outputs.export.record_places import SEVERAL, check_are_there, record_places
from groupcheck.outputs.export.record_table import RecordTable
from groupcheck.outputs.export.request import CSV, XLSX, Request
from groupcheck.outputs.export.spool import Spool
from groupcheck.outputs.export.threads import read_ahead
from groupcheck.store import lineage, storage, uris
from groupcheck.store.access import Access
from groupcheck.store.outputs import ENTITIES, INPUTS
from groupcheck.store.review_file import lasting_folder
from groupcheck.store.workdir import WorkDir
from groupcheck.tables.required_columns import wanted_columns


class Draft(NamedTuple):
    """A finished export that is still in a scratch file."""

    file: IO[bytes]
    access: Access
    rows: int
    request: Request

    def deliver(self) -> str:
        """Put it in place atomically, and say what it holds."""
        if self.request.target.table:
            replace_table(self.request, pq.ParquetFile(self.file), self.access)
        else:
            self._replace_file(self.request.target.path)
        return (
            f"Exported {self.rows:,} {'entities' if self.request.rules else 'records'} to {self.request.target.shown}"
        )

    def _replace_file(self, file: str) -> None:
        try:
            scratch.deliver(self.file, os.path.realpath(file) if storage.is_local(file) else file, self.access)
        except OSError as error:
            if isinstance(error, PermissionError) or "ACCESS_DENIED" in str(error) or "NO_SUCH_BUCKET" in str(error):
                raise InputError(f"Cannot write {file}: {error}") from None
            raise


def check_request(request: Request, config: Config, working_path: str) -> list[RecordReader]:
    """Make the checks that need no finished run, and find the records. The table of --dataset comes first."""
    known, tables = list(config.record_source.tables), record_places(config, request.records)
    if request.dataset and request.dataset not in known:
        hint = f"They are {', '.join(known)}." if known else "This run has only one table of records."
        raise InputError(f'--dataset takes a name in records.tables, not "{request.dataset}". {hint}')
    check_destination(request, config, working_path, tables.values())
    check_are_there(tables)
    keys = sorted(tables, key=lambda key: key != f"{SEVERAL}{request.dataset}")
    readers = [RecordReader(config, key, tables[key], is_stacked=not request.dataset) for key in keys]
    # The path of an Iceberg table need not show where its files lie.
    listed = (file for reader in readers if reader.source.is_snapshot for file in reader.source.files)
    if not request.target.table and any(uris.is_same(storage.absolute(file), request.target.path) for file in listed):
        raise InputError(f"{request.target.path} is part of the input, {_shown(readers)}. Write it elsewhere.")
    named = request.rules.named_columns if request.rules else {}
    missing, seen = set(map(column_key, named)), dict[str, None]()
    names = (name for reader in readers for name in reader.column_names())
    while missing and (name := next(names, None)) is not None:
        seen[name] = None
        missing.discard(column_key(name))
    for name, flag in named.items() if missing else ():
        place_of(name, flag, list(seen), _shown(readers))
    return readers


@contextmanager
def drafted(work: WorkDir, request: Request) -> Iterator[Draft]:
    work.manifest(ENTITIES)  # so that a folder with no run is told so first
    work.check_same_build(INPUTS, ENTITIES)
    config = parse_config(work.manifest(INPUTS)["config"], work.path(INPUTS))
    made_from = _lineages(work)
    readers = check_request(request, config, lasting_folder(work.root))
    # Who may read a database or a catalog cannot be told.
    are_files = all(reader.table.is_in_files for reader in readers)
    access = Access.of(reader.table.path for reader in readers) if are_files else Access.private()
    with scratch.draft_of(None if request.target.table else request.target.path) as draft:
        with scratch.database() as database, tempfile.TemporaryFile() as spooled:
            records = RecordTable(Spool(spooled))
            wanted = wanted_columns(config, labels_optional=True)[next(iter(config.tables))]
            _read_and_match(readers, records, Matcher(database, work, config, wanted), request)
            if _lineages(work) != made_from:
                raise InputError(
                    f"A run replaced the outputs in {work.root} meanwhile. Export again when it has ended."
                )
            if request.rules:
                chooser = Chooser(records, config, request.rules, _shown(readers))
                added, parts = ["entity_id", "record_count"], entity_rows(database, records, chooser)
            else:
                added, parts = ["entity_id"], _record_rows(database, records, request.format == CSV)
            if request.format == CSV:
                rows = writers.write_csv(draft, added, records.columns, parts, request.delimiter)
            elif request.format == XLSX:
                with tempfile.TemporaryFile() as typed:
                    rows = writers.write_parquet(typed, added, records.columns, parts)
                    id_column = readers[0].wanted[0].name if request.dataset else config.record_source.id
                    workbook.write_xlsx(draft, pq.ParquetFile(typed), id_column or "")
            else:
                rows = writers.write_parquet(draft, added, records.columns, parts)
        yield Draft(draft, access, rows, request)


def _lineages(work: WorkDir) -> list[lineage.Lineage]:
    return [lineage.of_output(work.root, output.name) for output in (INPUTS, ENTITIES)]


def _shown(readers: list[RecordReader]) -> str:
    return " with ".join(reader.table.shown for reader in readers)


def _read_and_match(readers: list[RecordReader], records: RecordTable, matcher: Matcher, request: Request) -> None:
    """With --dataset, the other tables are only matched. Their rows are numbered after those that are kept."""
    path = _shown(readers)
    log.info(f"reading the records in {path}")
    for reader in readers:
        try:
            for rows in read_ahead(reader):
                if request.dataset in (None, reader.name):
                    records.add(rows)
                if request.format == XLSX and not request.rules:
                    workbook.check_rows(records.rows)
                matcher.add(rows.raw)
        finally:
            reader.source.check_unchanged()
    if not (records.rows and matcher.place_rows()):
        raise InputError(f"{path} holds none of this run's records. Restore them, or run again on what it holds now.")
    if changes := "; ".join(matcher.changes()):
        if not request.allow_changes:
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
