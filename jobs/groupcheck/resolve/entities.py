"""Splitting a partition's scored groups into clusters. A cluster's id is its smallest record id."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import flattened, looked_up, smallest_of
from groupcheck.grouping.by_group import OVERSIZED_ID
from groupcheck.resolve.splitting import (
    JUDGED_CORRECT,
    as_one_graph,
    record_fits,
    scored_groups,
    split_group,
    votes_among,
)
from groupcheck.store.schemas import ENTITIES

# `whole_id` names the cluster that the record would be in at the plain cut, if a bolder one gave its entity_id.
CLUSTERED = pa.schema([*ENTITIES, ("whole_id", pa.string())])


class Split(NamedTuple):
    records: pa.Table  # record_id, entity_id, whole_id and fit
    cut_pairs: pa.Table  # the compared pairs that now lie in two clusters: source, target, p_same and unlinked


def may_be_split(rows: pa.Table, votes: pa.Table) -> np.ndarray:
    """Mark the scored groups that the model doubts, that labels prove wrong, or that a verdict speaks of."""
    ids, starts = flattened(rows["record_ids"])
    is_open = (rows["p_correct"].to_numpy() < JUDGED_CORRECT) | pc.equal(rows["label"], "wrong").to_numpy()
    is_open[starts.searchsorted(votes_among(ids, votes)[:, 0], "right") - 1] = True
    return is_open


def split_groups(rows: pa.Table, cut: float, bolder_cut: float, votes: pa.Table) -> Split:
    """`rows` are scored groups with their schemas.RECORD_TRUTH."""
    ids, starts, pairs = as_one_graph(rows)
    group, is_open = np.arange(len(rows)).repeat(np.diff(starts)), may_be_split(rows, votes)
    whole, entity = starts[group], starts[group]
    for start, scored in zip(starts[:-1][is_open].tolist(), scored_groups(rows.filter(is_open), votes), strict=True):
        found = split_group(scored, sorted({cut, bolder_cut}))
        whole[start : start + len(found[0])] += found[0]
        entity[start : start + len(found[0])] += found[-1]
    names = {"entity_id": smallest_of(ids, entity), "whole_id": smallest_of(ids, whole)}
    crossing = entity[pairs.a] != entity[pairs.b]
    # A model that was trained on groups alone sees no links, so then no pair is known to lack one.
    has_links = np.bincount(group[pairs.a[pairs.linked]], minlength=len(rows)) > 0
    ends = ids.take(pairs.a[crossing]), ids.take(pairs.b[crossing])
    cut_pairs = {
        "source": pc.min_element_wise(*ends),
        "target": pc.max_element_wise(*ends),
        "p_same": pairs.p_same[crossing].astype(np.float64),
        "unlinked": ~pairs.linked[crossing] & has_links[group[pairs.a[crossing]]],
    }
    return Split(pa.table({"record_id": ids, **names, "fit": record_fits(pairs)}), pa.table(cut_pairs))


def clustered(records: pa.Table, split: pa.Table) -> pa.Table:
    """Give every record its cluster, in a row of CLUSTERED.

    A record that is alone in its group has a fit of 1. An oversized group stays one, and its records have no fit.
    """
    ids, oversized = records["record_id"], records[OVERSIZED_ID]
    found = looked_up(ids, split, "record_id", {name: name for name in ("entity_id", "whole_id", "fit")})
    entity_id, whole_id = (pc.coalesce(oversized, found[name], ids) for name in ("entity_id", "whole_id"))
    fit = pc.if_else(oversized.is_valid(), None, found["fit"].fill_null(1.0))
    return pa.table([ids, records["group_id"], entity_id, fit, whole_id], schema=CLUSTERED)
