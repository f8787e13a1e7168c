"""Reading curators' verdicts from a file, a database and the review app, earliest first.

They grow with people's time and not with the data, so they are read whole, up to a limit.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple

from groupcheck.config import load_config, parse_config
from groupcheck.config.verdicts import VerdictSource
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.inputs.cells import text_of
from groupcheck.inputs.file_splits import pieces_of
from groupcheck.inputs.findings import review
from groupcheck.inputs.identifiers import id_text, matched_ids, whole_id
from groupcheck.inputs.raw_batches import Findings
from groupcheck.inputs.table_files import TableFiles, WantedColumn
from groupcheck.store import storage
from groupcheck.store.formats import Stored
from groupcheck.store.review_file import review_file

MOST_ROWS = 200_000
Answer = Literal["same", "different", "unsure"]
_SPELLINGS: dict[Answer, tuple[str, ...]] = {
    "same": ("same", "yes", "y", "true", "1", "1.0", "match"),
    "different": ("different", "no", "n", "false", "0", "0.0", "distinct"),
    "unsure": ("unsure", "u", "?"),
}
_ANSWERS = {spelling: answer for answer, spellings in _SPELLINGS.items() for spelling in spellings}
_COLUMNS = (
    WantedColumn("source", "source", "verdicts", role="id"),
    WantedColumn("target", "target", "verdicts", role="id"),
    WantedColumn("verdict", "verdict", "verdicts"),
)


class Verdict(NamedTuple):
    source: str
    target: str
    verdict: Answer

    @property
    def pair(self) -> tuple[str, str]:
        return min(self.source, self.target), max(self.source, self.target)

    @property
    def vote(self) -> int:
        return {"same": 1, "different": -1, "unsure": 0}[self.verdict]


class Entry(NamedTuple):
    """A verdict as it is kept. In the review app, a curator can also withdraw one, wherever that came from."""

    said: Verdict
    withdraws: bool = False
    decision: int | None = None  # its id, if the app's own database holds it


def spellings_of(named: str) -> set[str]:
    """The ids, without any ending of .0, that a verdict's id may mean."""
    return {named, whole_id(named), whole_id(_bare(named))}


def with_record_ids(given: Sequence[Verdict], ids: Collection[str]) -> list[Verdict]:
    """An id with no exact match may have spaces around it, be 2.0 for 2, or have the ' that keeps it text in CSV."""
    named = {end for own in given for end in own[:2] if end not in ids}
    found = matched_ids(map(_bare, named), ids)
    matches = {own: match for own, match in zip(named, found, strict=True) if match and match in ids}
    return [
        own if not matches else Verdict(matches.get(own[0], own[0]), matches.get(own[1], own[1]), own[2])
        for own in given
    ]


def _bare(named: str) -> str:
    return named.strip().removeprefix("'")


def verdict_source(manifest: Stored, config_path: str | None) -> VerdictSource | None:
    """Where the config at this path keeps its verdicts, or else the config that an output was built from."""
    return (load_config(config_path) if config_path else parse_config(manifest["config"], "the manifest")).verdicts


def read_verdicts(source: VerdictSource | None, working_path: str | None = None) -> list[Verdict]:
    """The verdicts that the config names, and then those of the review app, which count as later."""
    entries = read_entries(source, review_databases(source, working_path))
    verdicts = [own.said for own in in_force(entries)]
    if withdrawn := sum(not own.withdraws for own in entries) - len(verdicts):
        log.info(f"left out {withdrawn:,} verdicts that were withdrawn in the review app")
    if len(verdicts) > MOST_ROWS:
        raise InputError(f"With those of the review app, there are over {MOST_ROWS:,} verdicts. Give some as labels.")
    return verdicts


def review_databases(source: VerdictSource | None, working_path: str | None) -> list[VerdictSource]:
    """The databases in which the review app may have kept decisions. It writes to the last."""
    file = working_path and review_file(working_path)
    found = [VerdictSource.of_sqlite(file)] if file and storage.is_file(file) else []
    return [*(own for own in found if own.database != source.database), source] if source and source.database else found


def read_entries(source: VerdictSource | None, databases: Sequence[VerdictSource] = ()) -> list[Entry]:
    """Read the user's own table, and the review app's decisions in `databases`."""
    entries = [Entry(own) for own in _own_verdicts(source)] if source else []
    for database in databases:
        from groupcheck.inputs.verdict_databases import review_rows  # only now, as SQLAlchemy is slow to import

        entries += (Entry(Verdict(*row[:3]), row[3]) for row in review_rows(database))
    return entries


def in_force(entries: Sequence[Entry]) -> list[Entry]:
    """Leave out the withdrawals, and what they withdraw."""
    withdrawn: set[tuple[tuple[str, str], Answer]] = set()
    kept = []
    for own in reversed(entries):
        if own.withdraws:
            withdrawn.add((own.said.pair, own.said.verdict))
        elif not withdrawn or (own.said.pair, own.said.verdict) not in withdrawn:
            kept.append(own)
    return kept[::-1]


def _own_verdicts(source: VerdictSource) -> list[Verdict]:
    """A row without a verdict is a question that nobody has answered yet, and is left out."""
    if source.path:
        rows = list(islice(_file_rows(source), MOST_ROWS + 1))
    else:
        from groupcheck.inputs.verdict_databases import own_rows  # as above

        rows = own_rows(source, _COLUMNS, MOST_ROWS + 1)
    if len(rows) > MOST_ROWS:
        raise InputError(f"{source.shown} has over {MOST_ROWS:,} verdicts, the limit. Give the rest as labels.")
    verdicts = list(_parsed(rows, source.shown))
    if len(verdicts) < len(rows):
        log.info(f"skipped {len(rows) - len(verdicts):,} rows of {source.shown} that have no verdict")
    return verdicts


def _parsed(rows: Iterable[tuple[Any, ...]], origin: str) -> Iterator[Verdict]:
    for one, other, written in rows:
        source, target = (id_text(end, "verdicts") or "" for end in (one, other))
        if not (spelling := (text_of(written) or "").strip().casefold()):
            continue
        if spelling not in _ANSWERS:
            raise InputError(
                f"In {origin}, the verdict on {source!r:.100} and {target!r:.100} is {written!r:.100}. "
                "Write same, different or unsure."
            )
        yield Verdict(source, target, _ANSWERS[spelling])


def _file_rows(source: VerdictSource) -> Iterator[tuple[Any, ...]]:
    assert source.path
    table = TableFiles.find(source.path, "verdicts", source.escape)
    findings: Findings = Counter()
    for piece in sorted(pieces_of(table), key=lambda piece: _with_numbers(piece.file)):
        for batch in piece.read(_COLUMNS, findings):
            yield from zip(*batch.to_pydict().values(), strict=True)
    table.check_unchanged()
    review(findings, _COLUMNS, source.path)


def _with_numbers(name: str) -> list[str | int]:
    """A key by which round9.csv comes before round10.csv."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", name))]
