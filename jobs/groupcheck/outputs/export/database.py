"""A scratch DuckDB database that spills to disk. Its SQL never holds a user's names or values."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import duckdb
import pyarrow as pa

from groupcheck.outputs.export.threads import THREADS

MEMORY = "512MB"


class Database:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection, self._tables = connection, set[str]()

    def run(self, sql: str) -> None:
        self._connection.execute(sql)

    def query(self, sql: str, *values: object) -> pa.Table:
        return self._connection.sql(sql, params=values or None).to_arrow_table()

    def append(self, name: str, batch: pa.Table, select: str = "SELECT * FROM batch") -> None:
        """Add what `select` makes of the batch to a table, which is created at first use."""
        self._connection.register("batch", batch)
        self.run(f"INSERT INTO {name} {select}" if name in self._tables else f"CREATE TABLE {name} AS {select}")
        self._connection.unregister("batch")
        self._tables.add(name)

    def drop(self, name: str) -> None:
        self.run(f"DROP TABLE IF EXISTS {name}")
        self._tables.discard(name)


@contextmanager
def scratch_database(spill_folder: str) -> Iterator[Database]:
    settings: dict[str, Any] = {
        "memory_limit": MEMORY,
        "temp_directory": f"{spill_folder}/spilled",
        "threads": THREADS,
        "autoinstall_known_extensions": False,
    }
    with closing(duckdb.connect(config=settings)) as connection:
        connection.execute("SET enable_progress_bar = false")
        yield Database(connection)
