"""Who decided what and when, and the verdicts that are in conflict."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sql

from groupcheck.inputs.verdicts import Verdict
from groupcheck.resolve.verdicts import reasons_for, records_of
from groupcheck.review.decision_log import DecisionLog
from groupcheck.review.workspace import Workspace
from groupcheck.store.review_tables import DECISIONS, VERDICTS

PAGE_SIZE = 25
MOST_SHOWN = 20  # of the verdicts of one decision or one reason, and of the decisions on one entity

Described = dict[str, Any]


def history(workspace: Workspace, page: int) -> Described:
    count = workspace.log.revision().made
    pages = max(-(-count // PAGE_SIZE), 1)
    page = min(page, pages)
    latest = sql.select(DECISIONS).order_by(DECISIONS.c.id.desc()).limit(PAGE_SIZE).offset((page - 1) * PAGE_SIZE)
    return {"items": _decisions(workspace, latest, {}), "count": count, "page": page, "pages": pages}


def decisions_about(workspace: Workspace, records: Iterable[str]) -> Described:
    """The latest decisions in effect that name any of these records, and any such verdicts from elsewhere."""
    found = workspace.standing().about(records)
    ids = list(dict.fromkeys(entry.decision for _, entry in found if entry.decision))
    query = sql.select(DECISIONS).where(DECISIONS.c.id.in_(ids[:MOST_SHOWN])).order_by(DECISIONS.c.id.desc())
    elsewhere = described_verdicts(workspace, [own for own, entry in found if not entry.decision])
    about = {decision: [own for own, by in reversed(found) if by.decision == decision] for decision in ids[:MOST_SHOWN]}
    return {"items": _decisions(workspace, query, about) if ids else [], "count": len(ids), "elsewhere": elsewhere}


def conflicts(workspace: Workspace, page: int) -> Described:
    standing = workspace.standing()
    found = list(dict.fromkeys(reversed(standing.settled.conflicts)))
    pages = max(-(-len(found) // PAGE_SIZE), 1)
    page, items = min(page, pages), []
    for conflict in found[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]:
        verdict = Verdict._make(conflict[:3])
        against = {
            "overruled": [standing.latest[verdict.pair]],
            "contradicted": reasons_for(standing.settled, *verdict.pair) if conflict.reason == "contradicted" else [],
        }.get(conflict.reason, [])
        own = described_verdicts(workspace, [verdict])["items"][0]
        items.append(own | {"reason": conflict.reason, "against": described_verdicts(workspace, against)})
    return {"items": items, "count": len(found), "page": page, "pages": pages}


def described_verdicts(workspace: Workspace, verdicts: Sequence[Verdict]) -> Described:
    """The first of these verdicts, each with who gave it, if that was in this app."""
    shown, standing = verdicts[:MOST_SHOWN], workspace.standing()
    givers = [next((entry.decision for entry in reversed(standing.entries_of(own))), None) for own in shown]
    signatures = {row.id: signature(row) for row in workspace.log.decisions(givers).values()}
    items = _with_titles(workspace, shown)
    return {
        "items": [own | {"by": signatures.get(by)} for own, by in zip(items, givers, strict=True)],
        "count": len(verdicts),
    }


def signature(decision: Any) -> Described:
    return {"curator": decision.curator, "at": in_utc(decision.made_at), "note": decision.note}


def in_utc(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%S}Z"


def _decisions(workspace: Workspace, query: sql.Select, about: Mapping[int, list[Verdict]]) -> list[Described]:
    """Each shows the verdicts that `about` has for it, or else its first."""
    found, waiting = [], workspace.standing().unused_decisions
    for decision in workspace.log.rows(query):
        count, first = _verdicts_of(workspace.log, decision.id)
        shown = about.get(decision.id, first)[:MOST_SHOWN]
        found.append(
            signature(decision)
            | {"id": decision.id, "kind": decision.kind, "count": count}
            | {"verdicts": _with_titles(workspace, shown), "isWaiting": decision.id in waiting}
            | {"undone": decision.undone_at and {"curator": decision.undone_by, "at": in_utc(decision.undone_at)}}
        )
    return found


def _verdicts_of(log: DecisionLog, decision: int) -> tuple[int, list[Verdict]]:
    """How many it gave, or else withdrew, and the first of those. An import has too many to read for a page."""
    is_own = VERDICTS.c.decision == decision
    counted = sql.select(VERDICTS.c.withdraws, sql.func.count()).where(is_own).group_by(VERDICTS.c.withdraws)
    withdraws, count = min(map(tuple, log.rows(counted)))
    first = sql.select(VERDICTS.c.source, VERDICTS.c.target, VERDICTS.c.verdict).order_by(VERDICTS.c.id)
    rows = log.rows(first.where(is_own, VERDICTS.c.withdraws == withdraws).limit(MOST_SHOWN))
    return count, list(map(Verdict._make, rows))


def _with_titles(workspace: Workspace, verdicts: Sequence[Verdict]) -> list[Described]:
    titles = workspace.index.titles(records_of(verdicts))
    return [own._asdict() | {"titles": [titles.get(end) for end in own[:2]]} for own in verdicts]
