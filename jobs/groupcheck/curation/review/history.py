"""Who decided what and when, and the verdicts that are in conflict."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sql

from groupcheck.curation.decision_log import DecisionLog
from groupcheck.curation.review.paging import page_of
from groupcheck.curation.review.workspace import Workspace
from groupcheck.curation.tables import DECISIONS, VERDICTS
from groupcheck.resolve.entries import Signature, Verdict
from groupcheck.resolve.verdicts import reasons_for, records_of

PAGE_SIZE = 25
MOST_SHOWN = 20  # of the verdicts of one decision or one reason, and of the decisions on one entity

_LATEST_FIRST = DECISIONS.c.made_at.desc(), DECISIONS.c.id.desc()

Described = dict[str, Any]
Signed = tuple[Verdict, Signature | None]


def history(workspace: Workspace, page: int) -> Described:
    shown, pager = page_of(workspace.log.revision().made, PAGE_SIZE, page)
    latest = workspace.log.select().order_by(*_LATEST_FIRST).slice(shown.start, shown.stop)
    return pager | {"items": _decisions(workspace, latest, {})}


def decisions_about(workspace: Workspace, records: Iterable[str]) -> Described:
    """The latest decisions in effect that name any of these records, and any such verdicts from elsewhere."""
    found = workspace.standing().about(records)
    ids = list(dict.fromkeys(entry.decision for _, entry in found if entry.decision))
    query = sql.select(DECISIONS).where(DECISIONS.c.id.in_(ids[:MOST_SHOWN])).order_by(*_LATEST_FIRST)
    elsewhere = described_verdicts(workspace, [own for own, entry in found if not entry.decision])
    about = {
        decision: [(verdict, entry.by) for verdict, entry in reversed(found) if entry.decision == decision]
        for decision in ids[:MOST_SHOWN]
    }
    return {"items": _decisions(workspace, query, about) if ids else [], "count": len(ids), "elsewhere": elsewhere}


def conflicts(workspace: Workspace, page: int) -> Described:
    standing = workspace.standing()
    found = list(dict.fromkeys(reversed(standing.settled.conflicts)))
    shown, pager = page_of(len(found), PAGE_SIZE, page)
    items = []
    for conflict in found[shown]:
        verdict = Verdict._make(conflict[:3])
        against = {
            "overruled": [standing.latest[verdict.pair]],
            "contradicted": reasons_for(standing.settled, *verdict.pair) if conflict.reason == "contradicted" else [],
        }.get(conflict.reason, [])
        own = described_verdicts(workspace, [verdict])["items"][0]
        items.append(own | {"reason": conflict.reason, "against": described_verdicts(workspace, against)})
    return pager | {"items": items}


def described_verdicts(workspace: Workspace, verdicts: Sequence[Verdict]) -> Described:
    """The first of these verdicts, each with who gave it, if that was in this app."""
    shown, standing = verdicts[:MOST_SHOWN], workspace.standing()
    givers = [next((entry.by for entry in reversed(standing.entries_of(verdict))), None) for verdict in shown]
    return {"items": _with_titles(workspace, list(zip(shown, givers, strict=True))), "count": len(verdicts)}


def _signed(by: Signature) -> Described:
    return {"curator": by.curator, "at": in_utc(by.at), "note": by.note}


def in_utc(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%S}Z"


def _decisions(workspace: Workspace, query: sql.Select, about: Mapping[int, list[Signed]]) -> list[Described]:
    """Each shows the verdicts that `about` has for it, or else its first."""
    found, waiting = [], workspace.standing().unused_decisions
    for decision in workspace.log.rows(query):
        count, first = _verdicts_of(workspace.log, decision.id)
        shown = about.get(decision.id, first)[:MOST_SHOWN]
        found.append(
            _signed(Signature(decision.curator, decision.made_at, decision.note))
            | {"id": decision.id, "key": decision.key, "kind": decision.kind, "count": count}
            | {"verdicts": _with_titles(workspace, shown), "isWaiting": decision.id in waiting}
            | {"undone": decision.undone_at and {"curator": decision.undone_by, "at": in_utc(decision.undone_at)}}
        )
    return found


def _verdicts_of(log: DecisionLog, decision: int) -> tuple[int, list[Signed]]:
    """How many it gave, or else withdrew, and the first of those. An import has too many to read for a page."""
    is_own = VERDICTS.c.decision == decision
    counted = sql.select(VERDICTS.c.withdraws, sql.func.count()).where(is_own).group_by(VERDICTS.c.withdraws)
    withdraws, count = min(map(tuple, log.rows(counted)))
    first = sql.select(VERDICTS).where(is_own, VERDICTS.c.withdraws == withdraws).order_by(VERDICTS.c.id)
    return count, [
        (Verdict(row.source, row.target, row.verdict), row.made_at and Signature(row.curator, row.made_at, row.note))
        for row in log.rows(first.limit(MOST_SHOWN))
    ]


def _with_titles(workspace: Workspace, verdicts: Sequence[Signed]) -> list[Described]:
    titles = workspace.index.titles(records_of(verdict for verdict, _ in verdicts))
    return [
        verdict._asdict() | {"titles": [titles.get(end) for end in verdict[:2]], "by": by and _signed(by)}
        for verdict, by in verdicts
    ]
