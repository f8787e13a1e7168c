"""Measuring drift from the previous run."""

import numpy as np
import pyarrow as pa

from groupcheck.compute.job import Job, stored
from groupcheck.compute.stage import Table
from groupcheck.config import parse_config
from groupcheck.console import log
from groupcheck.drift import Drift
from groupcheck.drift.comparison import Overlap, against_previous
from groupcheck.drift.data_summary import DataSummary, Quotes
from groupcheck.drift.summarizing import summarize, summarize_sizes
from groupcheck.errors import InputError
from groupcheck.grouping.by_group import ByGroup
from groupcheck.resolve.entity_ids import overlaps
from groupcheck.store import schemas, storage
from groupcheck.store.formats import Stored
from groupcheck.store.outputs import GROUPS, INPUTS
from groupcheck.store.previous import Previous
from groupcheck.store.workdir import WorkDir


def stored_summary(job: Job, work: WorkDir, manifest: Stored, groups: str | None = None) -> tuple[DataSummary, Quotes]:
    """The data summary in an output's manifest.

    Format version 1 stored none, so then it is computed, as far as the run's input is still there. Failing that, it
    has only the sizes of the groups, from groups/ or from the folder `groups`.
    """
    if manifest["dataSummary"]:
        return manifest["dataSummary"], manifest["commonValues"]
    try:
        inputs = [work.verify(output) for output in (INPUTS, GROUPS)]
    except InputError:
        inputs = []
    if inputs and all(built["lineage"].items() <= manifest["lineage"].items() for built in inputs):
        return summarize(ByGroup(job, work, inputs[1], parse_config(inputs[1]["config"], work.path(GROUPS))))
    log.info(f"{work.path(INPUTS)} no longer holds the earlier input, so its links and fields are not compared")
    if not groups:
        work.verify(GROUPS)
    return summarize_sizes(job, stored(groups or work.path(GROUPS), schemas.GROUPS)), {}


def drift_since(
    job: Job, previous: Previous, entities: Table, shared: Table, details: Stored, quotes: Quotes
) -> list[Drift]:
    """`details` will go into this run's manifest. `shared` are the overlaps of the two runs' entities."""
    manifest = previous.manifest()
    then = stored_summary(job, WorkDir(storage.parent(previous.path)), manifest, previous.path)[0]
    # Another model scores differently, and another cut splits differently, with nothing wrong upstream. The matcher's
    # groups depend on neither.
    same_model = details["model"] is not None and manifest["model"] == details["model"]
    if not same_model:
        then.pop("groupScores", None)
    same_cuts = all(manifest.get(name) == details.get(name) for name in ("cut", "joinCut"))
    if not (by_entity := same_model and same_cuts):
        shared = overlaps(job, entities, stored(previous.path, schemas.GROUPS), "group_id")
    found = job.total(_count_moved, shared)
    overlap = Overlap(found["shared"], found["moved"], found["squares"], "entity" if by_entity else "group")
    return against_previous(then, details["dataSummary"], quotes, overlap)


def _count_moved(shared: pa.Table) -> dict[str, int]:
    """A set of records stayed if it is over half of both its old and its new cluster."""
    count, *totals = (shared[name].to_numpy() for name in ("records", "previous_entity_id_total", "entity_id_total"))
    moved = count[2 * count <= np.maximum(*totals)]
    return {"shared": int(count.sum()), "moved": int(moved.sum()), "squares": int((moved**2).sum())}
