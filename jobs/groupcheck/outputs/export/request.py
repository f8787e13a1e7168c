"""What an export is asked to write, checked as far as that is possible without reading anything."""

import re
from dataclasses import dataclass, field

from groupcheck.config.flags import Arguments
from groupcheck.errors import InputError, suggest
from groupcheck.store import storage

RULES = COMMONEST, LONGEST, NEWEST = "commonest", "longest", "newest"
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
    file: str
    rules: Rules | None = None  # None writes one row a record
    delimiter: str = ","
    records: str | None = None  # where the record table lies, if it has moved since the run
    allow_changes: bool = False

    @property
    def is_csv(self) -> bool:
        return self.file.lower().endswith(".csv")

    @classmethod
    def of(cls, file: str, flags: Arguments) -> "Request":
        """`flags` are those of params/export_parameters.json."""
        if not file.lower().endswith((".csv", ".parquet")):
            raise InputError(f"Cannot tell the format of {file}. Give a name that ends in .csv or .parquet.")
        records = storage.absolute(flags["records"]) if flags.get("records") else None
        delimiter = flags.get("delimiter") or ","
        return cls(storage.absolute(file), _rules(flags), delimiter, records, bool(flags.get("allowChanges")))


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
