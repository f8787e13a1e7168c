"""Arrow tables that wait on the local disk, so that memory holds only one at a time."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import IO

import pyarrow as pa

_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class Spool:
    """A list of tables for each key, all in one file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._spans = file, defaultdict[Hashable, list[tuple[int, int]]](list)

    def add(self, key: Hashable, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema, options=_OPTIONS) as writer:
            writer.write_table(table)
        self._spans[key].append((self._file.seek(0, os.SEEK_END), self._file.write(sink.getvalue())))

    def tables(self, key: Hashable) -> Iterator[pa.Table]:
        for start, length in self._spans[key]:
            self._file.seek(start)
            yield pa.ipc.open_stream(self._file.read(length)).read_all()
