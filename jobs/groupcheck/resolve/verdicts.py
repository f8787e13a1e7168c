"""Deciding which verdicts stand. The latest is taken first, and each earlier one stands unless it goes against them.

Sameness is transitive. So the verdicts that stand put records into sets that belong together, and keep some sets apart.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple, TypeVar

import pyarrow as pa

from groupcheck.inputs.verdicts import Verdict
from groupcheck.store import schemas
from groupcheck.store.outputs import USED_VERDICTS
from groupcheck.store.parquet import read_whole

Edge = TypeVar("Edge")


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

    @property
    def decisive(self) -> list[Verdict]:
        return [own for own in self.standing if own.vote]

    def votes(self) -> pa.Table:
        """The verdicts that stand, for executors and ranks: `vote` is 1 for same, -1 for different, 0 for unsure."""
        schema = pa.schema({"source": pa.string(), "target": pa.string(), "vote": pa.int64()})
        return pa.Table.from_pylist([own._asdict() | {"vote": own.vote} for own in self.standing], schema)


def records_of(verdicts: Iterable[Verdict]) -> set[str]:
    return {record for own in verdicts for record in own.pair}


def used_verdicts(working_path: str) -> list[Verdict]:
    """The verdicts that the last repair there read, earliest first."""
    rows = read_whole(f"{working_path}/{USED_VERDICTS.name}", schemas.USED_VERDICTS).sort_by("place")
    return list(map(Verdict, *rows.select(Verdict._fields).to_pydict().values()))


def settle(given: Sequence[Verdict], records: Container[str]) -> Settled:
    """`records` must hold every id that a verdict names and the input has."""
    constraints, standing, conflicts = Constraints(), [], []
    latest: dict[tuple[str, str], int] = {}  # the place of each pair's last verdict
    for place, own in reversed(list(enumerate(given))):
        last = latest.setdefault(own.pair, place)
        if own.source not in records or own.target not in records:
            conflicts.append(Conflict(*own, "unknownRecord"))
        elif own.source == own.target:
            conflicts.append(Conflict(*own, "oneRecord"))
        elif last != place:
            if own.vote and own.vote != given[last].vote:
                conflicts.append(Conflict(*own, "overruled"))
        elif own.vote and not constraints.add(own.source, own.target, own.vote > 0):
            conflicts.append(Conflict(*own, "contradicted"))
        else:
            standing.append(own)
    return Settled(given, standing, conflicts[::-1], constraints)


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
