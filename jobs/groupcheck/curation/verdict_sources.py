"""Reading curators' verdicts from a file, a database and the review app, earliest first.

They grow with people's time and not with the data, so they are read whole, up to a limit.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

from groupcheck.config import load_config, parse_config
from groupcheck.config.tables import Table
from groupcheck.config.verdicts import VerdictSource
from groupcheck.console import log
from groupcheck.curation.home import DecisionHome
from groupcheck.curation.notes import config_behind
from groupcheck.curation.samples import Records
from groupcheck.errors import InputError
from groupcheck.resolve.entries import Answer, Entry, Verdict, in_force
from groupcheck.store.access import Access
from groupcheck.store.outputs import Output
from groupcheck.store.workdir import WorkDir
from groupcheck.tables.cells import text_of
from groupcheck.tables.file_splits import pieces_of
from groupcheck.tables.findings import review
from groupcheck.tables.formulas import restored
from groupcheck.tables.identifiers import id_text, matched_ids, whole_id
from groupcheck.tables.raw_batches import Findings
from groupcheck.tables.table_files import TableFiles
from groupcheck.tables.wanted_columns import WantedColumn

MOST_ROWS = 200_000
_SPELLINGS: dict[Answer, tuple[str, ...]] = {
    "same": ("same", "yes", "y", "true", "1", "1.0", "match"),
    "different": ("different", "no", "n", "false", "0", "0.0", "distinct"),
    "unsure": ("unsure", "u", "?"),
}
_ANSWERS = {spelling: answer for answer, spellings in _SPELLINGS.items() for spelling in spellings}
COLUMNS = (
    WantedColumn("source", "source", "verdicts", role="id"),
    WantedColumn("target", "target", "verdicts", role="id"),
    WantedColumn("verdict", "verdict", "verdicts"),
)
_KIND = WantedColumn("kind", "kind", "verdicts", optional=True)  # of the decision, as the review app exports it


def spellings_of(named: str) -> set[str]:
    """The ids, without any ending of .0, that a verdict's id may mean."""
    return {named, restored(named), whole_id(named), whole_id(_bare(named))}


def with_record_ids(given: Sequence[Verdict], ids: Collection[str]) -> list[Verdict]:
    """An id with no exact match may have spaces around it, be 2.0 for 2, or have the ' that keeps it text in CSV."""
    named = {end for own in given for end in own[:2] if end not in ids}
    found = matched_ids((restored(end) if restored(end) in ids else _bare(end) for end in named), ids)
    matches = {own: match for own, match in zip(named, found, strict=True) if match and match in ids}
    return [
        own if not matches else Verdict(matches.get(own[0], own[0]), matches.get(own[1], own[1]), own[2])
        for own in given
    ]


def _bare(named: str) -> str:
    return named.strip().removeprefix("'")


def verdict_source(work: WorkDir, output: Output, config_path: str | None) -> VerdictSource | None:
    """Where the config at this path keeps its verdicts, or else the config that the output was built from."""
    if config_path:
        return load_config(config_path).verdicts
    stored = parse_config(work.manifest(output)["config"], "the manifest").verdicts
    if stored and (present := config_behind(work.root)) and present != stored.config_file:
        return load_config(present).verdicts  # of a copy of the project, whose verdicts are its own
    return stored


def read_verdicts(source: VerdictSource | None, working_path: str | None = None) -> list[Verdict]:
    """The verdicts that the config names, and then those of the review app, which count as later."""
    paths, records = ([working_path], Records.of_run(working_path)) if working_path else ([], None)
    return [entry.said for entry in read_entries(source, paths, records)]


def read_entries(
    source: VerdictSource | None, working_paths: Sequence[str], records: Records | None, keep_as: Access | None = None
) -> list[Entry]:
    """The same, with where each came from. With `keep_as`, decisions that lie elsewhere are brought to their home."""
    own_table = read_own_table(source)
    home = DecisionHome(source or VerdictSource(), own_table, working_paths, records)
    if keep_as:
        home.keep(keep_as)
    entries = in_force(everything := own_table + home.entries())
    if withdrawn := sum(not entry.withdraws for entry in everything) - len(entries):
        log.info(f"left out {withdrawn:,} verdicts that were withdrawn in the review app")
    if len(entries) > MOST_ROWS:
        raise InputError(f"With those of the review app, there are over {MOST_ROWS:,} verdicts. Give some as labels.")
    return entries


def read_own_table(source: VerdictSource | None) -> list[Entry]:
    """A row without a verdict is a question that nobody has answered yet, and is left out."""
    if source is None or not source.names_a_table:
        return []
    if source.path:
        rows = list(islice(file_rows(source, [*COLUMNS, _KIND]), MOST_ROWS + 1))
    else:
        from groupcheck.curation.verdict_databases import own_rows  # only now, as SQLAlchemy is slow to import

        rows = [(*row, None) for row in own_rows(source, COLUMNS, MOST_ROWS + 1)]
    if len(rows) > MOST_ROWS:
        raise InputError(f"{source.shown} has over {MOST_ROWS:,} verdicts, the limit. Give the rest as labels.")
    origin = source.shown
    entries = [Entry(said, kind=kind) for *cells, kind in rows if (said := parsed(cells, origin))]
    if len(entries) < len(rows):
        log.info(f"skipped {len(rows) - len(entries):,} rows of {origin} that have no verdict")
    return entries


def parsed(cells: Sequence[Any], origin: str) -> Verdict | None:
    """The verdict in a row's source, target and verdict. None if the last is empty."""
    *ends, written = cells
    source, target = (id_text(end, "verdicts") or "" for end in ends)
    if not (spelling := (text_of(written) or "").strip().casefold()):
        return None
    if spelling not in _ANSWERS:
        raise InputError(
            f"In {origin}, the verdict on {source!r:.100} and {target!r:.100} is {written!r:.100}. "
            "Write same, different or unsure."
        )
    return Verdict(source, target, _ANSWERS[spelling])


def file_rows(source: VerdictSource, columns: Sequence[WantedColumn]) -> Iterator[tuple[Any, ...]]:
    assert source.path
    table = TableFiles.find(Table(path=source.path, escape=source.escape), "verdicts")
    findings: Findings = Counter()
    for piece in sorted(pieces_of(table), key=lambda piece: _with_numbers(piece.file)):
        for batch in piece.read(columns, findings):
            yield from zip(*batch.to_pydict().values(), strict=True)
    table.check_unchanged()
    review(findings, columns, source.path)


def _with_numbers(name: str) -> list[str | int]:
    """A key by which round9.csv comes before round10.csv."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", name))]
