"""Exporting and importing verdicts as a table."""

import csv
import io
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sql

from groupcheck.config.verdicts import VerdictSource
from groupcheck.errors import InputError
from groupcheck.inputs.verdicts import Entry, Verdict, read_verdicts, with_record_ids
from groupcheck.resolve.verdicts import records_of
from groupcheck.review.decisions import Decision, record
from groupcheck.review.history import signature
from groupcheck.review.workspace import Workspace
from groupcheck.store.review_tables import DECISIONS

COLUMNS = ("source", "target", "verdict", "curator", "at", "note", "source_title", "target_title")
# A spreadsheet takes a cell that starts with one of these for a formula, even after spaces.
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_TITLES_AT_ONCE = 5000


def as_csv(workspace: Workspace) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([COLUMNS, *(map(_as_text, row) for row in _rows(workspace))])
    return text.getvalue().encode("utf-8-sig")  # the mark tells Excel the encoding


def as_parquet(workspace: Workspace) -> bytes:
    rows, file = [dict(zip(COLUMNS, row, strict=True)) for row in _rows(workspace)], io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(COLUMNS, pa.string()))), file)
    return file.getvalue()


def import_file(workspace: Workspace, path: str, decision: Decision, curator: str) -> dict[str, Any]:
    """Save each pair's last verdict in the file, unless that is what stands already. All are saved, or none."""
    given = read_verdicts(VerdictSource(path=path))
    ids = workspace.index.ids_meant_by(records_of(given))
    last: dict[tuple[str, str], Verdict] = {}
    for own in reversed(with_record_ids(given, ids)):
        last.setdefault(own.pair, own)
    verdicts, standing = list(last.values())[::-1], workspace.standing()
    if not any(own.source in ids and own.target in ids for own in verdicts):
        raise InputError("The file has no verdict on two records of this run.")
    new = [own for own in verdicts if own.pair not in standing.latest or standing.latest[own.pair][2] != own.verdict]
    saved = record(workspace, decision, "import", curator, list(map(Entry, new))) if new else {"conflicts": 0}
    unknown = sum(own.source not in ids or own.target not in ids for own in new)
    return saved | {"new": len(new), "known": len(verdicts) - len(new), "unknown": unknown}


def _rows(workspace: Workspace) -> list[tuple[str, ...]]:
    """Every verdict that the next run would read, earliest first."""
    standing = workspace.standing()
    signatures = {row.id: tuple(signature(row).values()) for row in workspace.log.rows(sql.select(DECISIONS))}
    ids, titles = list(records_of(standing.given)), dict[str, str]()
    for start in range(0, len(ids), _TITLES_AT_ONCE):
        titles |= workspace.index.titles(ids[start : start + _TITLES_AT_ONCE])
    return [
        (*own, *signatures.get(entry.decision, ("", "", "")), *(titles.get(end, "") for end in own[:2]))
        for own, entry in zip(standing.given, standing.entries, strict=True)
    ]


def _as_text(cell: str) -> str:
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) or cell.startswith(("\t", "\r")) else cell
