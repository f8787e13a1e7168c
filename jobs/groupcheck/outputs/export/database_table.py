"""Replacing a database's table with the export, in one transaction. Only a table that an export made is replaced."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import sqlalchemy as sql
from duckdb import DuckDBPyConnection

from groupcheck.config.tables import Table
from groupcheck.errors import InputError
from groupcheck.outputs.export import scratch, writers
from groupcheck.outputs.export.request import DUCKDB, Request
from groupcheck.outputs.export.sql_columns import column_names, sql_columns
from groupcheck.store import storage
from groupcheck.store.access import Access
from groupcheck.store.formats import digest
from groupcheck.tables.databases import WAIT_SECONDS, engine_of, errors_as_messages, in_quotes, schema_and_name

_MARK = "groupcheck_export"  # starts the table's comment. Where tables have none, it names a constraint.


def earlier_export(request: Request) -> str | None:
    """The mark of the export that the table holds, or None if there is no such table. Any other table is refused."""
    target = request.target
    if target.is_in_files and not storage.is_file(target.path):
        return None
    with errors_as_messages(target, "write"):
        if request.format == DUCKDB:
            with _attached(target, read_only=True) as database:
                return _mark_in_duckdb(database, target)
        with engine_of(target).connect() as connection:
            return _mark_in(connection, target)


def replace_table(request: Request, rows: pq.ParquetFile, access: Access) -> None:
    target = request.target
    with errors_as_messages(target, "write"):
        if target.is_in_files:
            storage.make_folder(storage.parent(target.path))
        (_replace_in_duckdb if request.format == DUCKDB else _replace_by_sqlalchemy)(target, rows, access)


def _checked(mark: str | None, target: Table) -> str:
    if not (mark and mark.startswith(_MARK)):
        raise InputError(f"{target.shown} exists, and no export made it. Drop it, or choose another name.")
    return mark


def _replace_by_sqlalchemy(target: Table, rows: pq.ParquetFile, access: Access) -> None:
    if target.is_in_files:
        access.create(os.path.realpath(target.path))  # SQLite gives its journal the same permissions
    schema, name = schema_and_name(target.table or "")
    with engine_of(target, writes=True).begin() as connection:
        dialect = connection.dialect
        if dialect.name == "sqlite":  # its driver would begin only at the first change of a row
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        if dialect.name == "postgresql":  # while this waits for the table, so does every later reader
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'")
        columns, batches = sql_columns(rows, dialect)
        mark = f"{_MARK} {digest([[column.name, repr(column.type)] for column in columns])}"
        constraints = [] if dialect.supports_comments else [sql.CheckConstraint("1 = 1", name=_MARK)]
        table = sql.Table(
            name, sql.MetaData(), *columns, *constraints, schema=schema, comment=mark, quote=True, quote_schema=True
        )
        if (earlier := _mark_in(connection, target)) is None:
            table.create(connection)
        elif dialect.name in ("postgresql", "sqlite"):
            _empty_and_alter(connection, table)
        elif earlier == mark:
            connection.execute(table.delete())
        else:
            raise InputError(
                f"{target.shown} has other columns, which {dialect.name} may not change within a transaction. "
                "Drop it, or choose another name."
            )
        if dialect.driver in ("psycopg", "psycopg2"):
            _copy(connection, table, batches)
        else:
            _insert(connection, table, batches)


def _mark_in(connection: sql.Connection, target: Table) -> str | None:
    schema, name = schema_and_name(target.table or "")
    if not (inspector := sql.inspect(connection)).has_table(name, schema):
        return None
    if connection.dialect.supports_comments:
        return _checked(inspector.get_table_comment(name, schema)["text"], target)
    names = [constraint["name"] for constraint in inspector.get_check_constraints(name, schema)]
    return _checked(_MARK if _MARK in names else None, target)


def _empty_and_alter(connection: sql.Connection, table: sql.Table) -> None:
    """The table itself stays, and with it its owner, grants, indexes and views."""
    dialect = connection.dialect
    name, quoted = dialect.identifier_preparer.format_table(table), dialect.identifier_preparer.quote_identifier
    # Unlike DELETE, TRUNCATE makes another export wait, and follows no foreign key into the user's own tables.
    connection.exec_driver_sql(f"{'TRUNCATE' if dialect.name == 'postgresql' else 'DELETE FROM'} {name}")
    held = sql.inspect(connection).get_columns(table.name, table.schema)
    old = [(column["name"], column["type"].compile(dialect)) for column in held]
    new = [(column.name, column.type.compile(dialect)) for column in table.columns]
    changes = [f"DROP COLUMN {quoted(column)}" for column, kind in old if (column, kind) not in new]
    changes += [f"ADD COLUMN {quoted(column)} {kind}" for column, kind in new if (column, kind) not in old]
    for change in changes:
        connection.exec_driver_sql(f"ALTER TABLE {name} {change}")


def _insert(connection: sql.Connection, table: sql.Table, batches: Iterable[pa.RecordBatch]) -> None:
    try:
        for batch in batches:
            connection.execute(table.insert(), batch.to_pylist())
    except OverflowError:
        raise ValueError("a date lies outside the years 1 to 9999. Export to .parquet or .csv.") from None


def _copy(connection: sql.Connection, table: sql.Table, batches: Iterable[pa.RecordBatch]) -> None:
    schema = f"{in_quotes(table.schema)}." if table.schema else ""
    names = ", ".join(in_quotes(column.name) for column in table.columns)
    statement = f"COPY {schema}{in_quotes(table.name)} ({names}) FROM STDIN (FORMAT csv, ENCODING 'UTF8')"
    try:
        with closing(connection.connection.cursor()) as cursor:
            for lines in map(_as_csv, batches):
                if connection.dialect.driver == "psycopg2":
                    cursor.copy_expert(statement, io.BytesIO(lines))
                else:
                    with cursor.copy(statement) as copy:
                        copy.write(lines)
    except connection.dialect.loaded_dbapi.Error as error:
        raise sql.exc.DBAPIError(None, None, error) from None


def _as_csv(batch: pa.RecordBatch) -> bytes:
    """Arrow quotes every text, so that PostgreSQL tells an empty one from null."""
    columns = [
        pa.array([None if cell is None else f"\\x{cell.hex()}" for cell in column.to_pylist()], pa.string())
        if column.type == pa.binary()
        else column
        for column in batch.columns
    ]
    options = pyarrow.csv.WriteOptions(include_header=False)
    pyarrow.csv.write_csv(pa.record_batch(columns, names=batch.schema.names), lines := io.BytesIO(), options)
    return lines.getvalue()


def _replace_in_duckdb(target: Table, rows: pq.ParquetFile, access: Access) -> None:
    """DuckDB has no grants, and a view finds its table by name."""
    schema, name = schema_and_name(target.table or "")
    table = f"target.{in_quotes(schema or 'main')}.{in_quotes(name)}"
    names = column_names(rows.schema_arrow.names, most_bytes=2**16)
    renamed = pa.schema(field.with_name(new) for field, new in zip(rows.schema_arrow, names, strict=True))
    batches = (batch.rename_columns(names) for batch in writers.read_back(rows))
    with _attached(target, read_only=False) as database:
        for ending in ("", ".wal"):
            access.create(os.path.realpath(target.path) + ending)
        database.register("exported", pa.RecordBatchReader.from_batches(renamed, batches)).begin()
        _mark_in_duckdb(database, target)
        database.execute(f"CREATE OR REPLACE TABLE {table} AS FROM exported")
        database.execute(f"COMMENT ON TABLE {table} IS '{_MARK}'").commit()


@contextmanager
def _attached(target: Table, read_only: bool) -> Iterator[DuckDBPyConnection]:
    path = os.path.realpath(target.path).replace("'", "''")
    with scratch.database() as database:
        yield database.execute(f"ATTACH '{path}' AS target (READ_ONLY {read_only})")


def _mark_in_duckdb(database: DuckDBPyConnection, target: Table) -> str | None:
    schema, name = schema_and_name(target.table or "")
    found = database.execute(
        "SELECT table_comment FROM information_schema.tables "
        "WHERE table_catalog = 'target' AND lower(table_schema) = lower(?) AND lower(table_name) = lower(?)",
        [schema or "main", name],
    ).fetchall()
    return _checked(found[0][0], target) if found else None
