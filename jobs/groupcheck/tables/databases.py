"""Reading a table or a query: of a DuckDB file by DuckDB, and of any other database by SQLAlchemy."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

import pyarrow as pa

from groupcheck.config.database_urls import without_masks
from groupcheck.config.masking import MASK
from groupcheck.config.tables import Table
from groupcheck.errors import InputError
from groupcheck.store import storage
from groupcheck.tables.input_files import naming, one_of
from groupcheck.tables.python_columns import arrow_column

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation
    from sqlalchemy import Connection, CursorResult, Engine, TableClause

WAIT_SECONDS = 15  # for another writer, or for a server that does not answer
_BATCH_ROWS, _SAMPLED_ROWS = 20_000, 200
# DuckDB's types that Arrow would garble or Parquet cannot hold, also in a list or a struct. Group 1 is a name.
_DUCKDB_ONLY = re.compile(
    r"""('[^']*'|"[^"]*")|^UNION\(.*|\b(?:INTERVAL|TIME WITH TIME ZONE|BIT|BIGNUM|UHUGEINT)(?=[\[,)]|$)"""
)
_BY_PSYCOPG = ("postgres:", "postgresql:", "postgresql+psycopg:")


def kind_of_file(file: str) -> str | None:
    with naming(file), storage.open_file(file) as source:
        start = source.read(16)
    return "SQLite" if start == b"SQLite format 3\0" else "DuckDB" if start[8:12] == b"DUCK" else None


@contextmanager
def errors_as_messages(table: Table, action: str = "read") -> Iterator[None]:
    import duckdb
    from sqlalchemy.exc import NoSuchModuleError, SQLAlchemyError

    try:
        yield
    except (ImportError, NoSuchModuleError) as error:
        advice = "Run: pip install 'groupcheck[postgres]'" if table.path.startswith(_BY_PSYCOPG) else "Install it."
        raise InputError(f"{table.path} needs a driver for SQLAlchemy: {error}. {advice}") from None
    except (SQLAlchemyError, duckdb.Error, pa.ArrowException, OSError, ValueError) as error:
        reason = " ".join(str(getattr(error, "orig", error)).split())
        hint = ". Its password is not kept in the working path, so give it in the environment, such as in PGPASSWORD."
        is_masked = MASK in unquote(table.url) and "password" in reason.lower()
        raise InputError(f"Cannot {action} {table.shown}: {reason:.400}{hint * is_masked}") from None


def engine_of(table: Table, writes: bool = False) -> "Engine":
    """For a database on a server, or an SQLite file."""
    import sqlalchemy as sql

    if table.is_in_files:
        options = {"uri": "true", "mode": "rwc" if writes else "ro", "timeout": str(WAIT_SECONDS)}
        url = sql.URL.create("sqlite", database=f"file:{quote(table.path)}", query=options)
    else:
        url = without_masks(table.url)
    if table.path.startswith(_BY_PSYCOPG):  # whichever driver this SQLAlchemy prefers
        url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": str(WAIT_SECONDS), **url.query})
    return sql.create_engine(url, poolclass=sql.NullPool)


@dataclass(frozen=True)
class DatabaseScan:
    """One task reads all the rows, with one statement, and so sees one state of the database."""

    table: Table
    is_duckdb: bool
    columns: pa.Schema
    size: int  # roughly, in bytes

    @classmethod
    def of(cls, table: Table, kind: str | None) -> "DatabaseScan":
        if table.is_in_files and not storage.is_local(table.path):
            raise InputError(f"{kind} reads only local files. Copy {table.path} to a disk that all tasks can read.")
        with errors_as_messages(table):
            names, sample, count = (_duckdb_sample if kind == "DuckDB" else _sql_sample)(table)
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f'{table.shown} has several columns "{repeated[0]}". Give each its own name, with AS.')
        return cls(table, kind == "DuckDB", sample.schema, count * sample.nbytes // max(len(sample), 1))

    def schema(self) -> pa.Schema:
        return self.columns

    def batches(self, names: Sequence[str] | None, part: int, parts: int) -> Iterator[pa.RecordBatch]:
        with errors_as_messages(self.table):
            if self.is_duckdb:
                with _relation(self.table) as rows:
                    yield from _for_arrow(rows, names).to_arrow_reader(_BATCH_ROWS)
                return
            with _connection(self.table) as connection, _selected(connection, self.table, names) as result:
                yield from (_batch(list(result.keys()), rows) for rows in result.partitions(_BATCH_ROWS))


def _sql_sample(table: Table) -> tuple[list[str], pa.RecordBatch, int]:
    """The columns' names, the first rows, and the number of all."""
    import sqlalchemy as sql

    with _connection(table) as connection:
        if table.query:  # first, since as a subquery a statement that would change something is refused
            counted = _as_written(connection, f"SELECT count(*) FROM ({table.query.strip().rstrip(';')}\n) given")
        else:
            counted = connection.execute(sql.select(sql.func.count()).select_from(_table_in(connection, table)))
        count = counted.scalar_one()
        with _selected(connection, table, None) as result:
            return (names := list(result.keys())), _batch(names, result.fetchmany(_SAMPLED_ROWS)), count


@contextmanager
def _connection(table: Table) -> Iterator["Connection"]:
    """Nothing is committed."""
    with engine_of(table).connect() as connection:
        if connection.dialect.name == "postgresql":
            connection.execution_options(postgresql_readonly=True)
        if connection.dialect.driver == "psycopg":
            _load_as_parquet_would(connection.connection.adapters)
        yield connection


def _load_as_parquet_would(adapters: Any) -> None:
    """JSON stays text, and so does what Python or Arrow cannot hold: 'infinity', months, a time of day's zone."""
    from psycopg import DataError
    from psycopg.adapt import Loader
    from psycopg.pq import Format

    def or_text(usual: Any) -> type[Loader]:
        class OrText(Loader):
            def __init__(self, *arguments: Any) -> None:
                self._load = usual(*arguments).load

            def load(self, data: Any) -> Any:
                try:
                    return self._load(data)
                except DataError:
                    return str(data, "ascii")

        return OrText

    def loader_of(name: str) -> Any:
        return adapters.get_loader(adapters.types[name].oid, Format.TEXT)

    for name in ("json", "jsonb", "interval", "timetz"):
        adapters.register_loader(name, loader_of("text"))
    for name in ("date", "time", "timestamp", "timestamptz"):
        adapters.register_loader(name, or_text(loader_of(name)))


def _selected(connection: "Connection", table: Table, names: Sequence[str] | None) -> "CursorResult":
    import sqlalchemy as sql

    if table.query:
        return _as_written(connection, table.query)
    columns: list[Any] = [sql.column(sql.quoted_name(name, True)) for name in names or ()]
    select = sql.select(*columns or ["*"]).select_from(_table_in(connection, table))
    return connection.execute(select, execution_options={"stream_results": True})


def _as_written(connection: "Connection", query: str) -> "CursorResult":
    """Neither % nor : marks a parameter."""
    return connection.exec_driver_sql(query, execution_options={"stream_results": True, "no_parameters": True})


def _table_in(connection: "Connection", table: Table) -> "TableClause":
    import sqlalchemy as sql

    (schema, name), inspector = schema_and_name(table.table or ""), sql.inspect(connection)
    if not (name and inspector.has_table(name, schema)):
        names = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
        name = one_of(names, name or None, f"The schema {schema} of {table.path}" if schema else table.path, "table")
    return sql.table(name, schema=schema)


def _duckdb_sample(table: Table) -> tuple[list[str], pa.Table, int]:
    with _relation(table) as rows:
        return rows.columns, _for_arrow(rows, None).limit(_SAMPLED_ROWS).to_arrow_table(), len(rows)


def _for_arrow(rows: "DuckDBPyRelation", names: Sequence[str] | None) -> "DuckDBPyRelation":
    selected = []
    for place, (name, kind) in enumerate(zip(rows.columns, rows.types, strict=True), 1):
        held = _DUCKDB_ONLY.sub(lambda found: found[1] or "VARCHAR", str(kind))
        if not names or name in names:
            selected.append(f"#{place}{f'::{held}' if held != str(kind) else ''} AS {in_quotes(name)}")
    return rows.project(", ".join(selected))


@contextmanager
def _relation(table: Table) -> Iterator["DuckDBPyRelation"]:
    import duckdb

    with duckdb.connect(table.path, read_only=True) as database:
        database.execute("SET TimeZone = 'UTC'")  # or else the rows would depend on the machine
        if table.query:
            # Even on a file that it only reads, DuckDB would run a COPY that overwrites another.
            if [each.type for each in database.extract_statements(table.query)] != [duckdb.StatementType.SELECT]:
                raise ValueError("give one SELECT statement.")
            yield database.sql(table.query)
            return
        listed = database.sql("SELECT table_catalog, table_schema, table_name FROM information_schema.tables")
        by_name = {".".join(parts[1:]).removeprefix("main."): parts for parts in listed.fetchall()}
        name = one_of(list(by_name), table.table and table.table.removeprefix("main."), table.path, "table")
        yield database.sql(f"FROM {'.'.join(map(in_quotes, by_name[name]))}")


def in_quotes(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def schema_and_name(table: str) -> tuple[str | None, str]:
    schema, _, name = table.rpartition(".")
    return schema or None, name


def _batch(names: list[str], rows: Sequence[Sequence[Any]]) -> pa.RecordBatch:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return pa.record_batch(list(map(arrow_column, columns)), names=names)
