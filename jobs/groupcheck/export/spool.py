"""Arrow tables that wait on the local disk, so that memory holds only one at a time."""

from typing import NamedTuple

import pyarrow as pa

_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class Ticket(NamedTuple):
    start: int
    length: int


class Spool:
    def __init__(self, path: str) -> None:
        self._path, self._length = path, 0

    def put(self, table: pa.Table) -> Ticket:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema, options=_OPTIONS) as writer:
            writer.write_table(table)
        with open(self._path, "ab") as file:
            ticket = Ticket(self._length, file.write(sink.getvalue()))
        self._length += ticket.length
        return ticket

    def get(self, ticket: Ticket) -> pa.Table:
        with pa.OSFile(self._path) as file:
            return pa.ipc.open_stream(file.read_at(ticket.length, ticket.start)).read_all()
