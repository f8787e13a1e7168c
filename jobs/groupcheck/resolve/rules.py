"""Must-link and cannot-link constraints, in one form for the config's rules, labels and verdicts.

A record claims values for some keys, and two clusters conflict if they claim different values for one key:

    mustAgree       the key is the column, and the value is the record's
    duplicateFree   the key is the source, and the value is the record itself
    a label         the key is "label"
    a `different`   the key is the verdict, and the value is the record itself

Records that share an identifier belong together, unless they conflict.
"""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
from scipy.cluster.hierarchy import DisjointSet

from groupcheck.compute.arrow import tuples_in
from groupcheck.config.rules import Rule

Key = tuple[Any, ...]  # a kind of rule and its column, and then the source or the identifier; or LABEL; or a verdict
Claims = dict[Key, set]
LABEL = ("label",)


class Ruled(NamedTuple):
    """What the rules say of one record."""

    claims: Claims
    identifiers: Sequence[Key]

    def settles(self, other: "Ruled") -> Key | None:
        """The rule that decides on these two records, if any does."""
        shared = (key for key in self.identifiers if key in other.identifiers)
        return conflict(self.claims, other.claims) or next(shared, None)


RuledRecords = Mapping[str, Ruled] | None  # by record id


def ruled(record_id: str, values: Iterable[str | None], rules: Sequence[Rule]) -> Ruled:
    claims, identifiers = Claims(), []
    for (kind, column, *_), value in zip(rules, values, strict=True):
        if value is None:
            continue
        if kind == "identifies":
            identifiers.append((kind, column, value))
        elif kind == "mustAgree":
            claims[kind, column] = {value}
        else:
            claims[kind, column, value] = {record_id}
    return Ruled(claims, identifiers)


def ruled_records(records: pa.Table, rules: Sequence[Rule]) -> dict[str, Ruled]:
    """By record id, in the order of `records`. It is empty if there are no rules."""
    rows = tuples_in(records, ["record_id", *(rule.stored_as for rule in rules)]) if rules else ()
    return {record: ruled(record, values, rules) for record, *values in rows}


def conflict(one: Claims, other: Claims) -> Key | None:
    """A key that keeps two clusters apart. One in which labels or verdicts have put several values accepts each."""
    for key in one if len(one) <= len(other) else other:
        if key in one and key in other and not (one[key] <= other[key] or other[key] <= one[key]):
            return key
    return None


def breach(claims: Claims) -> Key | None:
    """A key for which one cluster holds several values."""
    return next((key for key, values in claims.items() if len(values) > 1), None)


def broken_among(clusters: Mapping[Any, Claims]) -> list:
    return [cluster for cluster, claims in clusters.items() if breach(claims)]


def absorb(claims: Claims, more: Claims) -> None:
    for key, values in more.items():
        claims.setdefault(key, set()).update(values)


def pooled(claims: Iterable[Claims]) -> Claims:
    found = Claims()
    for more in claims:
        absorb(found, more)
    return found


def pooled_by(owners: Iterable[Hashable], claims: Iterable[Claims]) -> defaultdict[Any, Claims]:
    found = defaultdict[Any, Claims](dict)
    for owner, more in zip(owners, claims, strict=False):  # there are none where nothing is known
        absorb(found[owner], more)
    return found


def to_text(claims: Claims) -> str:
    return json.dumps([[key, list(values)] for key, values in claims.items()])


def from_text(text: str) -> Claims:
    return {tuple(key): set(values) for key, values in json.loads(text)}


def holders_of(keys: Iterable[tuple[int, Hashable]]) -> Iterable[list[int]]:
    """The records that share each key."""
    found = defaultdict(list)
    for record, key in keys:
        found[key].append(record)
    return found.values()


class Linkage:
    """Records, by their positions, that are being merged into clusters without a conflict."""

    def __init__(self, claims: Sequence[Claims]) -> None:
        self._sets, self._claims = DisjointSet(range(len(claims))), pooled_by(range(len(claims)), claims)

    def claims_of(self, record: int) -> Claims:
        return self._claims[self._sets[record]]

    def are_together(self, a: int, b: int) -> bool:
        return self._sets.connected(a, b)

    def merge(self, a: int, b: int, force: bool = False) -> bool:
        """Returns whether the two were apart, and now are not."""
        a, b = self._sets[a], self._sets[b]
        if a == b or (not force and conflict(self._claims[a], self._claims[b])):
            return False
        self._sets.merge(a, b)
        absorb(self._claims[root := self._sets[a]], self._claims.pop(a + b - root))
        return True

    def gather(self, sets: Iterable[Sequence[int]], force: bool = False) -> list[tuple[int, int]]:
        """Merge each record with the first of its set that it does not conflict with. Returns the merges made."""
        made = []
        for records in sets:
            heads: list[int] = []
            for record in records:
                for head in heads:
                    if self.merge(record, head, force):
                        made.append((record, head))
                    if self.are_together(record, head):
                        break
                else:
                    heads.append(record)
        return made

    def firsts(self) -> list[int]:
        """For each record, the first one in its cluster."""
        first: dict[int, int] = {}
        return [first.setdefault(self._sets[record], record) for record in range(len(self._sets))]
