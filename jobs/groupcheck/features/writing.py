"""Writing the files of groupDataset/, one for each partition."""

import numpy as np
import pyarrow as pa

from groupcheck.compute.arrow import looked_up, with_columns
from groupcheck.compute.stage import PartitionNumber, Routed, Table, View
from groupcheck.features import search
from groupcheck.features.dataset import feature_rows
from groupcheck.features.field import fields_of
from groupcheck.features.look_alikes import as_whole_groups
from groupcheck.features.members import members_of
from groupcheck.features.state import FeatureState
from groupcheck.grouping.by_group import IS_COMPARED, ByGroup
from groupcheck.store import schemas
from groupcheck.store.parquet import STREAMED_ROW_GROUP_BYTES, write_part


def with_splits(groups: ByGroup, splits: Table) -> View:
    """The records of the groups that are compared, each with its group's split or else null."""

    def joined(records: pa.Table, of_groups: pa.Table) -> pa.Table:
        records = records.filter(IS_COMPARED)
        return with_columns(records, looked_up(records["group_id"], of_groups, "group_id", {"split": "split"}))

    return View(joined, groups.records(), splits)


def write_dataset(
    groups: ByGroup, splits: Table, state: FeatureState, folder: str, searched: bool
) -> search.Searchable | None:
    """If the groups are to be `searched` for look-alikes, also prepare that, while their values are tokenised."""

    def write(partition: int, records: pa.Table, links: pa.Table, file: str) -> tuple[Routed, ...] | None:
        rows = feature_rows(records, fields := fields_of(records, state), links, state)
        write_part(
            file,
            with_columns(rows, {"bucket": np.full(len(rows), partition)}),
            schemas.DATASET,
            STREAMED_ROW_GROUP_BYTES,
        )
        if not searched:
            return None
        del rows
        return search.searchable(
            members_of(as_whole_groups(records), partition, fields, state), fields, links[:0], state
        )

    found = groups.job.map(
        write, PartitionNumber(), with_splits(groups, splits), groups.links, groups.job.files(folder)
    )
    return search.Searchable(*found) if searched else None
