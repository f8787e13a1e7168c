"""A stage calls one function on each partition. This is all that a back end has to run, in any order and any place."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from groupcheck.compute.blocks import BlockFile, table_of_blocks, write_blocks
from groupcheck.compute.hashing import hash_rows
from groupcheck.errors import GroupcheckError, disk_full_as_message


@dataclass(frozen=True)
class Routed:
    """Rows that a function hands to a later stage. They stay in their partition, unless `to` or `key` moves them."""

    rows: pa.Table
    to: np.ndarray | int | None = None  # a partition for each row, or one for all
    key: tuple[str, ...] = ()  # rows that agree in these columns go to one partition


def by_key(rows: pa.Table, *key: str) -> Routed:
    return Routed(rows, key=key)


def partitions_of(rows: pa.Table, key: Sequence[str], count: int) -> np.ndarray:
    if count == 1 or not len(rows):
        return np.zeros(len(rows), np.int64)
    return (hash_rows(rows[name] for name in key) % np.uint64(count)).astype(np.int64)


@dataclass(eq=False)
class Shuffled:
    """The rows that the tasks of a stage routed, as they lie in the scratch folder."""

    schema: pa.Schema
    key: tuple[str, ...]
    files: list[BlockFile] = field(default_factory=list)
    partitions: set[int] = field(default_factory=set)  # those that have rows
    rows: int = 0
    parts: list["Shuffled"] = field(default_factory=list)

    @property
    def bytes(self) -> int:
        return sum(file.index_at for file in self.files)

    def add(self, other: "Shuffled") -> None:
        self.files += other.files
        self.partitions |= other.partitions
        self.rows += other.rows

    def with_rows_of(self, other: "Shuffled") -> "Shuffled":
        self.add(other)
        self.parts.append(other)  # whose files are deleted when nothing refers to it
        return self

    def files_of(self, partition: int | None) -> list[BlockFile]:
        return [file for file in self.files if partition is None or file.lowest <= partition <= file.highest]

    def read(self, partition: int | None = None) -> pa.Table:
        blocks = (block for file in self.files_of(partition) for _, block in file.blocks(partition))
        return table_of_blocks(blocks, self.schema)


class View:
    """A table that each task computes from its own partition of `inputs`, when a stage reads it."""

    def __init__(self, function: Callable[..., Any], *inputs: "Input") -> None:
        self.function, self.inputs = function, inputs


@dataclass(frozen=True)
class PartitionNumber:
    """As an input, this gives each task the number of its partition."""


Table = Shuffled | View
Input = Table | PartitionNumber | Sequence  # a sequence has one item for each partition
Delivered = Mapping[int, list[bytes]]  # the blocks that a back end has brought, by their table's place in `sources`


class Stage(NamedTuple):
    call: View
    folder: str
    partition_count: int  # that keys are spread over
    is_heavy: bool  # whether the job is large enough to repay starting processes

    @property
    def sources(self) -> list[Shuffled]:
        return list(dict.fromkeys(leaf for leaf in _leaves(self.call) if isinstance(leaf, Shuffled)))

    @property
    def partitions(self) -> list[int]:
        """Those that have any input. There is always one, so that the stage's results have a schema."""
        lists = (range(len(leaf)) for leaf in _leaves(self.call) if isinstance(leaf, Sequence))
        return sorted(set[int]().union(*lists, *(source.partitions for source in self.sources))) or [0]

    def run(self, partition: int, delivered: Delivered | None = None) -> list[tuple]:
        """Return each result of the function as a tuple, with every Routed in it written and replaced by a Shuffled."""
        brought = {source: (delivered or {}).get(place) for place, source in enumerate(self.sources)}

        with disk_full_as_message():
            returned = _evaluated(self.call, partition, brought)
            return [
                tuple(self._written(part, partition) for part in (result if type(result) is tuple else [result]))
                for result in (returned if isinstance(returned, Iterator) else [returned])
            ]

    def _written(self, result: Any, partition: int) -> Any:
        if not isinstance(result, Routed):
            return result
        rows, to = result.rows, partition if result.to is None else result.to
        if not len(rows):
            return Shuffled(rows.schema, result.key)
        to = partitions_of(rows, result.key, self.partition_count) if result.key else np.broadcast_to(to, len(rows))
        reached = set(np.flatnonzero(np.bincount(to)).tolist())
        return Shuffled(rows.schema, result.key, [write_blocks(self.folder, rows, to)], reached, len(rows))


def worker_was_killed(worker: str, other_remedy: str) -> GroupcheckError:
    return GroupcheckError(
        f"{worker} was killed, most often for lack of memory. Raise --numPartitions, which makes each task smaller, "
        f"or {other_remedy}."
    )


def _evaluated(given: Input, partition: int, brought: Mapping[Shuffled, list[bytes] | None]) -> Any:
    """Not a closure: one that calls itself would keep the tables, and so their files, until the collector runs."""
    if isinstance(given, View):
        return given.function(*(_evaluated(each, partition, brought) for each in given.inputs))
    if isinstance(given, Shuffled):
        blocks = brought[given]
        return given.read(partition) if blocks is None else table_of_blocks(blocks, given.schema)
    return partition if isinstance(given, PartitionNumber) else given[partition]


def _leaves(given: Input) -> Iterator[Input]:
    if isinstance(given, View):
        for each in given.inputs:
            yield from _leaves(each)
    else:
        yield given
