"""Telling a column's real values from its placeholders and its empty cells."""

import re
from contextlib import suppress
from decimal import Decimal, InvalidOperation

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.config import Config, FieldConfig, column_key
from groupcheck.errors import InputError
from groupcheck.outputs.export.record_table import Column
from groupcheck.outputs.export.texts import is_number
from groupcheck.tables import placeholders, values
from groupcheck.tables.arrow_text import matching, rewritten
from groupcheck.tables.dates import read_date
from groupcheck.tables.identifiers import markers_for_none
from groupcheck.tables.normal_forms import NORMAL_FORMS
from groupcheck.tables.whole_numbers import as_whole_number

EMPTY, PLACEHOLDER, REAL = range(3)
# Nothing is known of a column that the config does not name, so the placeholders of every type apply.
_ANY_PLACEHOLDER = pa.array(sorted(placeholders.ANY_CASE | placeholders.DATES))
_QUOTED_PLACEHOLDER = '"({})"'.format("|".join(map(re.escape, sorted(placeholders.ANY_CASE))))
_MAY_BE_PLACEHOLDER_DATE = "^.{{0,20}}({}).{{0,40}}$".format("|".join(sorted({day[:4] for day in placeholders.DATES})))
_HOLDS_NOTHING = r'^[\[{]([\s\[\]{},]|null|"\s*"|"[^"]*":)*[\]}]$'  # such as [], [""] or {"city": null}


def field_of(column: Column, config: Config) -> FieldConfig | None:
    """How the config says to read the column's text, if it is a field."""
    alike = (field for name, field in config.fields.items() if column_key(name) == column_key(column.name))
    field = config.fields.get(column.name) or next(alike, None)
    if field and field.type == "number" and is_number(column.type):
        return field.model_copy(update={"decimal": "."})
    return None if field and field.point_columns else field


def standing(texts: pa.Array, column: Column, config: Config) -> np.ndarray:
    """EMPTY, PLACEHOLDER or REAL for each of the column's distinct values, given as trimmed text."""
    texts = texts.fill_null("")
    is_empty = pc.or_(pc.equal(texts, ""), matching(texts, _HOLDS_NOTHING, b"[{"))
    return np.where(is_empty, EMPTY, np.where(_is_placeholder(texts, column, config), PLACEHOLDER, REAL))


def meanings(texts: pa.Array, column: Column, config: Config) -> np.ndarray:
    """Number the column's distinct trimmed texts. A value's spellings count as one, if its type knows them."""
    if (field := field_of(column, config)) and field.type in ("number", "date", *NORMAL_FORMS):
        with suppress(InputError):
            is_number_field, first = field.type == "number", dict[object, int]()
            meant = exact_numbers(texts, field, "") if is_number_field else values.parse(texts, field, "").to_pylist()
            if normal := NORMAL_FORMS.get(field.type):
                meant = [normal(str(text or "")) or None for text in meant]
            return np.array([at if value is None else first.setdefault(value, at) for at, value in enumerate(meant)])
    return np.arange(len(texts))


def exact_numbers(texts: pa.Array, field: FieldConfig, key: str) -> list[Decimal | None]:
    """Read trimmed texts with all their digits. A float would make neighbours equal from the sixteenth digit on."""

    def exact(text: str) -> Decimal:
        try:
            return Decimal(text)
        except InvalidOperation:  # an exponent of twenty digits
            return Decimal(float(text))

    numbers = pc.if_else(values.parse(texts, field, key).is_valid(), texts, None)
    return [text and exact(values.plain_number(text, field.decimal)) for text in numbers.to_pylist()]


def _is_placeholder(texts: pa.Array, column: Column, config: Config) -> pa.Array:
    records, field = config.record_source, field_of(column, config)
    if records.label and column_key(records.label) == column_key(column.name):
        markers = markers_for_none(records.no_label)
        return pa.array([as_whole_number(text).lower() in markers for text in texts.to_pylist()], pa.bool_())
    if field and field.type != "vector":
        with suppress(InputError):  # JSON may hold the number 0.5 beside the text "0,5"
            parsed = values.parse(texts, field, column.name)
            return placeholders.without_placeholders(parsed, field.type, field.not_placeholders or ()).is_null()
    texts = pc.utf8_lower(rewritten(texts, matching(texts, _MAY_BE_PLACEHOLDER_DATE), _as_date))
    holds_only_those = matching(pc.replace_substring_regex(texts, _QUOTED_PLACEHOLDER, '""'), _HOLDS_NOTHING, b"[{")
    return pc.or_(pc.is_in(texts, _ANY_PLACEHOLDER), holds_only_those)


def _as_date(text: str) -> str:
    with suppress(ValueError):  # no placeholder leaves it in doubt which is the day
        return read_date(text, day_first=None, serials=False)
    return text
