"""Choosing, for each entity and column, the row whose value it takes. The rules themselves are in choosing.sql."""

from importlib.resources import files

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.config import Config, column_key
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.outputs.export.database import Database
from groupcheck.outputs.export.real_values import meaning, standing
from groupcheck.outputs.export.recency import Recency
from groupcheck.outputs.export.record_table import RecordTable
from groupcheck.outputs.export.request import Rules
from groupcheck.outputs.export.texts import as_text
from groupcheck.tables.table_files import WantedColumn

_SMALLEST_ID = "smallest id"


def place_of(name: str, flag: str, names: list[str], path: str) -> int:
    return names.index(WantedColumn(name, name, flag).among(names, path) or name)


def choose(database: Database, records: RecordTable, config: Config, rules: Rules, path: str) -> None:
    """Make the tables `members` and `chosen`. `path` names the record table in messages."""
    places = {name: place_of(name, flag, records.names, path) for name, flag in rules.named_columns.items()}
    _check_spellings(records, set(places.values()), path)
    recency = Recency(records, places[rules.newest_by], config, rules.day_first) if rules.newest_by else None
    for start, chunk in records.chunks():
        rows = np.arange(start, start + len(chunk))
        newness = recency.of(chunk) if recency else pa.nulls(len(chunk), pa.string())
        database.append("recency", pa.table({"row": rows, "newness": newness}))
        for place, column in enumerate(records.columns):
            texts = pc.utf8_trim_whitespace(as_text(chunk[place]))
            judged = {"standing": standing(texts, column, config), "meant": meaning(texts, column, config)}
            database.append(
                "cells",
                pa.table({"row": rows, "text": texts, **judged}),
                f"SELECT row, {place} AS place, standing, md5_number(meant) AS value, length(text) AS length "
                "FROM batch",
            )
    by_place = _rule_of_each_column(records.names, config, rules, places)
    database.append("rules", pa.table({"place": range(len(by_place)), "rule": by_place}))
    database.run(files(__package__).joinpath("choosing.sql").read_text())


def _check_spellings(records: RecordTable, named: set[int], path: str) -> None:
    """Two JSON keys that differ only in letter case or spacing are two columns, each empty where the other is not."""
    first_places: dict[str, int] = {}
    for place, column in enumerate(records.columns):
        if column.is_json and (first := first_places.setdefault(column_key(column.name), place)) != place:
            problem = f'In {path}, some rows have "{records.names[first]}" and others "{column.name}".'
            if named & {first, place}:
                raise InputError(f"{problem} Spell them all one way.")
            log.warning(f"warning: {problem} Each gets a value of its own.")


def _rule_of_each_column(names: list[str], config: Config, rules: Rules, places: dict[str, int]) -> list[str]:
    named: dict[int, str] = {}
    for name, rule in rules.by_column.items():
        if named.setdefault(places[name], rule) != rule:
            raise InputError(f'"{name}" has two rules in --columnRules. Keep one.')
    # An id and its dataset must come from one record, or together they would name none.
    ids = {column_key(name) for name in (config.record_source.id, config.record_source.dataset) if name}
    return [
        named.get(place) or (_SMALLEST_ID if column_key(name) in ids else rules.default)
        for place, name in enumerate(names)
    ]
