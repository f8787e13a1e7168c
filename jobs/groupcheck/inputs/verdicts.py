"""Reading curators' verdicts from a file or a database, earliest first.

They grow with people's time and not with the data, so they are read whole, up to a limit.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Literal, NamedTuple

from groupcheck.config import load_config, parse_config
from groupcheck.config.verdicts import VerdictSource
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.inputs.cells import text_of
from groupcheck.inputs.file_splits import pieces_of
from groupcheck.inputs.findings import review
from groupcheck.inputs.identifiers import id_text
from groupcheck.inputs.raw_batches import Findings
from groupcheck.inputs.table_files import TableFiles, WantedColumn
from groupcheck.store.formats import Stored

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


def verdict_source(manifest: Stored, config_path: str | None) -> VerdictSource | None:
    """Where the config at this path keeps its verdicts, or else the config that an output was built from."""
    return (load_config(config_path) if config_path else parse_config(manifest["config"], "the manifest")).verdicts


def read_verdicts(source: VerdictSource | None) -> list[Verdict]:
    """A row without a verdict is a question that nobody has answered yet, and is left out."""
    if source is None:
        return []
    rows = list(islice(_file_rows(source) if source.path else _database_rows(source), MOST_ROWS + 1))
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


def _database_rows(source: VerdictSource) -> Iterator[tuple[Any, ...]]:
    import sqlalchemy as sql  # only now, as it is slow to import

    try:
        with sql.create_engine(source.url_to_read(), poolclass=sql.NullPool).connect() as connection:
            schema, _, name = source.table.rpartition(".")
            table = sql.Table(name, sql.MetaData(), schema=schema or None, autoload_with=connection)
            columns: dict[str, Any] = {column.name: column for column in table.columns}
            # As they are stored. By its declared type, SQLite's "false" in a BOOLEAN column would be read as true.
            names = (want.among(list(columns), source.shown) or "" for want in _COLUMNS)
            chosen = [sql.type_coerce(columns[own], sql.types.NullType()) for own in names]
            order = WantedColumn("order", source.order_by, "verdicts.orderBy").among(list(columns), source.shown)
            keys: list[Any] = [key for key in table.primary_key if isinstance(key.type, sql.Integer)]
            if len(table.primary_key) != 1 or not keys:
                keys = [sql.literal_column("rowid")] if connection.dialect.name == "sqlite" and not order else []
            if order is None and not keys:
                raise InputError(
                    f"Nothing in {source.shown} says which verdict is the later one. "
                    "Name a column of times or numbers in verdicts.orderBy."
                )
            by = keys if order is None else [columns[order].is_not(None), columns[order], *keys]
            yield from map(tuple, connection.execute(sql.select(*chosen).order_by(*by).limit(MOST_ROWS + 1)))
    except sql.exc.NoSuchTableError:
        raise InputError(f'{source.shown} has no table "{source.table}". Name it in verdicts.table.') from None
    except ImportError as error:
        raise InputError(f"{source.shown} needs a driver: {error}. Install it with pip.") from None
    except (sql.exc.SQLAlchemyError, ValueError) as error:
        reason = " ".join(str(getattr(error, "orig", error)).split())
        raise InputError(f"Cannot read the verdicts in {source.shown}: {reason}") from None
