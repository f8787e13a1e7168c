"""What an export is asked to write, checked as far as that is possible without reading anything."""

import os
import re
from dataclasses import dataclass, field

from groupcheck.config.database_urls import is_database_url
from groupcheck.config.flags import Arguments
from groupcheck.config.tables import CATALOG, Table
from groupcheck.errors import InputError, suggest
from groupcheck.store import storage
from groupcheck.tables.databases import kind_of_file

RULES = COMMONEST, LONGEST, NEWEST = "commonest", "longest", "newest"
FILES = CSV, PARQUET, XLSX = ".csv", ".parquet", ".xlsx"
DUCKDB, SQLITE, SERVER = "DuckDB", "SQLite", "server"
_NEW_DATABASES = {".duckdb": DUCKDB, ".ddb": DUCKDB, ".sqlite": SQLITE, ".sqlite3": SQLITE}
_COLUMN_RULE = re.compile(r"\s*(.+?)\s*=\s*(\w*)\s*(?:[,;]\s*|$)", re.DOTALL)  # a column's name may hold a comma
_FOR_ENTITIES = ("rule", "columnRules", "newestBy", "dayFirst")


@dataclass(frozen=True)
class Rules:
    """How each value of an entity's row is chosen."""

    default: str = COMMONEST
    by_column: dict[str, str] = field(default_factory=dict)
    newest_by: str | None = None
    day_first: bool | None = None

    @property
    def named_columns(self) -> dict[str, str]:
        """The flag that names each column."""
        return dict.fromkeys(self.by_column, "--columnRules") | (
            {self.newest_by: "--newestBy"} if self.newest_by else {}
        )


@dataclass(frozen=True)
class Request:
    target: Table  # a file, or a database's table
    format: str
    rules: Rules | None = None  # None writes one row a record
    delimiter: str = ","
    dataset: str | None = None  # the one to write, of several tables of records
    records: str | None = field(default=None, repr=False)  # where they lie now, perhaps with a password
    allow_changes: bool = False

    @classmethod
    def of(cls, target: str, flags: Arguments) -> "Request":
        """`flags` are those of params/export_parameters.json."""
        rules, dataset = _rules(flags), flags.get("dataset") or None
        if rules and dataset:
            raise InputError("An entity's row is made from all the tables. Remove --dataset, or set --rows to records.")
        delimiter, allow_changes = flags.get("delimiter") or ",", bool(flags.get("allowChanges"))
        return cls(*_target(target), rules, delimiter, dataset, flags.get("records"), allow_changes)


def _target(argument: str) -> tuple[Table, str]:
    """No message quotes the argument, as it may be a mistyped URL with a password."""
    ending = next(filter(argument.lower().endswith, FILES), None)
    if ending and not (is_database_url(argument) or argument.startswith(CATALOG)):
        return Table(path=storage.absolute(argument)), ending
    table = Table.named(argument) if argument else None
    if table and is_database_url(table.path):
        return table, SERVER
    if table and table.table and storage.is_local(table.path):
        by_name = _NEW_DATABASES.get(os.path.splitext(table.path)[1].lower())
        by_scheme = _NEW_DATABASES.get(f".{argument.partition(':')[0]}")
        is_filled = os.path.isfile(table.path) and os.path.getsize(table.path)
        if kind := kind_of_file(table.path) if is_filled else by_scheme or by_name:
            return table, kind
    raise InputError(
        "Cannot tell what to export to. Give a file that ends in .xlsx, .csv or .parquet, or a table after a "
        "database's URL or local file, as in out.duckdb#people or out.sqlite#people."
    )


def _rules(flags: Arguments) -> Rules | None:
    if flags.get("rows") != "entities":
        if given := [name for name in _FOR_ENTITIES if flags.get(name) is not None]:
            raise InputError(f"--{given[0]} applies only to one row an entity. Set --rows to entities.")
        return None
    by_column = _column_rules(flags.get("columnRules") or "")
    rules = Rules(flags.get("rule") or COMMONEST, by_column, flags.get("newestBy"), flags.get("dayFirst"))
    uses_newest = NEWEST in (rules.default, *by_column.values())
    if uses_newest and not rules.newest_by:
        raise InputError("The rule newest needs a column of dates or numbers to order by. Name it in --newestBy.")
    if rules.newest_by and not uses_newest:
        raise InputError("--newestBy has no effect, as no rule is newest. Say so in --rule or --columnRules.")
    return rules


def _column_rules(text: str) -> dict[str, str]:
    rules, rest = dict[str, str](), text.strip()
    while rest:
        if not (found := _COLUMN_RULE.match(rest)):
            raise InputError(f"Cannot read {rest!r} in --columnRules. Write it like title=longest,phone=newest.")
        (column, rule), rest = found.groups(), rest[found.end() :]
        if rule not in RULES:
            raise InputError(
                f'Unknown rule "{rule}" in --columnRules.{suggest(rule, RULES)} The rules are {", ".join(RULES)}.'
            )
        if rules.setdefault(column, rule) != rule:
            raise InputError(f'"{column}" has two rules in --columnRules. Keep one.')
    return rules
