"""Parsing and checking a small table of records, as spark.ingest.record_cleaning does."""

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.spark.tables import records_schema
from groupcheck.config import Config
from groupcheck.grouping import faults
from groupcheck.store.schemas import JOIN_KEY, field_column
from groupcheck.tables import columns
from groupcheck.tables.dates import STANDARD_DATE
from groupcheck.tables.required_columns import WITHIN


def examples(rows: Collection[Sequence[str | None]]) -> str:
    """Spark sorts a null before any text."""
    ordered = sorted(rows, key=lambda row: [(cell is not None, cell or "") for cell in row])
    return faults.examples_text(len(rows), ordered[: faults.EXAMPLES])


def search_in(raw: pa.Table) -> columns.Search:
    return lambda wanted: [own for own in wanted if pc.any(pc.match_substring_regex(raw[own[0]], own[1])).as_py()]


def parsed(raw: pa.Table, fields: columns.Fields, schema: pa.Schema, version: int) -> pa.Table:
    return pa.Table.from_batches(
        (columns.parse_batch(own, fields, schema, version) for own in raw.to_batches()), schema
    )


def check_lengths(raw: pa.Table, config: Config) -> None:
    def first_too_long(values: pa.ChunkedArray) -> str | None:
        if values.type == pa.list_(pa.string()):
            values = pa.array([",".join(item for item in own or () if item is not None) for own in values.to_pylist()])
        lengths = pc.utf8_length(values) if values.type == pa.string() else pc.list_value_length(values)
        first = pc.min(raw["record_id"].filter(pc.greater(lengths, config.limits.field_length))).as_py()
        return first and first[: faults.SHOWN_ID_CHARACTERS]

    faults.refuse_long_values({name: first_too_long(raw[name]) for name in raw.column_names}, config)


def clean_records(raw: pa.Table, config: Config, version: int) -> pa.Table:
    if within := [raw[f"{WITHIN}{place}"].to_pylist() for place in range(len(config.within))]:
        keys = (
            None if None in own else json.dumps(own, ensure_ascii=False, separators=(",", ":"))
            for own in zip(*within, strict=True)
        )
        raw = raw.append_column(JOIN_KEY, pa.array(keys, pa.string()))
    records = parsed(raw, columns.of_fields(config), records_schema(config.field_types, bool(within)), version)
    if pc.count_distinct(records["record_id"]).as_py() == len(records):
        return records
    rows = (tuple(tuple(cell) if type(cell) is list else cell for cell in row.values()) for row in records.to_pylist())
    return records.take(list({row: place for place, row in enumerate(rows)}.values()))


def check_records(records: pa.Table, raw_count: int, config: Config) -> None:
    ids = Counter(records["record_id"].to_pylist())
    found: dict[str, Any] = {"rows": len(records), "ids": len(ids), "no id": ids[None] + ids[""]}
    if config.within:
        found["no join key"] = records[JOIN_KEY].null_count
    for name, field in config.fields.items():
        filled = records[field_column(name)].drop_null()
        found[f"filled {name}"] = len(filled)
        if field.type == "date":
            odd = [own for own in filled.to_pylist() if not re.search(STANDARD_DATE, own, re.ASCII)]
            found |= {f"odd {name}": len(odd), f"example {name}": min(odd, default=None)}
        if field.type == "vector":
            lengths = pc.min_max(pc.list_value_length(filled)).as_py()
            found |= {f"shortest {name}": lengths["min"], f"longest {name}": lengths["max"]}
    faults.review_records(found, raw_count, config, lambda: examples([(own,) for own in ids if ids[own] > 1]))
