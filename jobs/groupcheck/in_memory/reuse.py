"""Reusing an earlier run's rows for the groups that have not changed, as spark.reuse does."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.spark.reuse import KEYS, REUSED, report
from groupcheck.console import log
from groupcheck.in_memory.builder import rows_in
from groupcheck.in_memory.raw_tables import MOST_BYTES
from groupcheck.store import storage
from groupcheck.store.parquet import read_whole


def computed_or_reused(
    what: str, wanted: pa.Table, earlier: str | None, schema: pa.Schema, compute: Callable[[pa.Table], pa.Table]
) -> tuple[pa.Table, dict[str, int]]:
    """Return a row of `schema` for each of `wanted`, which has KEYS, and for the manifest how many were reused.

    `earlier` is the folder of the earlier rows. `compute` makes the columns that `wanted` lacks, and group_id.
    """
    made = pa.schema(field for field in schema if field.name == "group_id" or field.name not in wanted.column_names)
    found, changed, details = [], wanted, {}
    if earlier and sum(storage.sizes_below(earlier).values()) > MOST_BYTES:
        log.info(f"reusing nothing, as reading {earlier} would cost more than it saves")
    elif earlier:
        stored = read_whole(earlier, schema)
        same = set(rows_in(stored.select(KEYS))) & set(rows_in(wanted.select(KEYS)))
        is_same = pc.field("group_id").isin(pa.array([group for group, digest in same if digest], pa.string()))
        found, changed = [stored.filter(is_same)], wanted.filter(~is_same)
        details[REUSED] = len(found[0])
        report(what, len(found[0]), len(wanted))
    found += [compute(changed)] if len(changed) else []
    rows = pa.concat_tables([made.empty_table(), *(own.select(made.names).cast(made) for own in found)])
    rows = rows.take(pc.index_in(wanted["group_id"], rows["group_id"]))
    return pa.table([(rows if name in made.names else wanted)[name] for name in schema.names], schema=schema), details
