"""What a step can do with tables that are too large for one process: map, shuffle, look up, and collect a few rows."""

import uuid
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import Aggregates, Order, first_rows, grouped, looked_up, with_columns
from groupcheck.compute.blocks import BlockFile
from groupcheck.compute.stage import Input, PartitionNumber, Routed, Shuffled, Stage, Table, View, by_key
from groupcheck.store import storage
from groupcheck.store.parquet import ROW_GROUP_BYTES, read_part, write_part

BROADCAST_BYTES = 2**24  # a table up to this size is handed to every task, which saves two stages


class Runner(Protocol):
    def run(self, stage: Stage) -> Iterable[list[tuple]]:
        """Return `stage.run` of each of `stage.partitions`, in their order."""


@dataclass(frozen=True)
class Job:
    runner: Runner
    folder: str  # for the blocks, where every task can reach it
    partitions: int
    is_heavy: bool = False

    def map(self, function: Callable[..., Any], *inputs: Input) -> Any:
        """Call `function` with each partition of the inputs. It returns a value or a tuple of them, or yields several.

        Each value that is `Routed` comes back as a table. Any other must be small, and comes back in a list.
        """
        stage = Stage(View(function, *inputs), self.folder, self.partitions, self.is_heavy)
        results = [result for task in self.runner.run(stage) for result in task]
        merged = [
            _merged(parts) if isinstance(parts[0], Shuffled) else list(parts) for parts in zip(*results, strict=True)
        ]
        return merged[0] if len(merged) == 1 else tuple(merged)

    def total(self, count: Callable[..., Mapping[Any, float]], *inputs: Input) -> Counter:
        return summed(self.map(count, *inputs))

    def keep(self, table: Table) -> Shuffled:
        """Compute a view once, for several stages to read."""
        return table if isinstance(table, Shuffled) else self.map(Routed, table)

    def shuffle(self, table: Table, *key: str) -> Shuffled:
        if isinstance(table, Shuffled) and table.key == key:
            return table
        return self.map(lambda rows: by_key(rows, *key), table)

    def collect(self, table: Table) -> pa.Table:
        """Bring a table of bounded size to the driver."""
        return self.keep(table).read()

    def about(self, table: Table, values: Collection[str], column: str = "record_id") -> pa.Table:
        """Collect the rows that have one of these values."""
        wanted = pa.array(values, pa.string())
        return self.collect(View(lambda rows: rows.filter(pc.is_in(rows[column], wanted)), table))

    def best(self, table: Table, choose: Callable[[pa.Table], pa.Table]) -> pa.Table:
        """Collect the few rows that `choose` keeps. A task merges the partitions' own, so the driver gets no more."""
        chosen = View(choose, table)
        if self.partitions > 1:
            chosen = View(choose, self.map(lambda rows: Routed(rows, 0), chosen))
        return choose(self.collect(chosen))

    def top(self, table: Table, order: Order, count: int) -> pa.Table:
        return self.best(table, partial(first_rows, order=order, count=count))

    def aggregate(self, table: Table, key: Sequence[str], figures: Aggregates) -> View:
        """Group by `key`, first within each partition, so that a common key makes no large task."""
        parts = self.map(lambda rows: by_key(grouped(rows, key, figures), *key), table)
        again = {name: (name, "sum" if how == "count" else how) for name, (_, how) in figures.items()}
        return View(lambda rows: grouped(rows, key, again), parts)

    def lookup(self, rows: Input, table: Table, key: str, columns: Mapping[str, Mapping[str, str]]) -> View:
        """Add columns from the one row of `table` with each value in `key`, or nulls. The rows stay where they are.

        `columns` says, for each column of `rows` to look up, which to add from which: {"source": {"size": "count"}}.
        Only a partition's distinct values travel, so a value in very many rows makes no large task.
        """
        names = list(dict.fromkeys([key, *(name for added in columns.values() for name in added.values())]))

        def joined(some: pa.Table, found: pa.Table) -> pa.Table:
            for column, added in columns.items():
                some = with_columns(some, looked_up(some[column], found, key, added))
            return some

        if isinstance(table, Shuffled) and table.bytes <= BROADCAST_BYTES:
            return View(partial(joined, found=table.read().select(names)), rows)

        def ask(some: pa.Table, asker: int) -> Routed:
            values = pa.concat_tables(some.select([column]).rename_columns([key]) for column in columns)[key]
            values = values.unique().drop_null()
            return by_key(pa.table({key: values, "asker": pa.repeat(asker, len(values))}), key)

        def answer(asked: pa.Table, known: pa.Table) -> Routed:
            places = pc.index_in(asked[key], known[key])
            return Routed(
                known.select(names).take(places.drop_null()), asked["asker"].filter(places.is_valid()).to_numpy()
            )

        if not (isinstance(table, Shuffled) and table.key == (key,)):
            table = self.shuffle(View(lambda known: known.select(names), table), key)
        return View(joined, rows, self.map(answer, self.map(ask, rows, PartitionNumber()), table))

    def files(self, folder: str) -> list[str]:
        """Make the folder of a table, and name the file of each partition."""
        storage.make_folder(folder)
        run = uuid.uuid4()
        return [f"{folder}/part-{number:05}-{run}.snappy.parquet" for number in range(self.partitions)]

    def write(self, table: Table, folder: str, schema: pa.Schema, row_group_bytes: int = ROW_GROUP_BYTES) -> View:
        """Write a table with a file for each partition, and return it as it is read back."""
        files = self.files(folder)
        self.map(lambda rows, file: write_part(file, rows, schema, row_group_bytes), table, files)
        return stored(files, schema)


def stored(files: str | list[str], schema: pa.Schema) -> View:
    """These columns of a table that a step wrote, given its folder or its files. Each file is a partition."""
    files = storage.data_files(files) if isinstance(files, str) else files
    return View(partial(read_part, schema=schema), files) if files else View(schema.empty_table)


def summed(counts: Iterable[Mapping[Any, float]]) -> Counter:
    total: Counter = Counter()
    for some in counts:
        total.update(some)
    return total


def _merged(parts: Sequence[Shuffled]) -> Shuffled:
    table = Shuffled(parts[0].schema, parts[0].key)
    for part in parts:
        table.add(part)
    if table.files and storage.is_local(table.files[0].path):  # elsewhere each deletion is a round trip
        weakref.finalize(table, _delete, table.files)
    return table


def _delete(files: list[BlockFile]) -> None:
    """Free the disk as soon as no later stage can read a table."""
    for file in files:
        with suppress(OSError):
            storage.delete(file.path)
