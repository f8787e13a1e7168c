"""A column that can be read in two ways is refused, and one that cannot needs no option."""

import pyarrow as pa
import pytest
from one_partition import search_in

from groupcheck.config import FieldConfig, parse_config
from groupcheck.errors import InputError
from groupcheck.store.formats import FEATURE_VERSION
from groupcheck.store.schemas import field_column
from groupcheck.tables import columns, spelling, values
from groupcheck.tables.cells import raw_cell
from groupcheck.tables.python_values import read_cells

COLUMN = field_column("x")
AMBIGUOUS = [
    ("number", ["1.234", "950"], "decimal"),
    ("number", ["-12.500", "1990", "NA"], "decimal"),
    ("number", ["1.234", 0.5], "decimal"),
    ("date", ["01.02.2024", "2024-12-25"], "dayFirst"),
    ("date", ["01.02.2024", "25.12.2024", "12.25.2024"], "dayFirst"),
    ("date", ["Thu, 01/02/2024"], "dayFirst"),
]
PLAIN = [
    ("number", ["1.234", "950", "0.5"], [1.234, 950, 0.5]),
    ("number", ["1.234", "950", "1.234.567"], [1234, 950, 1234567]),
    ("number", ["1,234", "950", "1,234,567"], [1234, 950, 1234567]),
    ("number", ["51.507", "-122.419", "0"], [51.507, -122.419, 0]),
    ("number", [1.234, 950], [1.234, 950]),
    ("date", ["01.02.2024", "25.12.2024"], ["2024-02-01", "2024-12-25"]),
    ("date", ["01.01.2024", "11.11.2011"], ["2024-01-01", "2011-11-11"]),
    ("date", ["Thu 01/02/2024", "Wed 25/12/2024"], ["2024-02-01", "2024-12-25"]),
    ("date", ["29245", "1980", "0"], ["1980-01-25", "1980", "0"]),
]


def config_with(field):
    tables = {"records": {"path": "r", "id": "id"}, "links": {"path": "l", "source": "a", "target": "b"}}
    return parse_config(tables | {"fields": {"x": field}}, "the test")


def as_a_job(field, cells, trained=None):
    config = config_with(field)
    raw = pa.table({COLUMN: [raw_cell(cell, config.fields["x"]) for cell in cells]})
    config = columns.with_spellings(config, search_in(raw), search_in(raw), trained, FEATURE_VERSION)
    return config, values.parse(raw[COLUMN].combine_chunks(), config.fields["x"], "fields.x").to_pylist()


@pytest.mark.parametrize(("kind", "cells", "option"), AMBIGUOUS)
def test_the_jobs_and_the_scorer_name_the_option(kind, cells, option):
    with pytest.raises(InputError, match=f'fields.x: .*Set "{option}"'):
        as_a_job(kind, cells)
    with pytest.raises(InputError, match=f'fields.x: .*Set "{option}"'):
        read_cells(cells, FieldConfig(type=kind), "fields.x")


def test_the_option_settles_it():
    assert as_a_job({"type": "number", "decimal": ","}, ["1.234", "950"])[1] == [1234, 950]
    assert as_a_job({"type": "number", "decimal": "."}, ["1.234", "950"])[1] == [1.234, 950]
    with pytest.raises(InputError, match='Set "dateSerials"'):
        as_a_job("date", ["29245", "9000"])
    assert as_a_job({"type": "date", "dateSerials": True}, ["29245", "9000"])[1] == ["1980-01-25", "1924-08-21"]


@pytest.mark.parametrize(("kind", "cells", "meant"), PLAIN)
def test_a_plain_column_needs_no_option(kind, cells, meant):
    assert as_a_job(kind, cells)[1] == read_cells(cells, FieldConfig(type=kind), "x").to_pylist() == meant


def test_a_model_keeps_its_reading_and_invents_none():
    mixed = ["1.234", "950"]
    assert as_a_job("number", mixed, spelling.as_trained(as_a_job("number", ["0,5"])[0]))[1] == [1234, 950]
    with pytest.raises(InputError, match='Set "decimal"'):
        as_a_job("number", mixed, spelling.as_trained(as_a_job("number", ["950"])[0]))
    of_release_0_2 = spelling.as_trained(config_with("number").model_copy(update={"inferred_spellings": []}))
    assert as_a_job("number", mixed, of_release_0_2)[1] == [1.234, 950]
    assert read_cells(mixed, FieldConfig(type="number"), "x", of_release_0_2["fields.x"]).to_pylist() == [1.234, 950]
