"""Where each table of records is now: where the run read it, or where --records says."""

import os
import re

from groupcheck.config import Config
from groupcheck.config.database_urls import is_database_url
from groupcheck.config.sections import parse_section
from groupcheck.config.tables import SPARK_CATALOG, Table
from groupcheck.errors import InputError
from groupcheck.store import storage

SEVERAL = "records.tables."  # starts the key of each of several tables


def record_places(config: Config, moved: str | None) -> dict[str, Table]:
    """The tables of records, by their keys in `Config.inputs`."""
    tables = {key: table for key, table in config.inputs.items() if key not in ("links", "groups")}
    for key, argument in _arguments(config, moved).items() if moved else ():
        tables[key] = _moved(tables[key], argument)
    return tables


def check_are_there(tables: dict[str, Table]) -> None:
    for key, table in tables.items():
        flag = f"--records {key.removeprefix(SEVERAL)}=PATH" if key.startswith(SEVERAL) else "--records PATH"
        if table.path == SPARK_CATALOG:
            raise InputError(
                f"An export runs without Spark, so it cannot read {table.shown}. Name the folder that holds the "
                f"table's files, or a copy of it, with groupcheck export {flag}"
            )
        if table.is_in_files and not storage.data_files(table.path):
            raise InputError(
                f"There are no records at {table.path}, and a run keeps only the columns that it compares. Restore "
                f"them or, if they have moved, use groupcheck export {flag}"
            )


def _arguments(config: Config, moved: str) -> dict[str, str]:
    if not (names := list(config.record_source.tables)):
        return {next(iter(config.tables)): moved}
    before, *parts = re.split(f"(?:^|,) *({'|'.join(map(re.escape, names))})=", moved)  # a path may hold a comma
    if before:
        example = ",".join(f"{name}=PATH" for name in names)
        raise InputError(f"The records are several tables. Name those that have moved, as in --records {example}")
    return {SEVERAL + name: argument for name, argument in zip(parts[::2], parts[1::2], strict=True)}


def _moved(table: Table, argument: str) -> Table:
    """It is read as before. In a place of the same kind, it also has its old sheet, table or query."""
    inner = {"table": table.table, "query": table.query}
    names_a_table = "#" in argument.rpartition("@")[2]  # one in a password does not
    if is_database_url(argument) and is_database_url(table.path) and not names_a_table:
        return parse_section(Table, {"path": argument} | inner, "--records").located(".")
    given = Table.named(argument)
    is_alike = table.is_in_files and os.path.splitext(table.path)[1].lower() == os.path.splitext(given.path)[1].lower()
    kept = {"escape": table.escape, "encoding": table.encoding} | (inner if is_alike and not given.table else {})
    return given.model_copy(update=kept)
