"""Reading a small input into the raw tables of spark.ingest.raw_tables, as Arrow tables."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.config import DATASET_MARK
from groupcheck.tables.file_splits import pieces_of
from groupcheck.tables.findings import review
from groupcheck.tables.identifiers import matched_ids
from groupcheck.tables.openaire import LINK_ENDS, document_rows
from groupcheck.tables.raw_batches import Findings, RawColumns, raw_schema
from groupcheck.tables.required_columns import COMPONENT_COLUMNS, DATASET_OF
from groupcheck.tables.table_files import TableFiles, WantedColumn

# Past any of these, Spark does the work. The last two apply to each table as it is read, as a file may be compressed.
MOST_FILES, MOST_FILE_BYTES = 64, 32 * 2**20
MOST_ROWS, MOST_BYTES = 100_000, 64 * 2**20


class RawTables(NamedTuple):
    records: pa.Table  # record_id, label, split_by and the fields
    links: pa.Table  # source, target, score
    members: pa.Table | None  # record_id, group_id: the groups that the input itself gives


def read_if_small(sources: Mapping[str, TableFiles], wanted: Mapping[str, Sequence[WantedColumn]]) -> RawTables | None:
    sizes = [size for source in sources.values() for size, *_ in source.stamps]
    if len(sizes) > MOST_FILES or sum(sizes) > MOST_FILE_BYTES:
        return None
    columns = {key: COMPONENT_COLUMNS if key == "components" else wanted[key] for key in sources}
    found, noticed = {}, {key: Findings() for key in sources}
    for key, source in sources.items():
        if (table := _read(source, columns[key], noticed[key])) is None:
            return None
        found[key] = _with_datasets(table)
    for key, source in sources.items():  # only now, or Spark would log it all a second time
        review(noticed[key], columns[key], source.path)

    if "components" in sources:
        lines = found["components"].append_column("group_id", _numbers(len(found["components"])))
        for key, name, own in (("records", "docs", wanted["components"]), ("links", "simrels", LINK_ENDS)):
            found[key] = _documents(lines, name, own, sources["components"].path, noticed.setdefault(key, Findings()))
        found["groups"] = found["records"].select(["record_id", "group_id"])
        found |= {key: found[key].drop_columns("group_id") for key in ("records", "links")}
    raw = RawTables(found["records"], found.get("links", raw_schema(LINK_ENDS).empty_table()), found.get("groups"))
    return _with_matched_ids(raw) if any(own["float ids", "", ""] for own in noticed.values()) else raw


def _read(source: TableFiles, wanted: Sequence[WantedColumn], findings: Findings) -> pa.Table | None:
    batches, rows, size = [], 0, 0
    try:
        for batch in (batch for piece in pieces_of(source) for batch in piece.read(wanted, findings)):
            batches.append(batch)
            rows, size = rows + len(batch), size + batch.nbytes
            if rows > MOST_ROWS or size > MOST_BYTES:
                return None
    finally:
        source.check_unchanged()
    return pa.Table.from_batches(batches, raw_schema(wanted))


def _numbers(count: int) -> pa.Array:
    return pa.array(map(str, range(count)), pa.string())


def _documents(lines: pa.Table, name: str, wanted: Sequence[WantedColumn], path: str, findings: Findings) -> pa.Table:
    columns = RawColumns(wanted, f"{name} in {path}", {}, findings)
    rows = pa.table(document_rows(lines, name, path, columns))
    review(findings, wanted, columns.origin)
    return rows


def _with_datasets(table: pa.Table) -> pa.Table:
    for column in [name for name in table.column_names if name.startswith(DATASET_OF)]:
        ids = table[name := column.removeprefix(DATASET_OF)]
        prefixed = pc.binary_join_element_wise(table[column], pc.if_else(pc.equal(ids, ""), None, ids), DATASET_MARK)
        table = with_column(table, name, prefixed).drop_columns(column)
    return table


def _with_matched_ids(raw: RawTables) -> RawTables:
    ids = set(raw.records["record_id"].drop_null().to_pylist())

    def matched(table: pa.Table, name: str) -> pa.Table:
        return with_column(table, name, pa.array(matched_ids(table[name].to_pylist(), ids), pa.string()))

    members = None if raw.members is None else matched(raw.members, "record_id")
    return RawTables(raw.records, matched(matched(raw.links, "source"), "target"), members)


def with_column(table: pa.Table, name: str, values: pa.Array | pa.ChunkedArray) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, values)
