"""Choosing, for each entity and column, the row whose value it takes.

A real value beats a placeholder, which beats an empty cell. Then the rule decides, then the smaller id, and then the
earlier row.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.config import Config, column_key
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.outputs.export.real_values import meanings, standing
from groupcheck.outputs.export.recency import Recency
from groupcheck.outputs.export.record_table import RecordTable
from groupcheck.outputs.export.request import LONGEST, NEWEST, Rules
from groupcheck.outputs.export.texts import as_text
from groupcheck.tables.wanted_columns import WantedColumn

_SMALLEST_ID = "smallest id"


def place_of(name: str, flag: str, names: list[str], path: str) -> int:
    return names.index(WantedColumn(name, name, flag).among(names, path) or name)


class Chooser:
    def __init__(self, records: RecordTable, config: Config, rules: Rules, path: str) -> None:
        """`path` names the record table in messages."""
        places = {name: place_of(name, flag, records.names, path) for name, flag in rules.named_columns.items()}
        _check_spellings(records, set(places.values()), path)
        self._columns, self._config = records.columns, config
        self._rules = _rule_of_each_column(records.names, config, rules, places)
        newest_by = places[rules.newest_by] if rules.newest_by else None
        self._recency = None if newest_by is None else Recency(records, newest_by, config, rules.day_first)

    def choose(self, rows: pa.Table) -> tuple[pa.Table, pa.Table]:
        """From all the rows of some entities: each one's id and number of records, and its values."""
        order = pc.sort_indices(rows, [(name, "ascending") for name in ("entity", "record_id", "row")]).to_numpy()
        begins = np.diff(rows["entity"].to_numpy()[order], prepend=-1) != 0
        starts, entity = np.flatnonzero(begins), np.cumsum(begins) - 1
        ids = rows["record_id"].take(order)
        is_repeat = np.append(False, pc.equal(ids[1:], ids[:-1]).fill_null(False).to_numpy())
        record = np.cumsum(~is_repeat)
        newness = self._recency.of(rows)[order] if self._recency else np.zeros_like(entity)

        def best_rows(place: int, rule: str) -> np.ndarray:
            if rule == _SMALLEST_ID:
                return starts
            column = self._columns[place]
            encoded = pc.utf8_trim_whitespace(as_text(rows[place])).dictionary_encode(null_encoding="encode")
            texts, codes = encoded.dictionary, encoded.indices.to_numpy()[order]
            level = standing(texts, column, self._config)[codes].astype(np.int64)
            if rule == LONGEST:
                merit = pc.utf8_length(texts).fill_null(0).to_numpy()[codes]
            elif rule == NEWEST:
                merit = newness
            else:
                meant = meanings(texts, column, self._config)[codes]
                merit = _votes((3 * entity + level) * len(texts) + meant, record)
            strength = (level << 40) + merit
            best = np.flatnonzero(strength == np.maximum.reduceat(strength, starts)[entity])
            return best[np.searchsorted(best, starts)]

        counts = np.add.reduceat(~is_repeat, starts, dtype=np.int64)
        chosen = {str(place): rows[place].take(order[best_rows(place, rule)]) for place, rule in enumerate(self._rules)}
        return pa.table({"entity_id": rows["entity_id"].take(order[starts]), "record_count": counts}), pa.table(chosen)


def _votes(values: np.ndarray, records: np.ndarray) -> np.ndarray:
    """For each row, how many records have its value. The repeats of a record are neighbours, and count once."""
    order = np.argsort(values, kind="stable")
    is_new_value = np.diff(values[order], prepend=-1) != 0
    value = np.cumsum(is_new_value) - 1
    votes = np.empty_like(values)
    votes[order] = np.bincount(value[is_new_value | (np.diff(records[order], prepend=-1) != 0)])[value]
    return votes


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
    records = config.record_source
    dataset = records.table_name_column if records.tables else records.dataset
    ids = {column_key(name) for name in (records.id, dataset) if name}
    return [
        named.get(place) or (_SMALLEST_ID if column_key(name) in ids else rules.default)
        for place, name in enumerate(names)
    ]
