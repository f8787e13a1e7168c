"""Reading a million generated records in each form, beside the library that users would read that form with.

Both read every column. The times are CPU seconds of this process, since the libraries differ in their use of threads.
"""

import sqlite3
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import xlsxwriter
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog

from benchmarks.figures import Figure, require
from groupcheck.config.tables import Table
from groupcheck.tables.file_splits import pieces_of
from groupcheck.tables.table_files import TableFiles
from groupcheck.tables.wanted_columns import WantedColumn

Form = tuple[str, Table, str, Callable[[], object]]  # its name and place, and its library's name and call


def measure(folder: Path, options: Namespace) -> Iterator[Figure]:
    records = _records(options.records or 1_000_000)
    for name, table, library, read in _forms(records, folder, options.database):
        (count, ours), (_, theirs) = _timed(partial(_read, table, list(records))), _timed(read)
        require(count == len(records), f"{name} gave {count} records")
        yield Figure(f"{name}, times the time of {library}", ours / theirs, f"{ours:.2f} s, {theirs:.2f} s", at_most=2)


def _records(count: int) -> pd.DataFrame:
    generator = np.random.default_rng(0)
    words = np.array(["".join(letters) for letters in generator.choice(list("abcdeéfghiklmnoprstu"), (20_000, 7))])
    texts = {name: generator.choice(words, count) for name in ("first", "last", "street", "city")}
    return pd.DataFrame(
        {"id": [f"r{number}" for number in range(count)], **texts, "year": generator.integers(1900, 2020, count)}
    )


def _forms(records: pd.DataFrame, folder: Path, database: str | None) -> Iterator[Form]:
    for name, encoding in (("a.zip", None), ("a.csv.xz", None), ("16.csv", "utf-16"), ("1252.csv", "windows-1252")):
        records.to_csv(path := folder / name, index=False, encoding=encoding, compression=_compression(name))
        read = partial(pd.read_csv, path, encoding=encoding)
        yield encoding or path.suffix[1:], Table(path=str(path), encoding=encoding), "pandas", read

    with xlsxwriter.Workbook(path := folder / "a.xlsx", {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([list(records), *records.itertuples(index=False)]):
            sheet.write_row(number, 0, row)
    yield "xlsx", Table(path=str(path)), "pandas with calamine", partial(pd.read_excel, path, engine="calamine")

    rows = pa.Table.from_pandas(records, preserve_index=False)
    write_deltalake(delta := str(folder / "delta"), rows, configuration={"delta.columnMapping.mode": "name"})
    yield "Delta with column mapping", Table(path=delta), "delta-rs", lambda: pa.table(DeltaTable(delta).scan())

    catalog = SqlCatalog("bench", uri=f"sqlite:///{folder}/catalog.db", warehouse=folder.as_uri())
    catalog.create_namespace("people")
    (iceberg := catalog.create_table("people.records", rows.schema)).append(rows)
    yield "Iceberg", Table(path=f"{folder}/people/records"), "PyIceberg", lambda: iceberg.scan().to_arrow()

    with duckdb.connect(file := str(folder / "a.duckdb")) as connection:
        connection.from_arrow(rows).create("records")
    yield "DuckDB", Table(path=file), "DuckDB", lambda: duckdb.connect(file).table("records").to_arrow_table()

    with closing(sqlite3.connect(path := folder / "a.sqlite")) as sqlite:
        records.to_sql("records", sqlite, index=False)
    yield "SQLite", Table(path=str(path)), "pandas", partial(pd.read_sql_table, "records", f"sqlite:///{path}")
    if database:
        records.to_sql(name := "groupcheck_benchmark", database, index=False, chunksize=50_000)
        yield "the database", Table(path=database, table=name), "pandas", partial(pd.read_sql_table, name, database)


def _compression(name: str) -> dict[str, object] | str:
    return {"method": "xz", "preset": 1} if name.endswith(".xz") else "infer"


def _read(table: Table, names: list[str]) -> int:
    wanted = [WantedColumn(name, name, name, role="id" if name == "id" else None) for name in names]
    pieces = pieces_of(TableFiles.find(table, "records"))
    return sum(len(batch) for piece in pieces for batch in piece.read(wanted, Counter()))


def _timed(action: Callable[[], object]) -> tuple[object, float]:
    started = time.process_time()
    return action(), time.process_time() - started
