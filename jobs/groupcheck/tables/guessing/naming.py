"""Deciding which table of records each of the matcher's dataset names means.

Ids often start at 1 in every table, so a wrong choice links strangers and raises no error. None is made without proof.
"""

import re
from collections.abc import Iterable, Mapping
from math import sqrt
from random import Random
from typing import Any

from groupcheck.config import column_key
from groupcheck.errors import InputError
from groupcheck.tables.guessing.pairs import ends_by_row, matched_pairs
from groupcheck.tables.guessing.peeking import Sample, by_row, spelled
from groupcheck.tables.guessing.roles import is_matchers_own

UNNAMED = "__splink__input_table_"  # with its place in Splink's list of tables
_SIGMAS = 3  # of a sign test. Nine links that all agree are enough.
_ENOUGH_PAIRS = 20  # if so many are no more alike than strangers, the table is not the one
_COPIED = 0.9  # the share of the matcher's copies of records that a table must bear out
_PLAINLY_MORE_ALIKE, _STRAY_LINKS = 0.4, 0.02

Words = frozenset[str]
Choice = dict[str, tuple[str, str]]  # for each dataset, its table and the reason


class Evidence:
    """What the samples show. Records are compared as bags of words, so the tables' columns need not correspond."""

    def __init__(
        self, tables: Mapping[str, Sample], ids: Mapping[str, str], matched: Sample, section: dict[str, Any]
    ) -> None:
        self._tables, self._matched = tables, matched
        self._ends, self._pairs = ends_by_row(matched, section), matched_pairs(matched, section)
        keys = {key for end in self._ends.values() for key in end.values()}
        self.datasets, linked = sorted({key.dataset for key in keys} - {""}), {key.id for key in keys}
        self._records: dict[str, dict[str, Words]] = {}
        columns = set[str]()
        for name, sample in tables.items():
            own = [column for column in sample.columns if column != ids[name] and not is_matchers_own(column)]
            rows = {row: text for row, text in by_row(sample, ids[name]).items() if text in linked}
            self._records[name] = {rows[row]: words for row, words in _words_by_row(sample, own, rows).items()}
            columns.update(own)
        # Splink keeps the values that it compared beside each pair, and tables of groups often hold whole records.
        columns -= {section.get("group")}
        self._copies = {
            ending: _words_by_row(matched, (column + ending for column in columns), end)
            for ending, end in self._ends.items()
        }

    def by_likeness(self, dataset: str) -> tuple[list[str], set[str]]:
        """The tables whose records best resemble those that they are linked to, and those whose records do not."""
        likeness, unlike = {}, set()
        for name in self._records:
            linked, by_chance = self._likeness_of_links(dataset, name)
            if _beats(linked, by_chance):
                likeness[name] = linked
            elif len(linked) >= _ENOUGH_PAIRS:
                unlike.add(name)
        best = [a for a in likeness if all(_beats(likeness[a], likeness[b]) for b in likeness if b != a)]
        return best or list(likeness), unlike

    def _likeness_of_links(self, dataset: str, table: str) -> tuple[dict[int, float], dict[int, float]]:
        """If the dataset were this table: how much each of its records resembles its partner, and another's."""
        ends = [(a, b) for pair in self._pairs for a, b in (pair, pair[::-1]) if a.dataset == dataset]
        records, others = self._records[table], [each for name, each in self._records.items() if name != table]
        found = [
            (place, records[a.id], partners)
            for place, (a, b) in enumerate(ends)
            if a.id in records
            and (partners := [each[b.id] for each in ([records] if b.dataset == dataset else others) if b.id in each])
        ]
        linked, by_chance = {}, {}
        Random(0).shuffle(found)  # neighbouring links are often of one entity
        for number, (place, words, partners) in enumerate(found):
            strangers = found[number - 1][2]
            linked[place] = max(_likeness(words, other) for other in partners)
            by_chance[place] = max(_likeness(words, other) for other in strangers)
        return linked, by_chance

    def by_copies(self, dataset: str) -> list[str]:
        """The tables that hold the values which the matcher wrote beside the ids."""
        copies = [
            (key.id, words)
            for ending, end in self._ends.items()
            for row, key in end.items()
            if key.dataset == dataset and (words := self._copies[ending][row])
        ]
        borne_out = {
            name: [words <= records[text] for text, words in copies if text in records]
            for name, records in self._records.items()
        }
        return [name for name, found in borne_out.items() if found and sum(found) >= _COPIED * len(found)]

    def by_ids(self, dataset: str) -> list[str]:
        """The tables that may hold all its ids."""
        ids = {key.id for end in self._ends.values() for key in end.values() if key.dataset == dataset}
        return [name for name, table in self._tables.items() if not table.is_whole or ids <= self._records[name].keys()]

    def is_symmetric(self) -> bool:
        """Whether every link joins equal ids of two tables, so that either choice gives the same groups."""
        ids = [[key.id for key in end.values()] for end in self._ends.values()]
        return self._matched.is_whole and len(ids) == len(self._tables) == len(self.datasets) == 2 and ids[0] == ids[1]

    def all_go(self, source: str, target: str) -> bool:
        """False if some links plainly lie within one table, or go the other way."""
        stray = compared = 0
        for a, b in self._pairs:
            readings = {
                (one, other): _likeness(left[a.id], right[b.id])
                for one, left in self._records.items()
                for other, right in self._records.items()
                if a.id in left and b.id in right and (one, a.id) != (other, b.id)
            }
            if (source, target) in readings:
                compared += 1
                stray += max(readings.values()) >= readings[source, target] + _PLAINLY_MORE_ALIKE
        return stray <= _STRAY_LINKS * compared


def choose_tables(evidence: Evidence, shown: Mapping[str, str], datasets: list[str], are_named: bool) -> Choice:
    """Return what can be proved. `shown` has each table's own name, and how a message calls it.

    Unless the matcher's datasets `are_named`, they are only our reading of its two columns of ids. That a table could
    hold those ids then proves nothing.
    """
    alike, unlike = {}, {}
    for dataset in datasets:
        alike[dataset], unlike[dataset] = evidence.by_likeness(dataset)
    holding = {dataset: evidence.by_ids(dataset) for dataset in datasets if are_named}
    copied = {dataset: evidence.by_copies(dataset) for dataset in datasets}
    named = {dataset: [name for name in shown if column_key(name) == column_key(dataset)] for dataset in datasets}
    # A list may be in another order than Splink's was, and Splink counts on over all the tables that it has seen.
    placed = {dataset: named.pop(dataset) for dataset in datasets if dataset.startswith(UNNAMED)}
    for dataset, names in named.items():
        if names and (fitting := alike[dataset] or copied[dataset]) and names[0] not in fitting:
            raise InputError(
                f"{shown[names[0]]} has the name {dataset!r:.100}, but the matcher's records of that name are those of "
                f"{shown[fitting[0]]}. Check that the tables are not swapped."
            )
    proofs = [
        ("by its name", named),
        ("as its records resemble those that they are linked to", alike),
        ("as it holds the values that the matcher wrote beside the ids", copied),
        ("as no other holds its ids", {dataset: names for dataset, names in holding.items() if len(names) == 1}),
        ("by its name", placed if all(placed.values()) else {}),
    ]
    if evidence.is_symmetric() and (placed or (not are_named and all(alike.values()))):
        in_order = {dataset: [name] for dataset, name in zip(datasets, shown, strict=True)}
        proofs.append(("by its place, as either order gives the same groups", in_order))
    possible = {dataset: sorted({*names} - unlike[dataset]) for dataset, names in holding.items()}
    proofs.append(("as no other table is left for it", possible))
    chosen: Choice = {}
    for reason, candidates in proofs:
        for _ in datasets:  # each choice may leave another dataset only one table
            free = shown.keys() - {name for name, _ in chosen.values()}
            left = {dataset: free & set(names) for dataset, names in candidates.items() if dataset not in chosen}
            for dataset, only in left.items():
                if len(only) == 1 and list(left.values()).count(only) == 1:
                    chosen[dataset] = min(only), reason
    return chosen


def _words_by_row(sample: Sample, columns: Iterable[str], rows: Iterable[int]) -> dict[int, Words]:
    texts = [by_row(sample, column) for column in columns if spelled(sample, column)]
    lines = {row: " ".join(column.get(row, "")[:1000] for column in texts) for row in rows}
    return {row: frozenset(re.findall(r"\w+", line.casefold())) for row, line in lines.items()}


def _likeness(one: Words, other: Words) -> float:
    return len(one & other) / (len(one | other) or 1)


def _beats(one: Mapping[int, float], other: Mapping[int, float]) -> bool:
    wins = [one[place] > other[place] for place in one.keys() & other.keys() if one[place] != other[place]]
    return bool(wins) and 2 * sum(wins) - len(wins) >= _SIGMAS * sqrt(len(wins))
