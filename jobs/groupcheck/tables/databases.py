"""Reading a table or a query: of a DuckDB file by DuckDB, and of any other database by SQLAlchemy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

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
    from sqlalchemy import Connection, Engine

WAIT_SECONDS = 15  # for another writer, or for a server that does not answer
_BATCH_ROWS, _SAMPLED_ROWS = 20_000, 200
_EXTRAS = {"psycopg": "postgres"}


def kind_of_file(file: str) -> str | None:
    with naming(file), storage.open_file(file) as source:
        start = source.read(16)
    return "SQLite" if start == b"SQLite format 3\0" else "DuckDB" if start[8:12] == b"DUCK" else None


@contextmanager
def errors_as_messages(table: Table, action: str = "read") -> Iterator[None]:
    import duckdb
    from sqlalchemy.exc import SQLAlchemyError

    try:
        yield
    except ImportError as error:
        package = f"'groupcheck[{_EXTRAS[error.name]}]'" if error.name in _EXTRAS else error.name
        raise InputError(f"{table.path} needs a driver: {error}. Run: pip install {package}") from None
    except (SQLAlchemyError, duckdb.Error, pa.ArrowException, OSError, ValueError) as error:
        reason = " ".join(str(getattr(error, "orig", error)).split())
        hint = " Its password is not kept in the working path, so give it in the environment, such as in PGPASSWORD."
        is_masked = MASK in table.url and "password" in reason.lower()
        raise InputError(f"Cannot {action} {table.shown}: {reason:.400}{hint * is_masked}") from None


def engine_of(table: Table, writes: bool = False) -> "Engine":
    """For a database on a server, or an SQLite file."""
    import sqlalchemy as sql

    url = f"sqlite:///file:{quote(quote(table.path))}?uri=true&mode={'rwc' if writes else 'ro'}"
    found = without_masks(url if table.is_in_files else table.url)
    waiting = {"sqlite": "timeout", "postgresql": "connect_timeout"}.get(found.get_backend_name())
    return sql.create_engine(found, connect_args={waiting: WAIT_SECONDS} if waiting else {}, poolclass=sql.NullPool)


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
        scan = cls(table, kind == "DuckDB", pa.schema([]), 0)
        with errors_as_messages(table):
            sample, count = scan._duckdb_sample() if scan.is_duckdb else scan._sql_sample()
        return replace(scan, columns=sample.schema, size=count * sample.nbytes // max(len(sample), 1))

    def schema(self) -> pa.Schema:
        return self.columns

    def batches(self, names: Sequence[str] | None, part: int, parts: int) -> Iterator[pa.RecordBatch]:
        with errors_as_messages(self.table):
            if self.is_duckdb:
                with self._relation() as rows:
                    chosen = ", ".join('"{}"'.format(name.replace('"', '""')) for name in names or ())
                    yield from rows.project(chosen or "*").to_arrow_reader(_BATCH_ROWS)
                return
            with self._connection() as connection:
                quoted = map(connection.dialect.identifier_preparer.quote_identifier, names or ())
                # A query runs as it was written. Its columns may have names that an outer one cannot use.
                select = self.table.query or f"SELECT {', '.join(quoted) or '*'} FROM {self._source(connection)}"
                result = connection.exec_driver_sql(select)
                yield from (_batch(list(result.keys()), rows) for rows in result.partitions(_BATCH_ROWS))

    def _sql_sample(self) -> tuple[pa.RecordBatch, int]:
        with self._connection() as connection:
            source = self._source(connection)
            with connection.exec_driver_sql(self.table.query or f"SELECT * FROM {source}") as result:
                sample = _batch(list(result.keys()), result.fetchmany(_SAMPLED_ROWS))
            return sample, connection.exec_driver_sql(f"SELECT count(*) FROM {source}").scalar_one()

    def _duckdb_sample(self) -> tuple[pa.Table, int]:
        with self._relation() as rows:
            return rows.limit(_SAMPLED_ROWS).to_arrow_table(), len(rows)

    @contextmanager
    def _connection(self) -> Iterator["Connection"]:
        """Nothing is committed, so a query changes nothing."""
        with engine_of(self.table).connect() as connection:
            reading = {"postgresql_readonly": True} if connection.dialect.name == "postgresql" else {}
            yield connection.execution_options(stream_results=True, no_parameters=True, **reading)

    def _source(self, connection: "Connection") -> str:
        import sqlalchemy as sql

        if self.table.query:
            return f"({self.table.query.strip().rstrip(';')}\n) given"
        schema, name = schema_and_name(self.table.table or "")
        inspector = sql.inspect(connection.engine)
        if not (name and inspector.has_table(name, schema)):
            names = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
            name = one_of(names, name or None, self.table.path, "table")
        return connection.dialect.identifier_preparer.format_table(sql.table(name, schema=schema))

    @contextmanager
    def _relation(self) -> Iterator["DuckDBPyRelation"]:
        import duckdb

        with duckdb.connect(self.table.path, read_only=True) as database:
            if self.table.query:
                if (rows := database.sql(self.table.query)) is None:
                    raise ValueError("the query gives no rows. Start it with SELECT.")
                yield rows
                return
            listed = database.sql("SELECT table_schema, table_name FROM information_schema.tables").fetchall()
            by_name = {f"{schema}.{name}".removeprefix("main."): (schema, name) for schema, name in listed}
            wanted = self.table.table and self.table.table.removeprefix("main.")
            parts = by_name[one_of(list(by_name), wanted, self.table.path, "table")]
            yield database.sql("FROM " + ".".join('"{}"'.format(part.replace('"', '""')) for part in parts))


def schema_and_name(table: str) -> tuple[str | None, str]:
    schema, _, name = table.rpartition(".")
    return schema or None, name


def _batch(names: list[str], rows: Sequence[Sequence[Any]]) -> pa.RecordBatch:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return pa.record_batch(list(map(arrow_column, columns)), names=names)
