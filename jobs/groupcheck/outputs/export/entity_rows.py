"""Gathering each entity's chosen values into one row.

They may lie anywhere in the input. So the rows that hold one are dealt into buckets of neighbouring entities, and each
bucket is small enough to assemble in memory.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from groupcheck.outputs.export import record_table
from groupcheck.outputs.export.database import Database
from groupcheck.outputs.export.record_table import RecordTable
from groupcheck.outputs.export.spool import Spool, Ticket

_BUCKETS = """
CREATE TABLE givers AS SELECT DISTINCT entity, row FROM chosen;

CREATE TABLE heads AS
SELECT entity, entity_id, record_count, (sum(givers) OVER (ORDER BY entity))::BIGINT // {rows_in_a_bucket} AS bucket
FROM (SELECT entity, entity_id, count(DISTINCT record) AS record_count FROM members GROUP BY entity, entity_id)
JOIN (SELECT entity, count(*) AS givers FROM givers GROUP BY entity) USING (entity)
ORDER BY entity;

CREATE TABLE dealt AS SELECT row, bucket FROM givers JOIN heads USING (entity) ORDER BY row;
"""


def entity_rows(database: Database, records: RecordTable, spool: Spool) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Yield each entity's id and number of records, beside its values, in the order of the entities' first rows."""
    rows_in_a_bucket = max(record_table.CHUNK_BYTES * records.rows // max(records.bytes, 1), 1)
    database.run(_BUCKETS.format(rows_in_a_bucket=rows_in_a_bucket))
    for bucket, tickets in sorted(_deal(database, records, spool).items()):
        givers = pa.concat_tables(map(spool.get, tickets))
        heads = database.query("SELECT * FROM heads WHERE bucket = ? ORDER BY entity", bucket)
        first, last = heads["entity"][0].as_py(), heads["entity"][-1].as_py()
        chosen = database.query(
            "SELECT row FROM chosen WHERE entity BETWEEN ? AND ? ORDER BY place, entity", first, last
        )
        picks = np.searchsorted(givers["row"].to_numpy(), chosen["row"].to_numpy()).reshape(len(records.columns), -1)
        own = {str(place): givers[place].take(pick) for place, pick in enumerate(picks)}
        yield heads.select(["entity_id", "record_count"]), pa.table(own)


def _deal(database: Database, records: RecordTable, spool: Spool) -> dict[int, list[Ticket]]:
    buckets = defaultdict(list)
    for start, chunk in records.chunks():
        dealt = database.query("FROM dealt WHERE row >= ? AND row < ? ORDER BY bucket, row", start, start + len(chunk))
        givers = chunk.take(dealt["row"].to_numpy() - start).append_column("row", dealt["row"])
        for bucket, first, count in zip(
            *np.unique(dealt["bucket"], return_index=True, return_counts=True), strict=True
        ):
            buckets[int(bucket)].append(spool.put(givers.slice(first, count)))
    return buckets
