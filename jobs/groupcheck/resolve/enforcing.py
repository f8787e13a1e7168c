"""The last stage of repair, which makes the rules hold in the entities.

Splitting and each single join obey the rules already. But two clusters may have joined the same third, an identifier
may lie in several entities, and a `same` brings two clusters together whole. So the entities that identifiers connect
meet in one task. Where they break a rule, they are put together again from their records, the surest ties first.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import (
    codes_of,
    grouped,
    key_codes,
    looked_up,
    rows_of,
    smallest_of,
    sorted_by,
    with_columns,
)
from groupcheck.compute.hashing import hash_rows, mix, whole
from groupcheck.compute.job import Job
from groupcheck.compute.stage import PartitionNumber, Routed, Shuffled, Table, View, by_key
from groupcheck.config.rules import Rule
from groupcheck.console import log
from groupcheck.features.members import summed_by
from groupcheck.grouping.by_group import OVERSIZED_ID
from groupcheck.resolve.rules import LABEL, Claims, Linkage, Ruled, broken_among, holders_of, pooled_by, ruled_records
from groupcheck.resolve.splitting import votes_among
from groupcheck.resolve.trees import EDGES, joined
from groupcheck.tables.values import ARROW_TYPES


def enforced(
    job: Job, rules: Sequence[Rule], tables: tuple[Table, Table, Table, Table], edges: Table, votes: pa.Table
) -> tuple[Table, Table]:
    """Return the entities, and the EDGES with those of the identifiers.

    `tables` are the entities, their clusters, the checked records and the labels, all side by side.
    """
    entities = job.keep(tables[0])
    described: Table = View(partial(_described, rules), PartitionNumber(), entities, *tables[1:])
    if identifiers := [rule.stored_as for rule in rules if rule.kind == "identifies"]:
        described = job.keep(described)
        holders = job.map(partial(_holders, identifiers), described)
        described = joined(job, described, job.keep(View(_between_holders, holders)))
    records = job.shuffle(described, "entity_id")
    edges = job.keep(edges)
    joins = Shuffled(EDGES, ())
    if edges.rows:
        placed = job.lookup(edges, records, "record_id", {"source": {"entity_id": "entity_id"}})
        joins = job.shuffle(placed, "entity_id")
    moves, added, overruled = job.map(partial(_enforced, rules, votes), records, joins)
    if count := sum(overruled):
        log.warning(
            f"warning: rules.identifies: {count:,} values lie in several entities, as verdicts, labels or other rules "
            "keep their records apart"
        )
    return View(_moved, entities, moves), View(lambda *parts: pa.concat_tables(parts), edges, added)


def _described(
    rules: Sequence[Rule], partition: int, entities: pa.Table, clusters: pa.Table, records: pa.Table, labels: pa.Table
) -> pa.Table:
    """`entity_id` is yet to become that of all the entities that identifiers connect, while `given` stays."""
    ids, of_values = records["record_id"], _hashes(records.drop_columns(["record_id", "group_id", OVERSIZED_ID]))
    added = looked_up(ids, entities, "record_id", {"entity_id": "entity_id", "given": "entity_id", "fit": "fit"})
    added |= looked_up(ids, clusters, "record_id", {"cluster": "entity_id"})
    added |= looked_up(ids, labels, "record_id", {"label": "label"})
    added["order"] = mix(of_values ^ summed_by(mix(of_values), codes_of(added["cluster"])))
    added["home"] = np.full(len(ids), partition)
    return with_columns(records.select(["record_id", "group_id", *(rule.stored_as for rule in rules)]), added)


def _hashes(values: pa.Table) -> np.ndarray:
    """They break ties, so that ids do not. Vectors would take long to spell, and are left out."""
    texts = [pc.binary_join(column, " ") for column in values.columns if column.type == ARROW_TYPES["set"]]
    return hash_rows([*texts, *(column.cast(pa.string()) for column in values.columns if not column.type.num_fields)])


def _holders(identifiers: list[str], records: pa.Table) -> Routed:
    held = pa.concat_tables(
        pa.table({"rule": pa.repeat(name, len(records)), "value": records[name], "child": records["entity_id"]})
        for name in identifiers
    )
    return by_key(grouped(held.drop_null(), held.column_names, {}), "rule", "value")


def _between_holders(held: pa.Table) -> pa.Table:
    identifier = key_codes(held, ["rule", "value"])
    pairs = pa.table({"child": held["child"], "parent": smallest_of(held["child"], identifier)})
    return pairs.filter(pc.field("child") != pc.field("parent"))


def _enforced(rules: Sequence[Rule], votes: pa.Table, records: pa.Table, joins: pa.Table) -> tuple[Routed, Routed, int]:
    """Send each record's new entity to its partition, list the identifiers' EDGES, and count those overruled."""
    ruled = ruled_records(records, rules)
    claims = _claims(records, list(ruled.values()), votes)
    held = pooled_by(records["entity_id"].to_pylist(), claims)
    broken = pa.array(broken_among(held), pa.string())
    connected = records["entity_id"].filter(pc.not_equal(records["entity_id"], records["given"]))
    records = with_columns(records, {"is_broken": pc.is_in(records["entity_id"], broken)})
    records = records.filter(pc.field("is_broken") | pc.field("entity_id").isin(whole(connected)))
    records = sorted_by(records, ["-fit", "order", "record_id"])

    ids = whole(records["record_id"])
    firsts, identified = _relinked(records, kept := [ruled[record] for record in ids.to_pylist()], joins, votes)
    entities = holders_of(
        (first, key) for first, record in zip(firsts, kept, strict=True) for key in record.identifiers
    )
    overruled = sum(len(set(of_identifier)) > 1 for of_identifier in entities)
    moves = pa.table({"record_id": ids, "entity_id": smallest_of(ids, np.array(firsts, np.int64))})
    pairs = np.array(identified, np.int64).reshape(-1, 2).T
    sides = [records[name].take(end) for name in ("record_id", "group_id", "cluster") for end in pairs]
    edges = [*sides[:2], np.ones(len(identified)), pa.repeat("rule", len(identified)), *sides[2:]]
    return Routed(moves, records["home"].to_numpy()), Routed(pa.table(edges, schema=EDGES)), overruled


def _claims(records: pa.Table, ruled: Sequence[Ruled], votes: pa.Table) -> list[Claims]:
    """Those of the rules, and those by which labels and verdicts keep an identifier from joining two records."""
    labels = records["label"].to_pylist()
    claims = [known.claims | ({LABEL: {label}} if label else {}) for known, label in zip(ruled, labels, strict=True)]
    for a, b, vote in votes_among(whole(records["record_id"]), votes).tolist():
        if vote < 0:
            claims[a]["verdict", a, b], claims[b]["verdict", a, b] = {a}, {b}
    return claims


def _relinked(
    records: pa.Table, ruled: Sequence[Ruled], joins: pa.Table, votes: pa.Table
) -> tuple[list[int], list[tuple[int, int]]]:
    """Return the first record of each record's entity, and the pairs that identifiers merged. Earlier records win."""
    ids, linkage = whole(records["record_id"]), Linkage(_claims(records, ruled, votes))
    given, clusters, labels, fits, is_broken = (
        records[name].to_pylist() for name in ("given", "cluster", "label", "fit", "is_broken")
    )
    everyone, parts = range(len(ids)), list(zip(given, clusters, strict=True))
    identifiers = [(record, key) for record in everyone for key in ruled[record].identifiers]

    linkage.gather(holders_of((record, given[record]) for record in everyone if not is_broken[record]))
    linkage.gather(((a, b) for a, b, vote in votes_among(ids, votes).tolist() if vote > 0), force=True)
    linkage.gather(holders_of((record, (given[record], label)) for record, label in enumerate(labels) if label), True)
    # Of two records that conflict, an identifier goes to the one that the model chose.
    identified = linkage.gather(holders_of((record, (given[record], key)) for record, key in identifiers))
    identified += linkage.gather(holders_of(identifiers))
    # An oversized group has no scores to split it by, so one that breaks a rule falls into single records.
    held = pooled_by(parts, (known.claims for known in ruled))
    shattered = {part for part, fit in zip(parts, fits, strict=True) if fit is None} & {*broken_among(held)}
    linkage.gather(holders_of((record, part) for record, part in enumerate(parts) if part not in shattered))
    a, b = (rows_of(joins[end], ids) for end in ("source", "target"))
    for join in np.lexsort((b, a, -joins["p_same"].to_numpy())).tolist():
        if min(a[join], b[join]) >= 0 and given[a[join]] == given[b[join]]:
            linkage.merge(int(a[join]), int(b[join]))
    return linkage.firsts(), identified


def _moved(entities: pa.Table, moves: pa.Table) -> pa.Table:
    found = looked_up(entities["record_id"], moves, "record_id", {"entity_id": "entity_id"})["entity_id"]
    return with_columns(entities, {"entity_id": pc.coalesce(found, entities["entity_id"])})
