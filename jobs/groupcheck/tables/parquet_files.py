"""Opening a user's Parquet file, and reading it in batches of a bounded size."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from groupcheck.errors import InputError
from groupcheck.store import storage

BATCH_ROWS, BATCH_BYTES = 10_000, 2**24
MOST_ROWS = 10 * BATCH_ROWS


@contextmanager
def opened(file: str, **options: object) -> Iterator[pq.ParquetFile]:
    try:
        with storage.open_file(file) as source:
            # In nanoseconds, Spark's and Hive's 9999-12-31 would wrap round to 1816.
            yield pq.ParquetFile(source, coerce_int96_timestamp_unit="us", page_checksum_verification=True, **options)
    except (OSError, pa.ArrowException) as error:
        raise InputError(
            f"Cannot read {file}: {' '.join(str(error).split()).rstrip('.'):.200}. "
            "Check that it is intact, and in the format that its name says."
        ) from None


def share_of(parquet: pq.ParquetFile, part: int, parts: int) -> range:
    """One of `parts` runs of row groups."""
    return range(parquet.num_row_groups * part // parts, parquet.num_row_groups * (part + 1) // parts)


def batches_of(parquet: pq.ParquetFile, groups: range, most_rows: int, names: list | None) -> Iterator[pa.RecordBatch]:
    """Read these row groups. Wide rows come fewer at a time."""
    for number in groups:
        group = parquet.metadata.row_group(number)
        rows = int(np.clip(BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1), 1, most_rows))
        yield from parquet.iter_batches(rows, [number], names, use_threads=False)
