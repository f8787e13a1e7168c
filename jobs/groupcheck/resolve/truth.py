"""Joining what is known to rows of groups, as the last thing before training, scoring or repair uses them.

The facts are rows of schemas.KNOWLEDGE. A label says which entity a record belongs to, and so settles every pair of
labelled records. A fact about a pair settles only that pair, and outranks what the labels say of it.
"""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import as_lists, flattened, rows_of
from groupcheck.resolve.entries import Verdict
from groupcheck.store import schemas

LABELS = ("correct", "wrong", "unknown")
UNKNOWN = -1
LARGE_GROUP = 100  # a group of more records is trained on in parts, and so holds many examples
FROM_LABEL_COLUMN = "label"  # the origin of the facts that the config's records.label gives
# In training on labels, a verdict counts as much as the labelled pairs of one record in a large group.
VERDICT_WEIGHT = 12
NO_FACTS = schemas.KNOWLEDGE.empty_table()

Rows = TypeVar("Rows", pa.Table, pa.RecordBatch)


def with_record_truth(rows: Rows, facts: pa.Table = NO_FACTS) -> Rows:
    """Add the columns of schemas.RECORD_TRUTH, unless the rows already hold labels."""
    if "record_entities" in rows.schema.names:
        return rows
    ids, offsets = flattened(rows["record_ids"])
    labels = _labels_of(ids, facts)
    group = np.arange(len(rows)).repeat(np.diff(offsets))
    entities = _first_with_same_label(labels["label"].combine_chunks(), group, offsets)
    known = entities != UNKNOWN
    labelled = np.bincount(group[known], minlength=len(rows))
    distinct = np.bincount(group[entities == np.arange(len(ids)) - offsets[group]], minlength=len(rows))
    columns = [
        pa.array(LABELS).take(np.select([distinct > 1, labelled == np.diff(offsets)], [1, 0], 2)),
        labelled,
        as_lists(offsets, entities.astype(np.int32)),
        as_lists(offsets, labels["entity_size"].fill_null(0).to_numpy()),
    ]
    return _appended(rows, schemas.RECORD_TRUTH, columns)


def with_truth(rows: Rows, facts: pa.Table = NO_FACTS) -> Rows:
    """Add the columns of schemas.RECORD_TRUTH and schemas.PAIR_TRUTH, unless the rows already have them."""
    if "pair_truth" in rows.schema.names:
        return rows
    rows = with_record_truth(rows, facts)
    ids, record_offsets = flattened(rows["record_ids"])
    (a, pair_offsets), (b, _) = flattened(rows["pair_a"]), flattened(rows["pair_b"])
    group = np.arange(len(rows)).repeat(np.diff(pair_offsets))
    pairs = np.stack([a.to_numpy(), b.to_numpy()]) + record_offsets[group]

    entities = flattened(rows["record_entities"])[0].to_numpy()[pairs]
    truth = np.where((entities == UNKNOWN).any(axis=0), UNKNOWN, entities[0] == entities[1]).astype(np.int8)
    label_weights = _labels_of(ids, facts)["weight"].fill_null(1).to_numpy()
    weights = label_weights[pairs].min(axis=0) * (truth != UNKNOWN)
    places, about_pairs = _facts_on_compared_pairs(ids, pairs, facts)
    truth[places], weights[places] = about_pairs["same"].to_numpy(), about_pairs["weight"].to_numpy()

    known = np.bincount(group[truth != UNKNOWN], minlength=len(rows))
    return _appended(rows, schemas.PAIR_TRUTH, [known, as_lists(pair_offsets, truth), as_lists(pair_offsets, weights)])


def facts_from_verdicts(verdicts: Iterable[Verdict]) -> pa.Table:
    facts = [
        {"record_id": own.source, "other_id": own.target, "same": own.vote > 0}
        | {"origin": "verdict", "weight": VERDICT_WEIGHT}
        for own in verdicts
        if own.vote
    ]
    return pa.Table.from_pylist(facts, schemas.KNOWLEDGE)


def _labels_of(ids: pa.Array, facts: pa.Table) -> pa.Table:
    """The fact that labels each of these records, or a row of nulls."""
    labels = facts.filter(pc.is_null(facts["other_id"]))
    return labels.take(pc.index_in(ids, labels["record_id"].combine_chunks()))


def _first_with_same_label(labels: pa.Array, group: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """For each record, the position in its group of the first record with the same label."""
    codes = labels.dictionary_encode().indices.fill_null(UNKNOWN).to_numpy()
    keys = pa.array(group * (len(group) + 1) + codes + 1)
    return np.where(codes == UNKNOWN, UNKNOWN, rows_of(keys, keys) - offsets[group])


def _facts_on_compared_pairs(ids: pa.Array, pairs: np.ndarray, facts: pa.Table) -> tuple[np.ndarray, pa.Table]:
    """Find the facts about `pairs`, and their places among them. Of two facts about one pair, the heavier stands."""
    facts = facts.filter(pc.is_valid(facts["same"])).sort_by([("weight", "descending"), ("same", "ascending")])
    if not len(facts):
        return np.empty(0, np.int64), facts
    a, b = np.sort([rows_of(facts[end], ids) for end in ("record_id", "other_id")], axis=0)
    # A record that is not here has -1, which makes a negative key that matches no pair.
    _, places, chosen = np.intersect1d(pairs[0] * len(ids) + pairs[1], a * len(ids) + b, return_indices=True)
    return places, facts.take(chosen)


def _appended(rows: Rows, schema: pa.Schema, columns: list) -> Rows:
    for field, column in zip(schema, columns, strict=True):
        rows = rows.append_column(field, pa.array(column).cast(field.type))
    return rows
