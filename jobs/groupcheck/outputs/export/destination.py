"""Where an export may be written: never over or among the user's input, or the outputs of any run."""

import codecs
import os
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase

import pyarrow as pa
import pyarrow.parquet as pq

from groupcheck.config import Config
from groupcheck.errors import InputError
from groupcheck.store import storage, uris
from groupcheck.store.outputs import FOLDERS, MANIFEST

_FOLDERS_OF_THE_DAGS = ("runs/train", "runs/audit", "models", "published", "latest")


def check_destination(file: str, config: Config, working_path: str, moved_records: str | None) -> None:
    """`working_path` is that of the DAGs, if the run is one of theirs."""
    if storage.exists(file) and not storage.is_file(file):
        raise InputError(f"{file} is a folder, and an export is one file. Choose another name.")
    inputs = {f"{key}.path": table.path for key, table in config.tables.items()}
    for key, path in (inputs | {"verdicts.path": _verdicts_path(config), "--records": moved_records or ""}).items():
        if path and _is_read_by(file, path):
            raise InputError(f"{file} would replace or become part of the input, {path} ({key}). Write it elsewhere.")
    namesakes = {os.path.basename(path) for path in (*inputs.values(), _verdicts_path(config))}
    if os.path.basename(file) in namesakes and storage.is_file(file) and not _is_an_export(file):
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
        return source.read(len(start)) == start or pq.read_schema(source).names[:1] == ["entity_id"]
    return False


def _verdicts_path(config: Config) -> str:
    return (config.verdicts and config.verdicts.path) or ""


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
