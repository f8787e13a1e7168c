"""The table that the search for joins starts from: each record's values, beside a description of its cluster."""

import numpy as np
import pyarrow as pa

from groupcheck.compute.arrow import codes_of, first_of_each, matrix_rows, ranks_within
from groupcheck.compute.hashing import hash_strings, mix, utf8_bytes, whole
from groupcheck.features.field import Field, fields_of
from groupcheck.features.information import information
from groupcheck.features.state import FeatureState
from groupcheck.features.value_hashes import record_hashes, rule_hashes
from groupcheck.store.schemas import CLUSTER, JOIN_KEY, field_column

# A cluster's address has its partition above these bits, and a record's node has a hash of its values.
LOW_BITS = 32


def members_of(records: pa.Table, partition: int, fields: list[Field], state: FeatureState | None) -> pa.Table:
    """Return record_id, label, join_key, the fields, `cluster` (schemas.CLUSTER) and `node`, a hash of the record.

    `records` are whole groups, with entity_id (the cluster), whole_id, split, label, entity_size and perhaps their
    `mention` in the verdicts. Joining by labels alone needs no `state`, and then the fields are left out.
    """
    count, group, cluster = len(records), codes_of(records["group_id"]), codes_of(records["entity_id"])
    join_keys = records[JOIN_KEY] if JOIN_KEY in records.column_names else pa.repeat("", count)
    of_values = record_hashes(fields, count) ^ hash_strings(whole(join_keys)) ^ rule_hashes(records)
    of_values ^= hash_strings(whole(records["label"])) * records["label"].is_valid().to_numpy()
    if "mention" in records.column_names:
        of_values ^= records["mention"].fill_null(0).to_numpy().astype(np.uint64)
    # Nodes break ties. So what is known of a record and of those around it decides, and ids only between true equals.
    around = mix(of_values ^ summed_by(mix(of_values), cluster) ^ mix(summed_by(of_values, group)))
    node = (around >> LOW_BITS << LOW_BITS | hash_strings(whole(records["record_id"])) >> LOW_BITS).view(np.int64)

    is_labelled, label = records["label"].is_valid().to_numpy(), codes_of(cluster * count + codes_of(records["label"]))
    majority = np.bincount(label)[label] * is_labelled
    votes = pa.table({"cluster": cluster, "majority": majority, "label": records["label"]})
    commonest = first_of_each(cluster, ranks_within(votes, ["cluster"], ["-majority", "-label"]), 1)
    fullest, order = np.zeros(len(commonest)), np.full(len(commonest), np.iinfo(np.int64).max)
    np.minimum.at(order, cluster, node)
    if state and state.marks_bridges:  # otherwise no cluster is taken to be sparse
        np.maximum.at(fullest, cluster, information(fields, state, count))
    described = {
        "id": records["entity_id"].take(commonest),
        "address": partition << LOW_BITS | np.arange(len(commonest)),
        "order": order,
        "size": np.bincount(cluster),
        "group_size": np.bincount(group)[group[commonest]],
        "labelled": np.bincount(cluster[is_labelled], minlength=len(commonest)),
        "majority": majority[commonest],
        "entity_size": records["entity_size"].take(commonest).fill_null(0),
        "information": fullest,
    }
    clusters = pa.table(
        {name: described[name] if name in described else records[name].take(commonest) for name in CLUSTER.names}
    )
    columns = {
        name: records[name] for name in ("record_id", "label", *map(field_column, state.fields if state else ()))
    }
    # A record is compared in many tasks, so its texts are encoded only here.
    for name, field in zip(state.fields if state else (), fields, strict=True):
        if field.kind == "text" and field.vectors is not None:
            columns[_encoded(name)] = matrix_rows(np.arange(count + 1), field.vectors)
    of_clusters = pa.StructArray.from_arrays(list(map(whole, clusters.columns)), fields=list(CLUSTER)).take(cluster)
    return pa.table(columns | {JOIN_KEY: join_keys, "node": node, "cluster": of_clusters})


def fields_of_members(members: pa.Table, state: FeatureState) -> list[Field]:
    encoded = {
        name: utf8_bytes(whole(members[_encoded(name)]))[0].view("<f4").reshape(-1, len(encoder.probe))
        for name, encoder in state.encoders.items()
    }
    return fields_of(members, state, encoded)


def of_cluster(members: pa.Table, name: str) -> pa.Array:
    return whole(members["cluster"]).field(name)


def summed_by(hashes: np.ndarray, owners: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(hashes), np.uint64)
    np.add.at(sums, owners, hashes)
    return sums[owners]


def _encoded(name: str) -> str:
    return f"encoded_{field_column(name)}"
