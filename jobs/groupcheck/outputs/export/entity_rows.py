"""One row an entity.

An entity's records may lie anywhere in the input. So the rows are dealt into buckets of whole entities, and each
bucket is small enough to choose from in memory.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from groupcheck.outputs.export import record_table
from groupcheck.outputs.export.choosing import Chooser
from groupcheck.outputs.export.database import Database
from groupcheck.outputs.export.record_table import RecordTable
from groupcheck.outputs.export.spool import Spool, Ticket
from groupcheck.outputs.export.threads import in_threads

# An entity is known by its first row. A record that the run did not see is an entity of its own.
_MEMBERS = """
CREATE TABLE members AS
WITH keyed AS NOT MATERIALIZED (
    SELECT *, entity_id IS NULL AS is_new, coalesce(entity_id, record_id, chr(0) || row) AS key FROM placed
), firsts AS (
    SELECT is_new, key, min(row) AS entity, count(*) AS size FROM keyed GROUP BY is_new, key
), buckets AS (
    SELECT *, (sum(size) OVER (ORDER BY entity))::BIGINT // {rows_in_a_bucket} AS bucket FROM firsts
)
SELECT row, record_id, entity_id, entity, bucket FROM keyed JOIN buckets USING (is_new, key) ORDER BY row
"""


def entity_rows(
    database: Database, records: RecordTable, chooser: Chooser, spool: Spool
) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Yield each entity's id and number of records, beside its values, in the order of the entities' first rows."""
    rows_in_a_bucket = max(record_table.CHUNK_BYTES * records.rows // max(records.bytes, 1), 1)
    database.run(_MEMBERS.format(rows_in_a_bucket=rows_in_a_bucket))
    buckets = sorted(_deal(database, records, spool).items())
    return in_threads(chooser.choose, (pa.concat_tables(map(spool.get, tickets)) for _, tickets in buckets))


def _deal(database: Database, records: RecordTable, spool: Spool) -> dict[int, list[Ticket]]:
    buckets = defaultdict(list)
    for start, chunk in records.chunks(json_as_text=True):
        members = database.query("FROM members WHERE row >= ? AND row < ? ORDER BY row", start, start + len(chunk))
        rows = pa.table(chunk.columns + members.columns, names=chunk.column_names + members.column_names)
        rows = rows.take(np.argsort(members["bucket"].to_numpy(), kind="stable"))
        for bucket, first, count in zip(*np.unique(rows["bucket"], return_index=True, return_counts=True), strict=True):
            buckets[int(bucket)].append(spool.put(rows.slice(first, count)))
    return buckets
