"""Finding the entity of each row of the input, and whether the input is still what the run read.

The configured columns are parsed as the run parsed them, and their hashes compared with those of checkedInput/. No SQL
holds a user's names or values.
"""

import json
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from groupcheck.config import DATASET_MARK, Config
from groupcheck.errors import InputError
from groupcheck.outputs.export.threads import read_ahead
from groupcheck.store import storage
from groupcheck.store.outputs import CHECKED_RECORDS, ENTITIES, INPUTS
from groupcheck.store.parquet import open_part
from groupcheck.store.schemas import JOIN_KEY
from groupcheck.store.workdir import WorkDir
from groupcheck.tables import values
from groupcheck.tables.identifiers import whole_id
from groupcheck.tables.parquet_files import BATCH_ROWS, batches_of
from groupcheck.tables.raw_batches import RawColumns
from groupcheck.tables.required_columns import DATASET_OF, WITHIN
from groupcheck.tables.wanted_columns import WantedColumn
from groupcheck.tables.whole_numbers import FLOAT_SPELLING


class Matcher:
    """`add` the input's rows, then call `place_rows`, and then ask for the `changes`."""

    def __init__(self, database: DuckDBPyConnection, work: WorkDir, config: Config, wanted: list[WantedColumn]) -> None:
        self._database, self._work, self._rows = database, work, Counter[str]()
        self._within = [f"{WITHIN}{place}" for place in range(len(config.within))]
        self._keys = [want for want in wanted if want.alias in ("label", "split_by") and want.name]
        self._fields = [(want, want.field) for want in wanted if want.field]
        self._compared = [want.name for want in (*self._keys, *(want for want, _ in self._fields))]
        self._compared += [", ".join(config.within)] if config.within else []
        hashes = "".join(f", value_{place} UBIGINT" for place in range(len(self._compared)))
        for table in ("given", "checked"):
            database.execute(f"CREATE TABLE {table} (row BIGINT, record_id VARCHAR{hashes})")
        database.execute("CREATE TABLE entities (record_id VARCHAR, entity_id VARCHAR)")

    def add(self, raw: pa.RecordBatch) -> None:
        ids = raw["record_id"]
        if (dataset := f"{DATASET_OF}record_id") in raw.schema.names:
            ids = pc.binary_join_element_wise(raw[dataset], ids, DATASET_MARK)
        columns = [raw[want.alias] for want in self._keys]
        try:
            columns += [values.parse(raw[want.alias], field, want.key) for want, field in self._fields]
        except InputError as error:
            raise InputError(f"The records have changed since the run, and can no longer be read. {error}") from None
        if self._within:
            rows = zip(*(raw[alias].to_pylist() for alias in self._within), strict=True)
            columns.append(pa.array([None if None in row else row for row in rows], pa.list_(pa.string())))
        self._add_hashes("given", ids, columns)

    def changes(self) -> list[str]:
        """A phrase for each way in which the input differs from what the run read."""
        found = self._differences(reparse=False)
        if any(found[2:]):  # release 0.1, and runs with its models, left 7.0 and date serials as they were written
            found = self._differences(reparse=True)
        return list(filter(None, found))

    def place_rows(self) -> int:
        """Make the table `placed`, with each row's record_id and entity_id. Return how many rows have an entity."""
        for batch in _batches(self._work.path(ENTITIES), ["record_id", "entity_id"]):
            self._database.from_arrow(batch).insert_into("entities")
        if self._work.manifest(INPUTS)["formatVersion"] == 1:
            self._respell_float_ids()
        self._database.execute(
            "CREATE TABLE placed AS SELECT row, record_id, entity_id FROM given LEFT JOIN entities USING (record_id) "
            "ORDER BY row"
        )
        return self._database.sql("SELECT count(entity_id) FROM placed").fetchall()[0][0]

    def _respell_float_ids(self) -> None:
        """Release 0.1 read the JSON number 7.0 as the id 7.0, which is now read as 7."""
        self._database.execute("CREATE TABLE spellings (written VARCHAR, whole VARCHAR)")
        for batch in _batches(self._work.path(ENTITIES), ["record_id"]):
            ids = batch["record_id"].filter(pc.match_substring_regex(batch["record_id"], f"{FLOAT_SPELLING}$"))
            whole = pa.array(map(whole_id, ids.to_pylist()), pa.string())
            self._database.from_arrow(pa.table({"written": ids, "whole": whole})).insert_into("spellings")
        self._database.execute(
            "UPDATE given SET record_id = written FROM spellings "
            "WHERE record_id = whole AND whole NOT IN (SELECT record_id FROM entities)"
        )

    def _differences(self, reparse: bool) -> list[str | None]:
        self._database.execute("TRUNCATE checked")
        names = ["record_id", *(want.alias for want in self._keys), *(want.alias for want, _ in self._fields)]
        batches = _batches(self._work.path(CHECKED_RECORDS), names + [JOIN_KEY] * bool(self._within))
        for batch in read_ahead(batches):
            self._add_hashes("checked", batch["record_id"], self._checked_values(batch, reparse))
        tests = [("rows with a new id", "checked.row IS NULL"), ("records gone", "given.row IS NULL")]
        for place, name in enumerate(self._compared):
            tests.append((f'rows with another "{name}"', f"given.value_{place} <> checked.value_{place}"))
        figures = ", ".join(f"count(*) FILTER ({test}), min(record_id) FILTER ({test})" for _, test in tests)
        (cells,) = self._database.sql(
            f"SELECT {figures} FROM given FULL JOIN checked USING (record_id) "
            f"WHERE {' OR '.join(test for _, test in tests)}"
        ).fetchall()
        return [
            f"{what}: {count:,}, such as {example or ''!r:.100}" if count else None
            for (what, _), count, example in zip(tests, cells[::2], cells[1::2], strict=True)
        ]

    def _checked_values(self, batch: pa.RecordBatch, reparse: bool) -> list[pa.Array]:
        columns = [batch[want.alias] for want in self._keys]
        if reparse:
            columns = RawColumns(self._keys, "", {}, Counter()).batch(columns, len(batch)).columns
        for want, field in self._fields:
            is_text = field.type not in ("number", "vector")
            columns.append(
                values.parse(batch[want.alias], field, want.key) if reparse and is_text else batch[want.alias]
            )
        if self._within:
            keys = [key and json.loads(key) for key in batch[JOIN_KEY].to_pylist()]
            columns.append(pa.array(keys, pa.list_(pa.string())))
        return columns

    def _add_hashes(self, table: str, ids: pa.Array, columns: list[pa.Array]) -> None:
        named = {f"value_{place}": column for place, column in enumerate(columns)}
        selected = ", ".join(["row", "record_id", *(f"hash({name}) AS {name}" for name in named)])
        batch = pa.table({"row": self._rows[table] + np.arange(len(ids)), "record_id": ids, **named})
        self._database.from_arrow(batch).select(selected).insert_into(table)
        self._rows[table] += len(ids)


def rows_between(database: DuckDBPyConnection, table: str, start: int, end: int, columns: str = "*") -> pa.Table:
    return database.sql(
        f"SELECT {columns} FROM {table} WHERE row >= {start} AND row < {end} ORDER BY row"
    ).to_arrow_table()


def _batches(folder: str, columns: list[str]) -> Iterator[pa.RecordBatch]:
    for file in storage.data_files(folder):
        with open_part(file) as part:
            yield from batches_of(part, range(part.num_row_groups), 10 * BATCH_ROWS, columns)
