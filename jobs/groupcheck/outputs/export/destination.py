"""Where an export may be written: never over or among the user's input, or the outputs of any run."""

import codecs
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase

import pyarrow as pa
import pyarrow.parquet as pq

from groupcheck.config import Config
from groupcheck.config.database_urls import is_database_url, parsed
from groupcheck.config.tables import Table
from groupcheck.errors import InputError
from groupcheck.outputs.export import workbook
from groupcheck.outputs.export.database_table import earlier_export
from groupcheck.outputs.export.request import Request
from groupcheck.store import storage, uris
from groupcheck.store.outputs import FOLDERS, MANIFEST
from groupcheck.tables.databases import schema_and_name

_FOLDERS_OF_THE_DAGS = ("runs/train", "runs/audit", "models", "published", "latest")


def check_destination(request: Request, config: Config, working_path: str, records: Iterable[Table]) -> None:
    """`working_path` is that of the DAGs, if the run is one of theirs. `records` are where those are now."""
    target = request.target
    inputs = [(f"{key}.path", table) for key, table in config.inputs.items()] + _verdicts(config)
    inputs += [("--records", table) for table in records]
    if target.table:
        _check_table(target, inputs)
    if target.is_in_files:
        paths = [(key, table.path) for key, table in inputs if table.is_in_files]
        # A database may hold both the input and the export.
        others = [(key, path) for key, path in paths if not (target.table and uris.is_same(path, target.path))]
        _check_file(target, others, working_path)
    if target.table:
        earlier_export(request)


def _check_table(target: Table, inputs: list[tuple[str, Table]]) -> None:
    schema, name = schema_and_name((target.table or "").lower())
    if not name or name.startswith("groupcheck_"):
        raise InputError(f"Give {target.shown} another name. Those that start with groupcheck_ are for its decisions.")
    for key, table in inputs:
        if _database_of(table) != _database_of(target):
            continue
        if not (table.table or table.query):
            raise InputError(
                f"{table.path} is read as its only table, so a second would stop the next run. Export to another "
                f'file, or set "table" beside {key} and run again.'
            )
        its_schema, its_name = schema_and_name((table.table or "").lower())
        is_named = its_name == name and (schema == its_schema or None in (schema, its_schema))
        is_queried = re.search(rf"(?<!\w){re.escape(name)}(?!\w)", (table.query or "").lower())
        if is_named or is_queried:
            raise InputError(f"{target.shown} would replace the input, {table.shown} ({key}). Choose another name.")


def _database_of(table: Table) -> str | None:
    """A server has many names, so only the database's own counts."""
    if is_database_url(table.path):
        return (url := parsed(table.path)).database or url.username
    return uris.place(table.path)


def _check_file(target: Table, inputs: list[tuple[str, str]], working_path: str) -> None:
    file = target.path
    if storage.exists(file) and not storage.is_file(file):
        raise InputError(f"{file} is a folder, and an export is one file. Choose another name.")
    for key, path in inputs:
        if _is_read_by(file, path):
            raise InputError(f"{file} would replace or become part of the input, {path} ({key}). Write it elsewhere.")
    is_namesake = not target.table and os.path.basename(file) in {os.path.basename(path) for _, path in inputs}
    if is_namesake and storage.is_file(file) and not _is_an_export(file):
        raise InputError(
            f"{file} has the name of an input, and may be a copy of it. Delete it, or choose another name."
        )
    names = (*FOLDERS, *_FOLDERS_OF_THE_DAGS)
    if folder := _output_holding(file, {uris.place(f"{working_path}/{name}") for name in names}):
        raise InputError(f"{file} lies in {folder}, which holds only what groupcheck's runs write. Write it elsewhere.")
    if storage.is_local(file):
        folder = next(filter(os.path.exists, uris.folders_above(file)), "/")
        if not (os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)):
            raise InputError(f"Cannot write {file}, as {folder} is not a folder that you may write to.")


def _is_an_export(file: str) -> bool:
    start = codecs.BOM_UTF8 + b"entity_id"
    with storage.open_file(file) as source, suppress(pa.ArrowInvalid):
        return (
            source.read(len(start)) == start
            or workbook.is_an_export(source)
            or pq.read_schema(source).names[:1] == ["entity_id"]
        )
    return False


def _verdicts(config: Config) -> list[tuple[str, Table]]:
    if not (verdicts := config.verdicts) or not verdicts.names_a_table:
        return []
    if verdicts.path:
        return [("verdicts.path", Table(path=verdicts.path))]
    return [("verdicts.database", Table(path=verdicts.shown, table=verdicts.table))]


def _is_read_by(file: str, path: str) -> bool:
    """Whether the next run would read the file, given an input's `path`: a file, a folder or a glob."""
    start = storage.fixed_part(path)
    pattern = path.removeprefix(start).split("/")[1:]
    if uris.is_same(file, path):
        return True
    for spelling in (uris.place(file), f"{uris.place(storage.parent(file))}/{os.path.basename(file)}"):
        if spelling.startswith(inside := f"{uris.place(start)}/") and _matches(spelling.removeprefix(inside), pattern):
            return True
    # The input's folder may hold a symbolic link to the file.
    return os.path.exists(file) and storage.is_local(path) and any(uris.is_same(file, other) for other in _files(path))


def _matches(relative: str, pattern: list[str]) -> bool:
    names = relative.split("/")
    if "**" in pattern:
        return any(fnmatchcase(relative, "/".join(pattern).replace("**/", "*") + below) for below in ("", "/*"))
    return len(names) >= len(pattern) and all(map(fnmatchcase, names, pattern))


def _files(path: str) -> Iterable[str]:
    with suppress(OSError):
        return storage.data_files(path)
    return ()


def _output_holding(file: str, known: set[str]) -> str | None:
    """The folder above the file that is one of `known`, or is an output of some other run."""
    for folder in uris.folders_above(uris.place(file)):
        with suppress(InputError):  # the user may have no permission to look into a folder further up
            if folder in known or storage.is_file(f"{folder}/{MANIFEST}"):
                return folder
    return None
