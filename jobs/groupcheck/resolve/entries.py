"""Verdicts and decisions as they are kept, and which of them are in force."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

Answer = Literal["same", "different", "unsure"]
Statement = tuple[tuple[str, str], Answer]  # what equal verdicts have in common, in whichever order they name the two


class Verdict(NamedTuple):
    source: str
    target: str
    verdict: Answer

    @property
    def pair(self) -> tuple[str, str]:
        return min(self.source, self.target), max(self.source, self.target)

    @property
    def statement(self) -> Statement:
        return self.pair, self.verdict

    @property
    def vote(self) -> int:
        return {"same": 1, "different": -1, "unsure": 0}[self.verdict]


class Signature(NamedTuple):
    curator: str
    at: datetime  # in UTC
    note: str


class Entry(NamedTuple):
    """A verdict, or the withdrawal of the earlier verdicts that equal it."""

    said: Verdict
    withdraws: bool = False
    decision: int | None = None  # its id in the database
    by: Signature | None = None  # None for a row of the user's own table
    kind: str | None = None  # of the decision that it was first part of
    covers: int | None = None  # how many equal rows of the user's own table it withdraws. None is all.


class StoredDecision(NamedTuple):
    row: dict[str, Any]  # of tables.DECISIONS
    entries: list[Entry]


def in_effect(decisions: Iterable[StoredDecision]) -> list[Entry]:
    """The entries of the decisions that were not undone, earliest first. A decision may come in several copies."""
    copies: dict[str, StoredDecision] = {}
    for decision in decisions:
        if decision.row["key"] not in copies or decision.row["undone_at"]:
            copies[decision.row["key"]] = decision
    entries = (entry for decision in copies.values() if not decision.row["undone_at"] for entry in decision.entries)
    return sorted(entries, key=time_of)


def time_of(entry: Entry) -> datetime:
    return entry.by.at if entry.by else datetime.min


def in_force(entries: Sequence[Entry]) -> list[Entry]:
    """Leave out the withdrawals, and what they withdraw.

    The user's own table has no times. So of its equal rows, those beyond the number that was withdrawn are later ones.
    """
    last_withdrawn: dict[Statement, int] = {}
    covered: dict[Statement, float] = {}
    for place, entry in enumerate(entries):
        if entry.withdraws:
            statement, covers = entry.said.statement, math.inf if entry.covers is None else entry.covers
            last_withdrawn[statement], covered[statement] = place, max(covered.get(statement, 0), covers)
    if not last_withdrawn:
        return list(entries)
    kept = []
    for place, entry in enumerate(entries):
        if place > last_withdrawn.get(statement := entry.said.statement, -1):
            kept.append(entry)
        elif not (entry.withdraws or entry.by):
            covered[statement] -= 1
            kept += [entry] * (covered[statement] < 0)
    return kept


def covering(entries: Iterable[Entry], own_table: Counter[Statement] | None) -> list[Entry]:
    """Limit each withdrawal that has no limit yet to the equal rows that the user's own table has now."""
    if own_table is None:
        return list(entries)
    return [
        entry._replace(covers=own_table[entry.said.statement]) if entry.withdraws and entry.covers is None else entry
        for entry in entries
    ]
