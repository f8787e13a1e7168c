"""Noticing sources that may be free of duplicates: those within which the matcher linked nothing."""

import json
from collections import Counter
from collections.abc import Iterator

from groupcheck.tables.guessing.peeking import Sample, by_row
from groupcheck.tables.guessing.roles import Sections

_MOST_SOURCES = 50
_LEAST_EXPECTED = 8  # links that chance would have put within a source. None at all is then a 1 in 3,000 event.


def duplicate_free_advice(config: Sections, records: Sample, matched: Sample) -> list[str]:
    """Only advice, as a matcher may also have been told not to look within a source that has duplicates."""
    for column, pairs in _linked_values(config, records, matched) if "links" in config else ():
        ends, within = Counter(end for pair in pairs for end in pair), {a for a, b in pairs if a == b}
        expected = {source: count**2 / (4 * len(pairs)) for source, count in ends.items() if source not in within}
        sources = sorted(source for source, count in expected.items() if count >= _LEAST_EXPECTED)
        if sources:
            rules = json.dumps({"duplicateFree": {column: sources if within else True}}, ensure_ascii=False)
            which = " or ".join(sources) if within else f"one {column}"
            return [f'No link lies within {which}. If none of those holds duplicates, add "rules": {rules}.']
    return []


def _linked_values(config: Sections, records: Sample, matched: Sample) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """Each column that may name the source, with its values at the two ends of each link."""

    def at_both_ends(source: str, target: str) -> list[tuple[str, str]]:
        sources, targets = (by_row(matched, config["links"].get(key, "")) for key in (source, target))
        return [(value, targets[row]) for row, value in sources.items() if row in targets]

    if dataset := config["records"].get("dataset"):
        yield dataset, at_both_ends("sourceDataset", "targetDataset")
        return
    ids = by_row(records, config["records"]["id"])
    links = [(a, b) for a, b in at_both_ends("source", "target") if a != b]
    for column, values in records.columns.items():
        if all(isinstance(value, str | int) for value in values) and 1 < len(set(values)) <= _MOST_SOURCES:
            value_of = {ids[row]: value for row, value in by_row(records, column).items() if row in ids}
            yield column, [(value_of[a], value_of[b]) for a, b in links if a in value_of and b in value_of]
