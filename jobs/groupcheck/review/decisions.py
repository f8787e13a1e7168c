"""What a curator can decide, and the verdicts that each decision becomes."""

from collections import Counter
from itertools import product
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints

from groupcheck.errors import InputError
from groupcheck.inputs.verdicts import MOST_ROWS, Answer, Entry, Verdict
from groupcheck.review.index.lookups import Index
from groupcheck.review.standing import Standing
from groupcheck.review.workspace import Workspace

MOST_VERDICTS = 1000  # of one decision, unless it is an import
Key = Annotated[str, StringConstraints(pattern=r"^[\w-]{1,64}$")]
Note = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000, pattern=r"^[^\x00]*$")]


class Decision(BaseModel):
    key: Key
    note: Note = ""


class OnPair(Decision):
    kind: Literal["answer", "withdraw", "restore"]
    source: str
    target: str
    verdict: Answer


class OnEntity(Decision):
    kind: Literal["confirm", "move", "join"]
    run: str  # in another run, the entity may hold records that the curator has not seen
    entity: str
    records: list[str] = Field([], max_length=MOST_VERDICTS)  # to move out
    together: bool = False  # whether those are one entity
    other: str = ""  # the entity to join


def decide(workspace: Workspace, decision: OnPair | OnEntity, curator: str) -> dict[str, Any]:
    if (saved := workspace.log.find(decision.key)) is not None:
        return {"decision": saved, "conflicts": 0}
    index, standing = workspace.index, workspace.standing()
    if isinstance(decision, OnPair):
        entries = _on_pair(index, standing, decision)
    elif decision.run != index.run:
        raise InputError("A newer run has replaced the one on this page. Reload it, and look again.")
    else:
        verdicts = {"confirm": _confirmed, "move": _moved, "join": _joined}[decision.kind](index, standing, decision)
        entries = list(map(Entry, verdicts))
    return record(workspace, decision, decision.kind, curator, entries)


def record(workspace: Workspace, decision: Decision, kind: str, curator: str, entries: list[Entry]) -> dict[str, Any]:
    """Save the decision. Returns its id, and by how many the conflicts have grown."""
    before = workspace.standing()
    if len(before.given) + sum(-1 if own.withdraws else 1 for own in entries) > max(MOST_ROWS, len(before.given)):
        raise InputError(f"A run reads up to {MOST_ROWS:,} verdicts, and this would make more. Give some as labels.")
    entries = _changes_of_mind(workspace, before, curator, entries) + entries
    saved = workspace.log.save(decision.key, kind, curator, decision.note, entries)
    growth = len(workspace.standing().settled.conflicts) - len(before.settled.conflicts)
    return {"decision": saved, "conflicts": max(growth, 0)}


def staying(index: Index, standing: Standing, entity: str) -> tuple[list[str], set[str]]:
    """The entity's records that no verdict has moved out, the most typical first, and those that one has."""
    index.summary("entity", entity)
    query = "SELECT record_id FROM members WHERE entity_id = ? ORDER BY fit DESC, record_id"
    members = dict.fromkeys(own for (own,) in index.rows(query, entity))
    constraints = standing.settled.constraints
    inside = [own for own, _ in standing.about(members) if own.source in members and own.target in members]
    # A move names the record that leaves as its source.
    leaving = Counter(own.source for own in inside if own.vote < 0 and constraints.implied(*own.pair) is False)
    anchor = min(members, key=leaving.__getitem__)
    moved = {own for own in members if constraints.implied(anchor, own) is False}
    return [anchor, *(own for own in members if own not in moved and own != anchor)], moved


def _confirmed(index: Index, standing: Standing, decision: OnEntity) -> list[Verdict]:
    records = staying(index, standing, decision.entity)[0]
    if len(records) < 2:
        raise InputError("One record alone has nothing to confirm.")
    return _all_same(records)


def _moved(index: Index, standing: Standing, decision: OnEntity) -> list[Verdict]:
    """Each is told apart from each that stays. A single verdict would leave it to the model who else goes along."""
    leaving = list(dict.fromkeys(decision.records))
    if not leaving or any(index.record(own).entity != decision.entity for own in leaving):
        raise InputError("Choose some records of this entity to move out.")
    if not (rest := [own for own in staying(index, standing, decision.entity)[0] if own not in leaving]):
        raise InputError("At least one record must stay.")
    apart = [Verdict(*pair, "different") for pair in product(leaving, rest[: MOST_VERDICTS // len(leaving)])]
    return apart + (_all_same(leaving) if decision.together else [])


def _joined(index: Index, standing: Standing, decision: OnEntity) -> list[Verdict]:
    """One verdict joins two entities whole, unless labels or other verdicts stand between. Then all are named."""
    if decision.entity == decision.other:
        raise InputError("These are one entity already.")
    one, other = (staying(index, standing, own)[0] for own in (decision.entity, decision.other))
    query = "SELECT DISTINCT labels FROM parts WHERE entity_id = ? AND labelled"
    labels = [{own for (own,) in index.rows(query, entity)} for entity in (decision.entity, decision.other)]
    is_labelled_apart = all(labels) and len(labels[0] | labels[1]) > 1
    constraints = standing.settled.constraints
    rivals = {rival for own in one for rival in constraints.apart_from(own)}
    if is_labelled_apart or any(constraints.set_of(own) in rivals for own in other):
        return _all_same([*one, *other])
    return [Verdict(other[0], one[0], "same")]


def _all_same(records: list[str]) -> list[Verdict]:
    if len(records) > MOST_VERDICTS:
        raise InputError(f"That would name {len(records):,} records, and the limit is {MOST_VERDICTS:,}. Use labels.")
    return [Verdict(own, records[0], "same") for own in records[1:]]


def _on_pair(index: Index, standing: Standing, decision: OnPair) -> list[Entry]:
    verdict = Verdict(decision.source, decision.target, decision.verdict)
    if decision.kind != "answer" and not standing.entries_of(verdict):
        raise InputError("That verdict has been withdrawn or undone meanwhile.")
    if decision.kind == "withdraw":
        return _withdrawals(standing.entries_of(verdict))
    if index.record(verdict.source) == index.record(verdict.target):
        raise InputError("A verdict needs two different records.")
    if decision.kind == "answer":
        return [Entry(verdict)]
    on_the_pair = [entry for own, entry in standing.about([verdict.source]) if own.pair == verdict.pair]
    return [*_withdrawals(on_the_pair), Entry(verdict)]


def _changes_of_mind(workspace: Workspace, standing: Standing, curator: str, entries: list[Entry]) -> list[Entry]:
    """Withdraw what only this curator had said of the same pairs, as there is no conflict for anyone to settle."""
    earlier = [(own.said, standing.latest.get(own.said.pair)) for own in entries if not own.withdraws]
    opposed = [standing.entries_of(old) for new, old in earlier if old and old.verdict != new.verdict]
    mine = workspace.log.made_by(curator, (own.decision for same in opposed for own in same)) if opposed else set()
    return _withdrawals([own for same in opposed if all(each.decision in mine for each in same) for own in same])


def _withdrawals(entries: list[Entry]) -> list[Entry]:
    return [Entry(said, withdraws=True) for said in dict.fromkeys(own.said for own in entries)]
