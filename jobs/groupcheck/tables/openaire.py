"""OpenAIRE's export, where a line is a group, with its records in `docs` and its links in `simrels`."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from groupcheck.errors import InputError
from groupcheck.tables.json_lines import read_json, read_object
from groupcheck.tables.raw_batches import RawColumns
from groupcheck.tables.wanted_columns import WantedColumn

LINK_ENDS = [
    *(WantedColumn(end, end, "components", role="id") for end in ("source", "target")),
    WantedColumn("score", None, ""),
]


def document_rows(lines: pa.Table | pa.RecordBatch, name: str, path: str, columns: RawColumns) -> pa.RecordBatch:
    """Explode the JSON lists in the column `name` into one raw row per item, each with the group_id of its line."""
    lists = [documents(text, name, path) for text in lines[name].to_pylist()]
    owners = [owner for owner, items in zip(lines["group_id"].to_pylist(), lists, strict=True) for _ in items]
    rows = columns.of_rows([item for items in lists for item in items])
    return rows.append_column("group_id", pa.array(owners, pa.string()))


def documents(
    text: str | None, name: str, path: str, read: Callable[[str, str], dict[str, Any]] = read_object
) -> list[dict[str, Any]]:
    """Return the objects in a JSON list. Each item may be an object, or a string that holds one as JSON."""
    items = read_json(text) if text else []
    if not isinstance(items, list) or not all(item is None or isinstance(item, str | dict) for item in items):
        raise InputError(f'"{name}" in {path} must be a list, as in the export of OpenAIRE.')
    return [read(item, path) if isinstance(item, str) else item for item in items if item is not None]
