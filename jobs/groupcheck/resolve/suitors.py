"""Comparing the candidates, and gathering each cluster's suitors into one row."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from groupcheck.compute.arrow import as_lists, codes_of, order_by, with_columns
from groupcheck.compute.hashing import distinct, offsets_of, spans, whole
from groupcheck.compute.job import Job
from groupcheck.compute.stage import Routed, View
from groupcheck.features import search
from groupcheck.features.cluster_pairs import compare_clusters
from groupcheck.features.members import LOW_BITS, fields_of_members, of_cluster
from groupcheck.features.pairs import Pairs
from groupcheck.features.state import FeatureState
from groupcheck.resolve.rules import Ruled, conflict, from_text, pooled_by, to_text
from groupcheck.store.schemas import CLUSTER_PAIRS, REVERSED, SUITOR, SUITORS

MOST_SUITORS = 64
Wanted = Callable[[pa.StructArray], np.ndarray]  # marks some of these schemas.CLUSTER


def with_claims(members: pa.Table, ruled: Mapping[str, Ruled]) -> pa.Table:
    """Give each member the claims of its cluster, so that two clusters that conflict are never compared."""
    clusters = of_cluster(members, "address").to_pylist()
    held = pooled_by(clusters, (ruled[record].claims for record in members["record_id"].to_pylist()))
    packed = {cluster: to_text(claims) for cluster, claims in held.items()}
    return with_columns(members, {"claims": pa.array(map(packed.get, clusters), pa.large_string())})


def suitor_rows(job: Job, found: search.Candidates, state: FeatureState, wanted: Wanted) -> View:
    """A row of schemas.SUITORS for each `wanted` cluster that has any, in the cluster's partition."""
    return View(_gathered, job.map(partial(_compared, state, wanted), *found))


def _compared(state: FeatureState, wanted: Wanted, pairs: pa.Table, members: pa.Table) -> Routed:
    (a, b), is_wanted = search.pairs_among(pairs, members), wanted(whole(members["cluster"]))
    if not (kept := (is_wanted[a] | is_wanted[b]) & ~_are_ruled_out(members, a, b)).any():
        return Routed(CLUSTER_PAIRS.empty_table())
    linked, scores = (pairs[name].to_numpy()[kept] for name in ("linked", "score"))
    rows = compare_clusters(members, fields_of_members(members, state), Pairs(a[kept], b[kept]), linked, scores, state)
    reverse = rows.select([REVERSED.get(name, name) for name in rows.column_names]).rename_columns(rows.column_names)
    both = pa.concat_tables([rows, reverse])
    # Capped here already, so that a cluster with very many suitors makes no large task.
    chosen = _first_suitors(both)
    chosen = chosen[wanted(whole(both["own"]))[chosen]]
    return Routed((both := both.take(chosen)), whole(both["own"]).field("address").to_numpy() >> LOW_BITS)


def _are_ruled_out(members: pa.Table, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if "claims" not in members.column_names:
        return np.zeros(len(a), bool)
    packed = whole(members["claims"]).dictionary_encode()
    claims, number = list(map(from_text, packed.dictionary.to_pylist())), packed.indices.to_numpy()
    pairs = zip(number[a].tolist(), number[b].tolist(), strict=True)
    return np.array([bool(conflict(claims[one], claims[other])) for one, other in pairs], bool)


def _first_suitors(rows: pa.Table) -> np.ndarray:
    """The rows of each cluster's suitors with the most pairs, by the cluster's address and then in that order."""
    own, other = whole(rows["own"]), whole(rows["other"])
    cluster, tie = distinct(own.field("address").to_numpy())[1], distinct(other.field("order").to_numpy())[1]
    by_merit = order_by(-rows["pairs"].to_numpy(), -other.field("size").to_numpy(), tie)
    return by_merit[order_by(cluster[by_merit])][spans(0, np.bincount(cluster)) < MOST_SUITORS]


def _gathered(rows: pa.Table) -> pa.Table:
    chosen, own = _first_suitors(rows), whole(rows["own"])
    offsets = offsets_of(np.bincount(codes_of(own.field("address").to_numpy()[chosen])))
    own = own.take(chosen[offsets[:-1]])
    suitors = pa.StructArray.from_arrays([whole(rows[name]).take(chosen) for name in SUITOR.names], fields=list(SUITOR))
    return pa.table([own.field("order"), own.field("split"), own, as_lists(offsets, suitors)], schema=SUITORS)
