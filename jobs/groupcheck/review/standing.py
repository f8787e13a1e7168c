"""The verdicts as the next run would read them, at one moment."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from groupcheck.inputs.verdicts import Entry, Verdict, in_force, with_record_ids
from groupcheck.resolve.verdicts import records_of, settle
from groupcheck.review.index.lookups import Index


class Standing:
    def __init__(self, entries: Sequence[Entry], index: Index) -> None:
        self.entries = in_force(entries)
        said = [own.said for own in self.entries]
        ids = index.ids_meant_by({end for own in said for end in own[:2]})
        self.given = with_record_ids(said, ids)  # one for each entry
        self.settled = settle(self.given, ids)
        self.latest = {own.pair: own for own in self.given}
        self._index = index

    def is_open(self, source: str, target: str) -> bool:
        pair = min(source, target), max(source, target)
        return pair not in self.latest and self.settled.constraints.implied(*pair) is None

    def entries_of(self, verdict: Verdict) -> list[Entry]:
        """Every entry that says this."""
        places = self._places.get(verdict.source, ())
        return [
            self.entries[at] for at in places if self.given[at].pair == verdict.pair and self.given[at][2] == verdict[2]
        ]

    def about(self, records: Iterable[str]) -> list[tuple[Verdict, Entry]]:
        """Those that name any of the records, latest first."""
        places = {at for record in records for at in self._places.get(record, ())}
        return [(self.given[at], self.entries[at]) for at in sorted(places, reverse=True)]

    @cached_property
    def waiting(self) -> int:
        """How many of the verdicts that stand were not among those that the run obeyed."""
        used = {own.pair: own.verdict for own in self._index.used.standing}
        return sum(used.get(own.pair) != own.verdict for own in self.settled.standing)

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for at, own in enumerate(self.given):
            for record in records_of([own]):
                places[record].append(at)
        return dict(places)
