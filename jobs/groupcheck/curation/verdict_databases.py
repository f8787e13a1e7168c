"""Reading verdicts from a table of the user's own in a database."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import sqlalchemy as sql

from groupcheck.config.verdicts import DEFAULT_TABLE, VerdictSource
from groupcheck.curation.databases import connected
from groupcheck.curation.matcher_labels import GivenTable, Row
from groupcheck.errors import InputError
from groupcheck.tables.databases import schema_and_name
from groupcheck.tables.wanted_columns import WantedColumn


def own_tables(source: VerdictSource, most_rows: int) -> Iterator[GivenTable]:
    """The user's table, earliest row first. A database that only the review app writes to has no such table."""
    with connected(source) as connection:
        if source.table == DEFAULT_TABLE and _has_no_table_of_verdicts(connection):
            return
        schema, name = schema_and_name(source.table)
        table = sql.Table(name, sql.MetaData(), schema=schema, autoload_with=connection)
    yield GivenTable(source.shown, table.columns.keys(), partial(_rows, source, table, most_rows))


def _rows(source: VerdictSource, table: sql.Table, most_rows: int, wanted: Sequence[WantedColumn]) -> list[Row]:
    columns: dict[str, Any] = {column.name: column for column in table.columns}
    # As they are stored. By its declared type, SQLite's "false" in a BOOLEAN column would be read as true.
    names = (want.among(list(columns), source.shown) for want in wanted)
    chosen = [sql.type_coerce(columns[name], sql.types.NullType()) if name else sql.null() for name in names]
    order = WantedColumn("order", source.order_by, "verdicts.orderBy").among(list(columns), source.shown)
    keys: list[Any] = [key for key in table.primary_key if isinstance(key.type, sql.Integer)]
    with connected(source) as connection:
        if len(table.primary_key) != 1 or not keys:
            keys = [sql.literal_column("rowid")] if connection.dialect.name == "sqlite" and not order else []
        if order is None and not keys:
            raise InputError(
                f"Nothing in {source.shown} says which verdict is the later one. "
                "Name a column of times or numbers in verdicts.orderBy."
            )
        by = keys if order is None else [columns[order].is_not(None), columns[order], *keys]
        return list(map(tuple, connection.execute(sql.select(*chosen).order_by(*by).limit(most_rows))))


def _has_no_table_of_verdicts(connection: sql.Connection) -> bool:
    """Any other table with a column of verdicts may be one that the user forgot to name."""
    inspector = sql.inspect(connection)
    if inspector.has_table(DEFAULT_TABLE):
        return False
    tables = inspector.get_multi_columns(kind=sql.engine.ObjectKind.ANY).items()
    others = (columns for (_, name), columns in tables if not name.startswith("groupcheck_"))
    return not any(column["name"].casefold() == "verdict" for columns in others for column in columns)
