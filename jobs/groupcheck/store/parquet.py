"""Opening and writing the Parquet files of an output."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from groupcheck.errors import GroupcheckError, InputError
from groupcheck.store import storage

ROW_GROUP_BYTES = 2**27
STREAMED_ROW_GROUP_BYTES = 2**22  # a rank that streams reads a row group at a time, and shuffles several together
_ROWS_A_GROUP = 100_000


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


def read_part(file: str, schema: pa.Schema) -> pa.Table:
    with open_part(file) as parquet:
        if missing := [name for name in schema.names if name not in parquet.schema_arrow.names]:
            raise GroupcheckError(f"{file} must have the column {missing[0]}, but has {parquet.schema_arrow.names}.")
        return parquet.read(schema.names, use_threads=False).cast(schema)


def read_whole(folder: str, schema: pa.Schema) -> pa.Table:
    """Read a table of bounded size into memory."""
    return pa.concat_tables([schema.empty_table(), *(read_part(file, schema) for file in storage.data_files(folder))])


def write_part(file: str, rows: pa.Table, schema: pa.Schema, row_group_bytes: int = ROW_GROUP_BYTES) -> None:
    """Write these columns of the rows. The file appears whole, even if a cluster runs its task twice at once."""
    rows, sink = rows.select(schema.names).cast(schema), pa.BufferOutputStream()
    rows_each = max(len(rows) * row_group_bytes // max(rows.nbytes, row_group_bytes), 1)
    # A dictionary and statistics would each keep copies of a feature matrix.
    plain = [field.name for field in schema if field.type != pa.binary()]
    pq.write_table(rows, sink, rows_each, use_dictionary=plain, write_statistics=plain, write_page_checksum=True)
    storage.replace(file, sink.getvalue())


def write_batches(file: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Write rows of any number as they come, in row groups that tasks can share out."""
    with (
        storage.replacing(file, None) as unfinished,
        storage.create_file(unfinished) as sink,
        pq.ParquetWriter(sink, schema) as writer,
    ):
        for batch in batches:
            writer.write_batch(batch, _ROWS_A_GROUP)


def write_whole(folder: str, table: pa.Table) -> None:
    """Write a table of bounded size, as a folder of one part."""
    storage.make_folder(folder)
    write_part(f"{folder}/part-00000-{uuid.uuid4()}.snappy.parquet", table, table.schema)
