"""Writing groupDataset/ for a small input."""

import os
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.spark import reuse, tables
from groupcheck.compute.spark.group_dataset import BUCKET_RECORDS, WrittenDataset, bucket_count
from groupcheck.config import Config
from groupcheck.config.flags import Arguments
from groupcheck.features import state
from groupcheck.features.dataset import feature_rows
from groupcheck.features.state import FeatureState
from groupcheck.in_memory import held_out
from groupcheck.in_memory.like_spark import cells_of, xxhash64
from groupcheck.in_memory.reuse import computed_or_reused
from groupcheck.in_memory.summary import summarize
from groupcheck.resolve.knowledge import ROW_GROUP_BYTES
from groupcheck.resolve.truth import FROM_LABEL_COLUMN
from groupcheck.store import schemas, storage
from groupcheck.store.outputs import CHECKED_LINKS, CHECKED_RECORDS, DATASET, GROUPS, KNOWLEDGE, OVERSIZED, SPLITS
from groupcheck.store.parquet import read_whole, write_whole
from groupcheck.store.schemas import field_column
from groupcheck.store.workdir import WorkDir


def write_dataset(
    work: WorkDir, arguments: Arguments, config: Config, features: FeatureState | None, folder: str
) -> WrittenDataset:
    groups = read_whole(work.path(GROUPS), schemas.GROUPS)
    records = _beside(read_whole(work.path(CHECKED_RECORDS), tables.records_schema(config.field_types)), groups)
    links = _beside(read_whole(work.path(CHECKED_LINKS), schemas.LINKS), groups.rename_columns(["source", "group_id"]))
    oversized = read_whole(work.path(OVERSIZED), schemas.OVERSIZED) if storage.exists(work.path(OVERSIZED)) else None
    members = records if oversized is None else records.filter(~pc.field("group_id").isin(oversized["group_id"]))
    features = features or _fit_features(records, config)
    located = features.with_encoders_of(config)
    basis = reuse.basis_of(located.fingerprint())

    splits = held_out.assign_splits(members, config.merge is not None)
    buckets = bucket_count(len(records), os.cpu_count() or 1)
    bucket_of = {group: xxhash64("bucket", group) % buckets for group in groups["group_id"].unique().to_pylist()}
    of_records = _digests(members, ["record_id", *map(field_column, config.field_types)])
    of_links = _digests(links, schemas.LINKS.names)
    wanted_rows = (
        (group, xxhash64(basis, xxhash64(of_records[group], of_links.get(group))), splits[group], bucket_of[group])
        for group, size in Counter(members["group_id"].to_pylist()).items()
        if size > 1
    )
    schema = schemas.with_digest(schemas.DATASET)
    wanted = tables.table_of(wanted_rows, pa.schema(map(schema.field, [*reuse.KEYS, "split", "bucket"])))

    def rows_of(some: pa.Table) -> pa.Table:
        own_records, own_links = (own.filter(pc.is_in(own["group_id"], some["group_id"])) for own in (members, links))
        return feature_rows(_beside(own_records, some.select(["group_id", "split"])), own_links, located)

    def compute(changed: pa.Table) -> pa.Table:
        at_once = -(-len(wanted) * BUCKET_RECORDS[1] // len(members))  # groups, to bound the memory as on Spark
        return pa.concat_tables(rows_of(changed[at : at + at_once]) for at in range(0, len(changed), at_once))

    earlier = reuse.earlier_output(work, arguments, DATASET, basis)
    wanted = wanted.sort_by([("bucket", "ascending"), ("group_id", "ascending")])
    rows, reused = computed_or_reused("features", wanted, earlier, schema, compute)
    write_whole(work.staged(folder, DATASET), rows, tables.STREAMED_ROW_GROUP_BYTES)
    if config.merge:
        write_whole(work.staged(folder, SPLITS), tables.table_of(splits.items(), schemas.SPLITS))
    write_whole(work.staged(folder, KNOWLEDGE), _facts_from_labels(records, bucket_of), ROW_GROUP_BYTES)
    counts = held_out.count_groups(members, splits)
    return WrittenDataset(features, buckets, counts, *summarize(records, links, config), {reuse.BASIS: basis} | reused)


def _beside(rows: pa.Table, values: pa.Table) -> pa.Table:
    """Look each row up in the first column of `values`, and add the second. Arrow's join cannot carry lists."""
    key, name = values.column_names
    return rows.append_column(name, values[name].take(pc.index_in(rows[key], values[key])))


def _fit_features(records: pa.Table, config: Config) -> FeatureState:
    counted = pa.table(
        state.count_tokens(pa.concat_batches(records.to_batches()), config.field_types, config.not_placeholders)
    )
    common = counted.filter(pc.field("count") > state.UNLISTED_COUNT)
    commonest = common.sort_by([("count", "descending"), ("token", "ascending")])[: state.MAX_TOKENS]
    return state.fitted(config, len(records), commonest)


def _digests(rows: pa.Table, names: list[str]) -> dict[str, int]:
    """For each group, its rows' spark.reuse.digest_of, combined."""
    found = defaultdict[str, int](int)
    columns = [cells_of(rows[name]) for name in names]
    for group, *cells in zip(rows["group_id"].to_pylist(), *columns, strict=True):
        sizes = (-1 if own is None else len(own) if isinstance(own, list | np.ndarray) else 0 for own in cells)
        found[group] ^= xxhash64(*cells, *sizes)
    return found


def _facts_from_labels(records: pa.Table, bucket_of: dict[str, int]) -> pa.Table:
    labelled = records.select(["record_id", "label", "group_id"]).drop_null().to_pydict()
    sizes = Counter(labelled["label"])
    facts = (
        (own, label, sizes[label], None, None, FROM_LABEL_COLUMN, 1, bucket_of[group])
        for own, label, group in zip(*labelled.values(), strict=True)
    )
    return tables.table_of(facts, schemas.KNOWLEDGE).sort_by("bucket")
