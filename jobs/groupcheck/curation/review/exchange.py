"""Exporting verdicts as a table, which `importing` reads back whole."""

import csv
import io

import pyarrow as pa
import pyarrow.parquet as pq

from groupcheck.compute.arrow import table_of
from groupcheck.curation.review.workspace import Workspace
from groupcheck.resolve.entries import time_of
from groupcheck.resolve.verdicts import records_of
from groupcheck.tables.formulas import defused_row

COLUMNS = ("source", "target", "verdict", "curator", "at", "note", "source_title", "target_title", "kind", "withdrawn")
_TITLES_AT_ONCE = 5000


def as_csv(workspace: Workspace) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(defused_row, [COLUMNS, *_rows(workspace)]))
    return text.getvalue().encode("utf-8-sig")  # the mark tells Excel the encoding


def as_parquet(workspace: Workspace) -> bytes:
    file = io.BytesIO()
    pq.write_table(table_of(_rows(workspace), pa.schema(dict.fromkeys(COLUMNS, pa.string()))), file)
    return file.getvalue()


def _rows(workspace: Workspace) -> list[tuple[str, ...]]:
    """Every verdict that the next run would read, earliest first. A withdrawal has no verdict, so a run skips it."""
    standing = workspace.standing()
    given = (entry._replace(said=verdict) for verdict, entry in zip(standing.given, standing.entries, strict=True))
    # A row that was added to the user's table since has no time, so an import would take it for the withdrawn one.
    added = {entry.said.statement for entry in standing.entries if not entry.by}
    withdrawals = (entry for entry in standing.withdrawals if entry.said.statement not in added)
    entries = sorted([*withdrawals, *given], key=time_of)
    ids, titles = list(records_of(entry.said for entry in entries)), dict[str, str]()
    for start in range(0, len(ids), _TITLES_AT_ONCE):
        titles |= workspace.index.titles(ids[start : start + _TITLES_AT_ONCE])
    rows = []
    for (*ends, answer), withdraws, _, by, kind, _ in entries:
        signed = (by.curator, f"{by.at:%Y-%m-%dT%H:%M:%S.%f}Z", by.note) if by else ("", "", "")
        verdict, withdrawn = ("", answer) if withdraws else (answer, "")
        rows.append((*ends, verdict, *signed, *(titles.get(end, "") for end in ends), kind or "", withdrawn))
    return rows
