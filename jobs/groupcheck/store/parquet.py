"""Opening and writing the Parquet files of an output, without Spark."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from groupcheck.errors import InputError
from groupcheck.store import storage


@contextmanager
def open_part(file: str, footer: pq.FileMetaData | None = None) -> Iterator[pq.ParquetFile]:
    """A Parquet file of an output, with the checksum of each page verified as it is read."""
    with storage.open_file(file) as source:
        try:
            yield pq.ParquetFile(source, metadata=footer, page_checksum_verification=True)
        except (OSError, pa.ArrowInvalid) as error:
            if isinstance(error, OSError) and not storage.is_local(file) and "CRC" not in str(error):
                raise  # a store may answer when it is asked again
            reason = " ".join(str(error).split()).rstrip(".")
            raise InputError(f"{file} is damaged: {reason}. Run the step that wrote it again.") from None


def read_whole(folder: str, schema: pa.Schema) -> pa.Table:
    """Read a table of bounded size into memory, without Spark."""
    parts = [schema.empty_table()]
    for file in storage.data_files(folder):
        with open_part(file) as parquet:
            parts.append(parquet.read(schema.names).cast(schema))
    return pa.concat_tables(parts)


def write_whole(folder: str, table: pa.Table, row_group_bytes: int = 2**27) -> None:
    """Write a table of bounded size, in a folder like those that Spark writes."""
    sink = pa.BufferOutputStream()
    rows_each = max(len(table) * row_group_bytes // max(table.nbytes, row_group_bytes), 1)
    pq.write_table(table, sink, rows_each, write_page_checksum=True)
    storage.make_folder(folder)
    storage.write(f"{folder}/part-00000-{uuid.uuid4()}.snappy.parquet", sink.getvalue().to_pybytes())
    storage.write(f"{folder}/_SUCCESS", b"")
