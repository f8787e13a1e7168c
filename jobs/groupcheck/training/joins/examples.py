"""Writing the join network's examples: the suitors of the clusters that the group model leaves."""

from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import grouped, key_codes, marks, with_columns
from groupcheck.compute.hashing import mix, whole
from groupcheck.compute.job import Job
from groupcheck.compute.stage import Table, View
from groupcheck.console import log
from groupcheck.features.members import LOW_BITS, of_cluster
from groupcheck.grouping.by_group import ByGroup
from groupcheck.models.file import ModelFile
from groupcheck.models.on_partitions import can_put_back, scored_dataset
from groupcheck.resolve.binding import votes_between
from groupcheck.resolve.joining import Suitors, bolder
from groupcheck.resolve.repairing import Repairer
from groupcheck.resolve.suitors import Wanted
from groupcheck.resolve.verdicts import NO_VERDICTS, Settled, records_of
from groupcheck.store import schemas
from groupcheck.store.outputs import MODEL, SPLITS
from groupcheck.store.parquet import STREAMED_ROW_GROUP_BYTES
from groupcheck.store.schemas import JOIN_KEY
from groupcheck.training.groups.plan import GroupPlan
from groupcheck.training.joins.plan import JoinPlan

# With more labelled records than this, the join network gets a sample of the clusters, which bounds its cost.
ENOUGH_RECORDS = 300_000
ENOUGH_VERDICTS = 5000  # likewise; the latest are taken


def plan_joins(groups: ByGroup, plan: GroupPlan, verdicts: Settled, folder: str) -> JoinPlan:
    """Write the examples into `folder`, which holds the group model. The split is blind to labels and answers."""
    job, model, blind, repairer = (
        groups.job,
        ModelFile.load(f"{folder}/{MODEL}"),
        Repairer(groups, False),
        Repairer(groups),
    )
    cuts = model.cut, bolder(model.cut) if can_put_back(model, groups.config) and not plan.is_self_taught else model.cut
    clustered = blind.split(blind.with_labels(scored_dataset(groups, model)), cuts, NO_VERDICTS.votes()).clustered
    features = model.features.with_encoders_of(groups.config)
    members = repairer.members(clustered, features, verdicts, groups.table(SPLITS, schemas.SPLITS))
    one_in = max(-(-sum(job.map(len, repairer.labels)) // ENOUGH_RECORDS), 1)
    votes = _votes_between_clusters(job, verdicts, members.table)
    answered = pa.array({cluster for pair in votes for cluster in pair}, pa.string())

    def is_example(clusters: pa.StructArray) -> np.ndarray:
        is_drawn = mix(clusters.field("order").to_numpy() >> LOW_BITS) % np.uint64(one_in) == 0
        return (clusters.field("labelled").to_numpy() > 0) & is_drawn

    def in_validation(rows: pa.Table) -> int:
        is_counted = is_example(whole(rows["cluster"])) & marks(pc.equal(of_cluster(rows, "split"), "validation"))
        return len(rows["label"].filter(is_counted).drop_null())

    rows = repairer.suitors(
        members, features, lambda clusters: is_example(clusters) | marks(pc.is_in(clusters.field("id"), answered))
    )
    suitors = job.write(rows, path := f"{folder}/suitors", schemas.SUITORS, STREAMED_ROW_GROUP_BYTES)
    labelled, covered = 0, {}
    if not plan.is_self_taught:
        labelled, covered = (
            sum(job.map(in_validation, members.table)),
            count_covered(job, members.table, suitors, is_example),
        )
        if covered["misses"]:
            log.info("the candidates cover {covered:,} of the {misses:,} misses that the labels show".format(**covered))
    return JoinPlan(groups.work.root, f"{folder}/{MODEL}", path, plan.training, labelled, covered, votes)


def count_covered(job: Job, members: Table, suitors: Table, wanted: Wanted) -> dict[str, int]:
    """Count the `wanted` misses, and those that have a true suitor in another group. No model can join the others.

    A miss is a cluster whose label is also that of a cluster in another group, with the same join key.
    """

    def described(rows: pa.Table, of_suitors: pa.Table) -> pa.Table:
        found = Suitors(of_suitors)
        covered = found.own.field("id").filter(found.agree_on("label") & ~found.agree_on("group_id"))
        rows = rows.filter(pc.equal(rows["label"], of_cluster(rows, "label")))
        added = {name: of_cluster(rows, name) for name in ("id", "group_id")} | {
            "wanted": wanted(whole(rows["cluster"]))
        }
        rows = with_columns(
            rows.select(["label", JOIN_KEY]), added | {"covered": pc.is_in(added["id"], covered)}
        ).drop_null()
        return grouped(rows, rows.column_names, {})

    def count(clusters: pa.Table) -> dict[str, int]:
        entity, part = key_codes(clusters, ["label", JOIN_KEY]), key_codes(clusters, ["label", JOIN_KEY, "group_id"])
        misses = clusters.filter((np.bincount(entity)[entity] > np.bincount(part)[part]) & marks(clusters["wanted"]))
        return {"misses": len(misses["id"].unique()), "covered": len(misses.filter(misses["covered"])["id"].unique())}

    return dict(job.total(count, job.shuffle(View(described, members, suitors), "label")))


def _votes_between_clusters(job: Job, verdicts: Settled, members: Table) -> dict[tuple[str, str], int]:
    if not verdicts.decisive:
        return {}
    named = job.about(members, records_of(verdicts.decisive))
    cluster_of = dict(zip(named["record_id"].to_pylist(), of_cluster(named, "id").to_pylist(), strict=True))
    # The records of an oversized group are in no cluster.
    across = (
        verdict for verdict in verdicts.decisive if len({cluster_of.get(end) for end in verdict.pair} - {None}) == 2
    )
    return votes_between(islice(across, ENOUGH_VERDICTS), cluster_of)
