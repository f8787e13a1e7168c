"""The stored table of what is known: making it from the labels, and reading it a little at a time.

Every group falls in a bucket, and the table is sorted by bucket. So the facts about a batch of groups lie in a few row
groups, which Parquet's statistics find without a shuffle and without reading the rest.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from groupcheck.compute.arrow import with_columns
from groupcheck.compute.stage import PartitionNumber, Table, View
from groupcheck.errors import InputError
from groupcheck.grouping.by_group import ByGroup
from groupcheck.resolve.truth import FROM_LABEL_COLUMN, NO_FACTS
from groupcheck.store import schemas, storage
from groupcheck.store.outputs import KNOWLEDGE, PARTITIONS, Output
from groupcheck.store.parquet import open_part
from groupcheck.store.workdir import WorkDir

ROW_GROUP_BYTES = 2**20


def facts_from_labels(groups: ByGroup) -> View:
    """A fact for every record that has a label, also if it is alone in its group, in the partition of that record."""

    def facts(rows: pa.Table, partition: int) -> pa.Table:
        same = {"other_id": None, "same": None, "origin": FROM_LABEL_COLUMN, "weight": 1, "bucket": partition}
        columns = {
            name: pa.repeat(pa.scalar(value, schemas.KNOWLEDGE.field(name).type), len(rows))
            for name, value in same.items()
        }
        return with_columns(rows, columns).select(schemas.KNOWLEDGE.names)

    if groups.config.record_source.label is None:
        return View(lambda: NO_FACTS)
    job, labelled = groups.job, View(lambda rows: rows.filter(pc.field("label").is_valid()), groups.records(["label"]))
    sizes = job.keep(job.aggregate(labelled, ["label"], {"records": ("record_id", "count")}))
    return View(facts, job.lookup(labelled, sizes, "label", {"label": {"entity_size": "records"}}), PartitionNumber())


def labels_of(groups: ByGroup) -> Table:
    """The facts that label a record. A working path of format version 1 or 2 has them only in its records."""
    if not storage.exists(groups.work.path(KNOWLEDGE)):
        return facts_from_labels(groups)
    return View(lambda facts: facts.filter(pc.field("other_id").is_null()), groups.table(KNOWLEDGE, schemas.KNOWLEDGE))


class _RowGroup(NamedTuple):
    file: str
    footer: pq.FileMetaData
    number: int
    first_bucket: int
    last_bucket: int


class Knowledge:
    def __init__(self, folder: str, files: list[str] | None = None) -> None:
        """Give `files` if only those of the folder can hold the facts that are wanted."""
        self._folder, self._files = folder, files

    @classmethod
    def beside(cls, work: WorkDir, output: Output) -> list["Knowledge"]:
        """One for each file of `output`. If the two were written side by side, each needs only one file of facts."""
        folder, partitions = work.path(KNOWLEDGE), work.manifest(output)[PARTITIONS]
        if partitions and partitions == work.manifest(KNOWLEDGE)[PARTITIONS]:
            return [cls(folder, [file]) for file in storage.data_files(folder)]
        return [cls(folder)] * len(storage.data_files(work.path(output)))

    @property
    def is_empty(self) -> bool:
        return storage.exists(self._folder) and not self._row_groups

    def about(self, rows: pa.Table | pa.RecordBatch) -> pa.Table:
        """The facts in the buckets of these groups. Rows of format version 1 or 2 hold their labels, and need none."""
        if "record_entities" in rows.schema.names:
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
        for file in self._files or storage.data_files(self._folder):
            with open_part(file) as parquet:
                footer = parquet.metadata
            for number in range(footer.num_row_groups):
                if footer.row_group(number).num_rows:
                    buckets = footer.row_group(number).column(column).statistics
                    found.append(_RowGroup(file, footer, number, buckets.min, buckets.max))
        return found
