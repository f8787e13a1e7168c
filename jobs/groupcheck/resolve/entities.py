"""Turning a batch of scored groups into entities."""

import numpy as np
import pyarrow as pa

from groupcheck.resolve.splitting import record_fits, scored_groups, split_group
from groupcheck.resolve.truth import with_record_truth

_RECORD = pa.struct({"record_id": pa.string(), "entity_id": pa.string(), "whole_id": pa.string(), "fit": pa.float64()})
_CUT_PAIR = pa.struct({"source": pa.string(), "target": pa.string(), "p_same": pa.float64(), "unlinked": pa.bool_()})
# One row a group. The cut pairs are the compared ones that now lie in two entities.
REPAIRED_SCHEMA = pa.schema({"group_id": pa.string(), "records": pa.list_(_RECORD), "cut_pairs": pa.list_(_CUT_PAIR)})


def repair_rows(
    rows: pa.RecordBatch, cut: float, bolder_cut: float | None = None, votes: pa.Table | None = None
) -> pa.RecordBatch:
    """Split each scored group at the cut. An entity's id is its smallest record id.

    Rows that hold no labels are split by the model alone. With a `bolder_cut`, that one gives the entities,
    and whole_id says which of them `cut` would have left together.
    """
    if not len(rows):
        return pa.RecordBatch.from_pylist([], REPAIRED_SCHEMA)
    records, cut_pairs, start = [], [], 0
    for group in scored_groups(with_record_truth(rows), votes):
        found = split_group(group, sorted({cut, bolder_cut or cut}))
        whole, entity = found[0], found[-1]
        crossing = entity[group.a] != entity[group.b]
        records.append((start + entity, start + whole, record_fits(group)))
        # A model that was trained on groups alone sees no links, so then no pair is known to lack one.
        unlinked = ~group.linked & group.linked.any()
        cut_pairs.append([own[crossing] for own in (start + group.a, start + group.b, group.p_same, unlinked)])
        start += len(entity)
    ids = rows["record_ids"].flatten()
    entities, wholes, fits = map(np.concatenate, zip(*records, strict=True))
    a, b, p_same, unlinked = map(np.concatenate, zip(*cut_pairs, strict=True))
    columns = [
        rows["group_id"],
        _lists(records, [ids, ids.take(entities), ids.take(wholes), fits], _RECORD),
        _lists(cut_pairs, [ids.take(a), ids.take(b), p_same.astype(np.float64), unlinked], _CUT_PAIR),
    ]
    return pa.record_batch(columns, schema=REPAIRED_SCHEMA)


def _lists(by_group: list, columns: list, kind: pa.StructType) -> pa.Array:
    offsets = np.cumulative_sum([len(own[0]) for own in by_group], dtype=np.int32, include_initial=True)
    return pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(columns, fields=list(kind)))
