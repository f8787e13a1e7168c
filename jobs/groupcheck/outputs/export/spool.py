"""Arrow tables that wait on the local disk, so that memory holds only one at a time."""

import os
from typing import IO, NamedTuple

import pyarrow as pa

_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class Ticket(NamedTuple):
    start: int
    length: int


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def put(self, table: pa.Table) -> Ticket:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema, options=_OPTIONS) as writer:
            writer.write_table(table)
        return Ticket(self._file.seek(0, os.SEEK_END), self._file.write(sink.getvalue()))

    def get(self, ticket: Ticket) -> pa.Table:
        self._file.seek(ticket.start)
        return pa.ipc.open_stream(self._file.read(ticket.length)).read_all()
