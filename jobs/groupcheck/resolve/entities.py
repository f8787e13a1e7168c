"""Splitting a partition's scored groups into clusters. A cluster's id is its smallest record id."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import looked_up, smallest_of
from groupcheck.grouping.by_group import OVERSIZED_ID
from groupcheck.resolve.doubts import Ladder, doubts_in
from groupcheck.resolve.rules import RuledRecords, broken_among, pooled_by
from groupcheck.resolve.splitting import (
    JUDGED_CORRECT,
    as_one_graph,
    record_fits,
    votes_among,
)
from groupcheck.store.schemas import ENTITIES

# `whole_id` names the cluster that the record would be in at the plain cut, if a bolder one gave its entity_id.
CLUSTERED = pa.schema([*ENTITIES, ("whole_id", pa.string())])


class Split(NamedTuple):
    records: pa.Table  # record_id, entity_id, whole_id and fit
    cut_pairs: pa.Table  # the compared pairs that now lie in two clusters: source, target, p_same and unlinked
    doubts: pa.Table  # resolve.doubts.DOUBTS


def at_stake(rows: pa.Table) -> np.ndarray:
    """How many records of each scored group may be in the wrong entity. It is negative if its labels settle that."""
    size, labelled = rows["size"].to_numpy(), rows["labelled"].to_numpy()
    return np.where(labelled < size, size * (1 - rows["p_correct"].to_numpy()), -1)


def split_groups(
    rows: pa.Table, cut: float, bolder_cut: float, votes: pa.Table, least_stake: float, ruled: RuledRecords = None
) -> Split:
    """`rows` are scored groups with their schemas.RECORD_TRUTH.

    A group that stays whole is searched for doubts only if a verdict speaks of it, or it has `least_stake`.
    """
    ids, starts, pairs = as_one_graph(rows, ruled)
    group = np.arange(len(rows)).repeat(np.diff(starts))
    is_open = (rows["p_correct"].to_numpy() < JUDGED_CORRECT) | pc.equal(rows["label"], "wrong").to_numpy()
    is_open[starts.searchsorted(votes_among(ids, votes)[:, 0], "right") - 1] = True
    is_open |= at_stake(rows) >= least_stake
    is_open[broken_among(pooled_by(group, (record.claims for record in pairs.ruled)))] = True
    ladder = Ladder.of(open_rows := rows.filter(is_open), cut, bolder_cut, votes, ruled)
    whole, entity, places = starts[group], starts[group], np.flatnonzero(is_open[group])
    whole[places], entity[places] = places[ladder.at(cut)], places[ladder.at(bolder_cut)]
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
    records = pa.table({"record_id": ids, **names, "fit": record_fits(pairs)})
    return Split(records, pa.table(cut_pairs), doubts_in(open_rows, ladder, cut, votes, ruled))


def clustered(records: pa.Table, split: pa.Table) -> pa.Table:
    """Give every record its cluster, in a row of CLUSTERED.

    A record that is alone in its group has a fit of 1. An oversized group stays one, and its records have no fit.
    """
    ids, oversized = records["record_id"], records[OVERSIZED_ID]
    found = looked_up(ids, split, "record_id", {name: name for name in ("entity_id", "whole_id", "fit")})
    entity_id, whole_id = (pc.coalesce(oversized, found[name], ids) for name in ("entity_id", "whole_id"))
    fit = pc.if_else(oversized.is_valid(), None, found["fit"].fill_null(1.0))
    return pa.table([ids, records["group_id"], entity_id, fit, whole_id], schema=CLUSTERED)
