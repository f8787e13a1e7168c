"""Reading the stored table of what is known, a little at a time, on a rank or an executor.

Every group falls in a bucket, and the table is sorted by bucket. So the facts about a batch of groups lie in a few row
groups, which Parquet's statistics find without a shuffle and without reading the rest.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from groupcheck.errors import InputError
from groupcheck.resolve.truth import NO_FACTS
from groupcheck.store import schemas, storage
from groupcheck.store.parquet import open_part

ROW_GROUP_BYTES = 2**20


class _RowGroup(NamedTuple):
    file: str
    footer: pq.FileMetaData
    number: int
    first_bucket: int
    last_bucket: int


class Knowledge:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def about(self, rows: pa.Table | pa.RecordBatch) -> pa.Table:
        """The facts in the buckets of these groups. Rows that hold their own labels need none."""
        if schemas.holds_labels(rows.schema):
            return NO_FACTS
        buckets, found = np.unique(np.asarray(rows["bucket"])), [NO_FACTS]
        for file, footer, number, first, last in self._row_groups:
            if buckets.searchsorted(first) < buckets.searchsorted(last, "right"):
                with open_part(file, footer) as parquet:
                    facts = parquet.read_row_group(number, use_threads=False).cast(schemas.KNOWLEDGE)
                found.append(facts.filter(pc.is_in(facts["bucket"], pa.array(buckets))))
        return pa.concat_tables(found)

    @cached_property
    def _row_groups(self) -> list[_RowGroup]:
        if not storage.exists(self._folder):  # reading on would take every record for unlabelled
            raise InputError(f"{self._folder} is missing. Run build_dataset again.")
        found, column = [], schemas.KNOWLEDGE.get_field_index("bucket")
        for file in storage.data_files(self._folder):
            with open_part(file) as parquet:
                footer = parquet.metadata
            for number in range(footer.num_row_groups):
                if footer.row_group(number).num_rows:
                    buckets = footer.row_group(number).column(column).statistics
                    found.append(_RowGroup(file, footer, number, buckets.min, buckets.max))
        return found
