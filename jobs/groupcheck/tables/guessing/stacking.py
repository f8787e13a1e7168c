"""Matching the columns of several tables of records, and making one sample of their samples."""

import re
from collections.abc import Iterable, Mapping
from functools import cache

from groupcheck.config import column_key
from groupcheck.tables.cells import text_of
from groupcheck.tables.guessing.field_types import field_type
from groupcheck.tables.guessing.peeking import ROWS, Sample
from groupcheck.tables.guessing.roles import is_matchers_own, words_of
from groupcheck.tables.placeholders import ANY_CASE
from groupcheck.tables.values import MISSING
from groupcheck.tables.whole_numbers import as_whole_number

OwnNames = dict[str, str | None]  # a table's own name for each column of the config that it has
_SYNONYMS = (
    "(first|given|fore|f)name",
    "(last|family|sur|l)name",
    "(full)?name",
    "dob|dateofbirth|birthdate|birthday|born",
    "zip(code)?|post(al)?code|plz",
    "city|town",
    "sex|gender",
)
_FEWEST_SHARED, _LEAST_SHARE = 3, 0.1  # of the distinct values of the column that has fewer


def match_columns(tables: Mapping[str, Sample], settled: Mapping[str, OwnNames]) -> dict[str, OwnNames]:
    """A column is called as in the first table that has it. What is `settled` for a table stands."""
    found: dict[str, OwnNames] = {}
    known: dict[str, tuple[str, str]] = {}  # each column of the config, with a table that has it and its name there

    @cache
    def values(table: str, column: str) -> set[str]:
        return _telling_values(tables[table].columns[column])

    @cache
    def kind(table: str, column: str) -> str | None:
        return field_type(words_of(column), tables[table].columns[column][:ROWS])

    def fit(one: tuple[str, str], other: tuple[str, str]) -> float:
        if is_matchers_own(one[1]) or is_matchers_own(other[1]):
            return 0
        shared, fewer = len(values(*one) & values(*other)), min(len(values(*one)), len(values(*other)))
        if shared >= max(_FEWEST_SHARED, _LEAST_SHARE * fewer):
            return shared / fewer
        # Tables that share few people share few such values, but these are plain from their form.
        return _LEAST_SHARE / 2 * (kind(*one) == kind(*other) in ("email", "phone", "coordinates"))

    for table, sample in tables.items():
        own = dict(settled[table])
        for fit_of in (
            lambda name, column: column_key(name) == column_key(column),
            lambda name, column: _meaning(name) == _meaning(column),
            lambda name, column, table=table: fit(known[name], (table, column)),
        ):
            free = [column for column in sample.columns if column not in own.values()]
            own |= _best_for_both({(a, b): fit_of(a, b) for a in known if a not in own for b in free})
        taken = set(map(column_key, [*own, *known]))
        own |= {new: new for new in sample.columns if new not in own.values() and column_key(new) not in taken}
        known.update({name: (table, column) for name, column in own.items() if column and name not in known})
        found[table] = own
    return found


def stacked(tables: Iterable[tuple[Sample, OwnNames]]) -> Sample:
    columns, filled_rows, rows, is_whole = dict[str, list](), dict[str, list[int]](), 0, True
    for sample, own in tables:
        for name, column in own.items():
            if column:
                columns.setdefault(name, []).extend(sample.columns.get(column, ()))
                filled_rows.setdefault(name, []).extend(rows + row for row in sample.filled_rows.get(column, ()))
        rows, is_whole = rows + sample.rows, is_whole and sample.is_whole
    return Sample(columns, rows, filled_rows, is_whole)


def _meaning(name: str) -> str:
    letters = words_of(name).replace("_", "")
    return next((synonyms for synonyms in _SYNONYMS if re.fullmatch(synonyms, letters)), letters or name)


def _telling_values(values: list) -> set[str]:
    """Without the order of their words, and without small numbers, which any two columns of counts share."""
    texts = {as_whole_number(text_of(value) or "")[:1000].casefold() for value in values} - {*MISSING, *ANY_CASE}
    return {" ".join(sorted(re.findall(r"\w+", text))) for text in texts if not re.fullmatch(r"[-\d.,]{0,3}", text)}


def _best_for_both(fits: Mapping[tuple[str, str], float]) -> dict[str, str]:
    """The pairs in which each column fits the other better than any third."""
    fitting = {pair: fit for pair, fit in fits.items() if fit}
    return {
        a: b
        for (a, b), fit in fitting.items()
        if all(fit > rival for (c, d), rival in fitting.items() if (a == c) != (b == d))
    }
