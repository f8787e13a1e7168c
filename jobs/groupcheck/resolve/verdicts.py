"""Deciding which verdicts stand. The latest is taken first, and each earlier one stands unless it goes against them.

Sameness is transitive. So the verdicts that stand put records into sets that belong together, and keep some sets apart.
That also holds by way of a record that has been deleted: a = x and b = x still say that a = b.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import pyarrow as pa

from groupcheck.resolve.entries import Entry, Verdict
from groupcheck.store import schemas
from groupcheck.store.outputs import USED_VERDICTS
from groupcheck.store.parquet import read_whole
from groupcheck.tables.identifiers import markers_for_none

Edge = TypeVar("Edge")
STAND_IN_PLACE = 0  # in usedVerdicts/, where the verdicts that were read start at 1
_NO_IDS = markers_for_none(None)  # such as an empty cell or #N/A, which must not tie records together


class Conflict(NamedTuple):
    source: str
    target: str
    verdict: str
    reason: str


class Constraints:
    """Sets of records that are one entity, and the pairs of sets that are not. A set is named by one of its records."""

    def __init__(self) -> None:
        self._parent: dict[str, str] = {}
        self._apart: defaultdict[str, set[str]] = defaultdict(set)

    def set_of(self, record: str) -> str:
        root = record
        while root in self._parent:
            root = self._parent[root]
        while record != root:
            self._parent[record], record = root, self._parent[record]
        return root

    def apart_from(self, record: str) -> set[str]:
        return self._apart.get(self.set_of(record), set())

    def implied(self, source: str, target: str) -> bool | None:
        """Whether the two must be the same entity, must not be, or None if either may hold."""
        if self.set_of(source) == self.set_of(target):
            return True
        return False if self.set_of(target) in self.apart_from(source) else None

    def add(self, source: str, target: str, same: bool) -> bool:
        """Add a verdict, unless it contradicts the others. Returns whether it now holds."""
        if (implied := self.implied(source, target)) is not None:
            return implied == same
        one, other = sorted(map(self.set_of, (source, target)), key=lambda own: len(self._apart[own]))
        if same:
            self._parent[one] = other
            for third in self._apart.pop(one):
                self._apart[third].remove(one)
                self._keep_apart(third, other)
        else:
            self._keep_apart(one, other)
        return True

    def copy_to_add(self, records: Iterable[str]) -> "Constraints":
        """A copy to which verdicts on these records can be added. It shares all that those cannot change."""
        copy = Constraints()
        copy._parent, copy._apart = self._parent.copy(), self._apart.copy()
        for name in {own for record in records for own in (self.set_of(record), *self.apart_from(record))}:
            copy._apart[name] = set(copy._apart[name])
        return copy

    def _keep_apart(self, one: str, other: str) -> None:
        self._apart[one].add(other)
        self._apart[other].add(one)


class Settled(NamedTuple):
    given: Sequence[Verdict]  # all that were read, earliest first
    standing: list[Verdict]  # latest first, and each pair once. An unsure one binds nothing, but is not asked again.
    conflicts: list[Conflict]
    constraints: Constraints
    # Those of `standing` that nobody gave, each with the verdict on a deleted record that it comes from.
    derived: Mapping[Verdict, Verdict] = {}
    stand_ins: Sequence[Verdict] = ()  # see resolve.stand_ins
    moves: Sequence[tuple[str, str]] = ()  # a record that a curator moved out, and one that stayed

    @property
    def decisive(self) -> list[Verdict]:
        return [own for own in self.standing if own.vote]

    def votes(self) -> pa.Table:
        """The verdicts that stand, for executors and ranks: `vote` is 1 for same, -1 for different, 0 for unsure."""
        schema = pa.schema({"source": pa.string(), "target": pa.string(), "vote": pa.int64()})
        return pa.Table.from_pylist([own._asdict() | {"vote": own.vote} for own in self.standing], schema)

    def mentions(self) -> pa.Table:
        """Number the records that decisive verdicts name from 1, oldest first. That tells equal records apart."""
        ids = dict.fromkeys(end for verdict in reversed(self.decisive) for end in (verdict.source, verdict.target))
        return pa.table(
            {"record_id": pa.array(ids, pa.string()), "mention": pa.array(range(1, len(ids) + 1), pa.int64())}
        )


def records_of(verdicts: Iterable[Verdict]) -> set[str]:
    return {record for own in verdicts for record in own.pair}


def used_verdicts(working_path: str) -> list[Verdict]:
    """The verdicts that the last repair there obeyed, earliest first. Its stand-ins come before all."""
    return [verdict for _, verdict in _used(working_path)]


def used_stand_ins(working_path: str) -> list[Verdict]:
    return [verdict for place, verdict in _used(working_path) if place == STAND_IN_PLACE]


def _used(working_path: str) -> list[tuple[int, Verdict]]:
    rows = read_whole(f"{working_path}/{USED_VERDICTS.name}", schemas.USED_VERDICTS).sort_by("place")
    verdicts = map(Verdict, *rows.select(Verdict._fields).to_pydict().values())
    return list(zip(rows["place"].to_pylist(), verdicts, strict=True))


def settle(given: Sequence[Verdict], records: Container[str], stand_ins: Sequence[Verdict] = ()) -> Settled:
    """`records` must hold every id that a verdict names and the input has."""
    everything = [*stand_ins, *given]
    gone = {record for record in records_of(everything) if record not in records}
    standing, reasons, constraints = _latest_first(
        everything, {record for record in gone if record.strip().lower() in _NO_IDS}
    )
    derived: dict[Verdict, Verdict] = {}
    if gone:
        nearest = _nearest_present(standing, gone)
        derived = _derived(standing, gone, nearest)
        named = Counter(record for verdict in standing if verdict.vote for record in verdict.pair)
        lost = {record for record in gone if record not in nearest or named[record] < 2}
        reasons |= {
            place: "unknownRecord" for place, verdict in enumerate(everything) if not lost.isdisjoint(verdict.pair)
        }
        settled_pairs = {verdict.pair for verdict in derived}
        present = (
            verdict for verdict in standing if gone.isdisjoint(verdict.pair) and verdict.pair not in settled_pairs
        )
        standing, _, constraints = _latest_first([*present, *derived][::-1], ())
    places = (place for place in sorted(reasons) if place >= len(stand_ins))
    conflicts = [Conflict(*everything[place], reasons[place]) for place in places]
    return Settled(given, standing, conflicts, constraints, derived, stand_ins)


def _latest_first(
    given: Sequence[Verdict], no_ids: Container[str]
) -> tuple[list[Verdict], dict[int, str], Constraints]:
    """Those that stand, and by their places why the others do not."""
    constraints, standing, reasons = Constraints(), [], {}
    latest: dict[tuple[str, str], int] = {}  # the place of each pair's last verdict
    for place, verdict in reversed(list(enumerate(given))):
        last = latest.setdefault(verdict.pair, place)
        if verdict.source in no_ids or verdict.target in no_ids:
            reasons[place] = "unknownRecord"
        elif verdict.source == verdict.target:
            reasons[place] = "oneRecord"
        elif last != place:
            if verdict.vote and verdict.vote != given[last].vote:
                reasons[place] = "overruled"
        elif verdict.vote and not constraints.add(verdict.source, verdict.target, verdict.vote > 0):
            reasons[place] = "contradicted"
        else:
            standing.append(verdict)
    return standing, reasons, constraints


def _nearest_present(standing: Sequence[Verdict], gone: Container[str]) -> dict[str, str]:
    """For each deleted record that has one, the remaining record to which the shortest chain of `same` leads."""
    onward = defaultdict(list)
    for verdict in reversed(standing):
        for one, other in (verdict.pair, verdict.pair[::-1]):
            if verdict.vote > 0 and other in gone:
                onward[one].append(other)
    reached, nearest = [record for record in onward if record not in gone], dict[str, str]()
    for record in reached:
        for other in onward[record]:
            if other not in nearest:
                nearest[other] = nearest.get(record, record)
                reached.append(other)
    return nearest


def _derived(standing: Sequence[Verdict], gone: set[str], nearest: Mapping[str, str]) -> dict[Verdict, Verdict]:
    """What the verdicts on deleted records say of the remaining ones, on pairs that have no such verdict themselves."""
    derived, pairs = {}, {verdict.pair for verdict in standing if verdict.vote}
    for verdict in (verdict for verdict in standing if verdict.vote and not gone.isdisjoint(verdict.pair)):
        source, target = (nearest.get(end, end) for end in verdict[:2])
        new = Verdict(source, target, verdict.verdict)
        if source != target and gone.isdisjoint(new.pair) and new.pair not in pairs:
            derived[new] = verdict
            pairs.add(new.pair)
    return derived


def moves_among(entries: Sequence[Entry], verdicts: Settled) -> list[tuple[str, str]]:
    """A move names each record that leaves as a source, and may also tell two of those apart."""
    moves = [entry for entry in entries if entry.kind == "move" and entry.said.vote < 0]
    leaving, standing = {(entry.by, entry.said.source) for entry in moves}, set(verdicts.standing)
    return [move.said[:2] for move in moves if move.said in standing and (move.by, move.said.target) not in leaving]


def reasons_for(verdicts: Settled, source: str, target: str) -> list[Verdict]:
    """A chain of verdicts that settles the two records, or none if they are open."""
    implied, set_of = verdicts.constraints.implied(source, target), verdicts.constraints.set_of
    if implied is None:
        return []
    sets = {set_of(source), set_of(target)}
    among = [own for own in verdicts.decisive if set_of(own.source) in sets and set_of(own.target) in sets]
    # Only one "different" may be in the chain, since two of them in a row imply nothing.
    nearest = sorted((own for own in among if own.vote < 0), key=lambda own: len({*own.pair, source, target}))[:1]
    return path_between(((*own.pair, own) for own in among if own.vote > 0 or own in nearest), source, target)


def path_between(edges: Iterable[tuple[str, str, Edge]], start: str, end: str) -> list[Edge]:
    """The edges of a shortest path, or none if there is no path."""
    neighbours = defaultdict(list)
    for one, other, edge in edges:
        neighbours[one].append((other, edge))
        neighbours[other].append((one, edge))
    onward: dict[str, tuple[str, Edge]] = {}
    reached = [end]
    for node in reached:
        for other, edge in neighbours[node]:
            if other != end and other not in onward:
                onward[other] = node, edge
                reached.append(other)
    path = []
    while start in onward:
        start, edge = onward[start]
        path.append(edge)
    return path


NO_VERDICTS = settle((), ())
