"""The groups that a table of groups gives."""

import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import grouped, looked_up, marks, with_columns
from groupcheck.compute.job import Job
from groupcheck.compute.stage import Routed, Shuffled, Table, View
from groupcheck.config import Config
from groupcheck.grouping import faults


def groups_as_given(job: Job, members: Table, records: Shuffled, config: Config) -> Shuffled:
    """Give every record a group, in the partition that it has in `records`.

    A record in no group gets one of its own, named by the record's id, with the prefix "record:" if that name is taken.
    """
    groups, unknown, in_several = job.map(_checked, job.shuffle(members, "record_id"), records)
    if unknown.rows:
        raise faults.unknown_members(faults.examples(job, unknown), config)
    if in_several.rows:
        raise faults.members_of_several_groups(faults.examples(job, in_several), config)
    clashes = [True]
    while any(clashes):
        taken = job.aggregate(View(lambda rows: rows.filter(rows["is_named"]), groups), ["group_id"], {})
        groups, clashes = job.map(_renamed, job.lookup(groups, taken, "group_id", {"group_id": {"taken": "group_id"}}))
    return groups


def _checked(members: pa.Table, records: pa.Table) -> tuple[Routed, Routed, Routed]:
    ids = records["record_id"]
    unknown = grouped(
        members.filter(pc.invert(pc.is_in(members["record_id"], ids.combine_chunks()))), ["record_id"], {}
    )
    named = grouped(members.filter(pc.field("group_id") != ""), ["record_id", "group_id"], {})
    in_several = grouped(named, ["record_id"], {"groups": ("group_id", "count")}).filter(pc.field("groups") > 1)
    given = looked_up(ids, named, "record_id", {"group_id": "group_id"})["group_id"]
    groups = pa.table({"record_id": ids, "group_id": pc.coalesce(given, ids), "is_named": given.is_valid()})
    return Routed(groups), Routed(unknown), Routed(in_several.select(["record_id"]))


def _renamed(groups: pa.Table) -> tuple[Routed, bool]:
    clashes = marks(pc.and_not(groups["taken"].is_valid(), groups["is_named"]))
    names = pc.if_else(clashes, pc.binary_join_element_wise("record:", groups["group_id"], ""), groups["group_id"])
    return Routed(with_columns(groups.drop_columns("taken"), {"group_id": names, "is_named": ~clashes})), bool(
        clashes.any()
    )
