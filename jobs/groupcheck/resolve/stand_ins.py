"""Keeping a `same` in force when one of its two records has been deleted.

It joined two clusters whole, so a record that was with the deleted one takes its place. That is written as one more
`same`, between the two, which ranks below every curator's verdict.
"""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from groupcheck.resolve.entries import Verdict
from groupcheck.resolve.verdicts import records_of


class Member(NamedTuple):
    """Where the last run had a record."""

    id: str
    entity: str
    group: str

    @property
    def part(self) -> tuple[str, str]:
        return self.entity, self.group


def still_needed(earlier: Sequence[Verdict], same: Sequence[Verdict], records: Container[str]) -> list[Verdict]:
    """The last run's stand-ins for records that are still gone and still named. One may stand in for another."""
    named, kept = records_of(same), []
    for stand_in in earlier:
        if stand_in.target in named and stand_in.target not in records:
            named.add(stand_in.source)
            kept.append(stand_in)
    return kept


def new_stand_ins(
    same: Sequence[Verdict], joins: Collection[Verdict], gone: Iterable[Member], members: Mapping[str, Sequence[Member]]
) -> list[Verdict]:
    """`members` has the remaining records of each last entity, the most typical first. `joins` are among `same`."""
    sets, found = DisjointSet(records_of(same)), []
    for verdict in same:
        sets.merge(*verdict.pair)
    joined = records_of(joins)
    for record in sorted(gone):
        others, together = members.get(record.entity, ()), sets.subset(record.id)
        held = {other.part for other in others if other.id in together}
        if record.part not in held:
            free = [other for other in others if other.part not in held]
            chosen = [other for other in free if other.part == record.part][:1] or free[:1]
        elif record.id in joined and len(together) == 2:
            # A join inside one group, which has been obeyed. Nothing shows its two sides any more, so all stay.
            chosen = [other for other in others if other.part == record.part and other.id not in together]
        else:
            chosen = []
        found += [Verdict(other.id, record.id, "same") for other in chosen]
    return found
