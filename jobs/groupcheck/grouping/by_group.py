"""Keeping all that a group owns in one partition, so that work on a group needs no shuffle.

The steps write one file for each partition, and note their number in the manifest. Tables with the same number lie
side by side. Any other, such as one of an earlier release, is put in place here, as it is read.

An oversized group would not fit one task, and is never compared. Its rows are spread over all the partitions.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import with_columns
from groupcheck.compute.job import Job, stored
from groupcheck.compute.session import Session
from groupcheck.compute.stage import Routed, Shuffled, Table, View, partitions_of
from groupcheck.config import Config, parse_config
from groupcheck.grouping.records import records_schema
from groupcheck.store import outputs, schemas
from groupcheck.store.formats import Stored
from groupcheck.store.outputs import PARTITIONS, Output
from groupcheck.store.workdir import WorkDir

PARTITION_RECORDS, PARTITION_LINKS = 50_000, 1_000_000
# A column of the records, null unless their group is oversized: its smallest record id.
OVERSIZED_ID = "oversized_id"
IS_COMPARED = pc.field(OVERSIZED_ID).is_null()


def load_of(counts: Stored) -> float:
    """The size of the data, in full partitions."""
    return max(counts["records"] / PARTITION_RECORDS, counts["links"] / PARTITION_LINKS)


def members_schema(config: Config) -> pa.Schema:
    """Of checkedInput/records."""
    return pa.schema([*records_schema(config), ("group_id", pa.string()), (OVERSIZED_ID, pa.string())])


def sizes_of(job: Job, groups: Table) -> View:
    return job.aggregate(groups, ["group_id"], {"size": ("record_id", "count"), OVERSIZED_ID: ("record_id", "min")})


def place(job: Job, records: Table, links: Table, oversized: Shuffled) -> tuple[Shuffled, Shuffled]:
    """Shuffle records and links that have their group_id. `oversized` are rows of `sizes_of`."""
    count = job.partitions

    def placed(table: Table, spread_by: list[str]) -> Shuffled:
        def routed(rows: pa.Table) -> Routed:
            to, is_spread = partitions_of(rows, ["group_id"], count), rows[OVERSIZED_ID].is_valid().to_numpy()
            to[is_spread] = partitions_of(rows.filter(is_spread), spread_by, count)
            return Routed(rows if "record_id" in spread_by else rows.drop_columns(OVERSIZED_ID), to)

        return job.map(routed, job.lookup(table, oversized, "group_id", {"group_id": {OVERSIZED_ID: OVERSIZED_ID}}))

    return placed(records, ["record_id"]), placed(links, ["source", "target"])


@dataclass(frozen=True)
class ByGroup:
    """The tables of a working path, with each group's rows in the same partition of all of them."""

    job: Job
    work: WorkDir
    built: Stored  # the manifest of groups/
    config: Config

    @classmethod
    @contextmanager
    def open(cls, session: Session, scratch: str) -> Iterator["ByGroup"]:
        work, built = session.work, session.work.manifest(outputs.GROUPS)
        with session.job(scratch, load_of(built), built[PARTITIONS]) as job:
            yield cls(job, work, built, parse_config(built["config"], work.path(outputs.GROUPS)))

    def records(self, names: Sequence[str] | None = None) -> View:
        """The records with record_id, group_id, OVERSIZED_ID and these other columns, by default all."""
        schema = members_schema(self.config)
        if names is not None:
            schema = pa.schema(map(schema.field, ["record_id", "group_id", OVERSIZED_ID, *names]))
        if self.is_in_place(self.built):
            return stored(self.work.path(outputs.CHECKED_RECORDS), schema)
        return View(lambda rows: rows.select(schema.names), self._placed[0])

    @property
    def links(self) -> Table:
        """Rows of schemas.GROUP_LINKS."""
        if self.is_in_place(self.built):
            return stored(self.work.path(outputs.CHECKED_LINKS), schemas.GROUP_LINKS)
        return self._placed[1]

    @property
    def weak_links(self) -> View | None:
        """Those below minScore, if any were kept. They lead from one group to another, so lie anywhere."""
        return (
            stored(self.work.path(outputs.CHECKED_WEAK_LINKS), schemas.LINKS) if self.built.get("weakLinks") else None
        )

    def table(self, output: Output, schema: pa.Schema) -> Table:
        """These columns of an output that has a row for each group, or for each record or fact."""
        return self.placed_like(output, stored(self.work.path(output), schema), by_record="record_id" in schema.names)

    def placed_like(self, output: Output, rows: Table, by_record: bool = False) -> Table:
        """Put rows in place that have a partition for each file of `output`. They need their group_id or record_id."""
        if self.is_in_place(self.work.manifest(output)):
            return rows
        if not by_record:
            return self.job.shuffle(rows, "group_id")

        def homes(records: pa.Table) -> pa.Table:
            return with_columns(
                records,
                {"home": pc.if_else(records[OVERSIZED_ID].is_valid(), records["record_id"], records["group_id"])},
            )

        found = self.job.lookup(rows, View(homes, self.records([])), "record_id", {"record_id": {"home": "home"}})
        return View(lambda some: some.drop_columns("home"), self.job.shuffle(found, "home"))

    def is_in_place(self, manifest: Stored) -> bool:
        return manifest[PARTITIONS] == self.job.partitions

    @cached_property
    def _placed(self) -> tuple[Shuffled, Shuffled]:
        job, path, config = self.job, self.work.path, self.config
        groups = job.shuffle(stored(path(outputs.GROUPS), schemas.GROUPS), "record_id")
        records = stored(path(outputs.CHECKED_RECORDS), records_schema(config))
        in_groups = (
            job.lookup(rows, groups, "record_id", {end: {"group_id": "group_id"}})
            for rows, end in ((records, "record_id"), (stored(path(outputs.CHECKED_LINKS), schemas.LINKS), "source"))
        )
        listed = stored(path(outputs.OVERSIZED) if self.built["oversizedGroups"] else [], schemas.OVERSIZED)
        sizes = job.lookup(listed, sizes_of(job, groups), "group_id", {"group_id": {OVERSIZED_ID: OVERSIZED_ID}})
        return place(job, next(in_groups), next(in_groups), job.keep(sizes))
