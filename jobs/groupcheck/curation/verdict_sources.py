"""Reading curators' verdicts from a file, a database and the review app, earliest first.

They grow with people's time and not with the data, so they are read whole, up to a limit.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from groupcheck.config import Config, load_config, parse_config
from groupcheck.config.verdicts import VerdictSource
from groupcheck.console import log
from groupcheck.curation.home import DecisionHome
from groupcheck.curation.matcher_labels import GivenTable, Row, reader_for
from groupcheck.curation.notes import config_behind
from groupcheck.curation.samples import Records
from groupcheck.curation.verdict_files import find_files, tables_in
from groupcheck.errors import InputError
from groupcheck.resolve.entries import Answer, Entry, Verdict, in_force
from groupcheck.store.access import Access
from groupcheck.store.outputs import Output
from groupcheck.store.workdir import WorkDir
from groupcheck.tables.cells import text_of
from groupcheck.tables.formulas import restored
from groupcheck.tables.identifiers import id_text, matched_ids, whole_id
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
    config = parse_config(work.manifest(output)["config"], "the manifest")
    if (stored := config.verdicts) and (present := config_behind(work.root)) and present != stored.config_file:
        return load_config(present).verdicts  # of a copy of the project, whose verdicts are its own
    return stored and stored.stored_in(config)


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
        tables, others = tables_in(find_files(source), COLUMNS), [_KIND]
    else:
        from groupcheck.curation.verdict_databases import own_tables  # only now, as SQLAlchemy is slow to import

        tables, others = own_tables(source, 2 * MOST_ROWS + 1), [_KIND._replace(name=None)]
    origin = source.shown
    rows = verdict_rows(tables, others, partial(_config_of, source), origin)
    entries = [Entry(said, kind=kind) for *cells, kind in rows if (said := parsed(cells, origin))]
    if len(entries) < len(rows):
        log.info(f"skipped {len(rows) - len(entries):,} rows of {origin} that have no verdict")
    return entries


def _config_of(source: VerdictSource) -> Config:
    return source.stored_config or load_config(source.config_file or "")


def verdict_rows(
    tables: Iterable[GivenTable], others: Sequence[WantedColumn], config: Callable[[], Config], origin: str
) -> list[Row]:
    """The source, target, verdict and `others` of each row. Only a matcher's labels need the config, for its ids."""

    def limited(rows: Iterable[Row], most: int) -> Iterator[Row]:
        for count, row in enumerate(rows):
            if count == most:
                raise InputError(f"{origin} has over {MOST_ROWS:,} verdicts, the limit. Give the rest as labels.")
            yield row

    def rows_of(table: GivenTable) -> Iterable[Row]:
        if not (read_labels := reader_for(table.names)):
            return table.read([*COLUMNS, *others])
        # Zingg takes two rows for a pair, and all are held before the first pair is known.
        bounded = table._replace(read=lambda wanted: limited(table.read(wanted), 2 * MOST_ROWS))
        return ((*row, *[None] * len(others)) for row in read_labels(bounded, config()))

    return list(limited((row for table in tables for row in rows_of(table)), MOST_ROWS))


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
