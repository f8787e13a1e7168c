"""One row an entity.

An entity's records may lie anywhere in the input. So the rows are dealt into buckets of whole entities, and each
bucket is small enough to choose from in memory.
"""

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from groupcheck.outputs.export import record_table
from groupcheck.outputs.export.choosing import Chooser
from groupcheck.outputs.export.matching import rows_between
from groupcheck.outputs.export.record_table import RecordTable
from groupcheck.outputs.export.threads import in_threads
from groupcheck.outputs.export.writers import Parts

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


def entity_rows(database: DuckDBPyConnection, records: RecordTable, chooser: Chooser) -> Parts:
    """Yield each entity's id and number of records, beside its values, in the order of the entities' first rows."""
    rows_in_a_bucket = max(record_table.CHUNK_BYTES * records.rows // max(records.bytes, 1), 1)
    database.execute(_MEMBERS.format(rows_in_a_bucket=rows_in_a_bucket))
    buckets = set[int]()
    for start, chunk in records.chunks(json_as_text=True):
        members = rows_between(database, "members", start, start + len(chunk))
        rows = pa.table(chunk.columns + members.columns, names=chunk.column_names + members.column_names)
        rows = rows.take(np.argsort(members["bucket"].to_numpy(), kind="stable"))
        for bucket, first, count in zip(*np.unique(rows["bucket"], return_index=True, return_counts=True), strict=True):
            records.spool.add(bucket, rows.slice(first, count))
            buckets.add(bucket)
    return in_threads(chooser.choose, (pa.concat_tables(records.spool.tables(bucket)) for bucket in sorted(buckets)))
