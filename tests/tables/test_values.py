import random
import re
from datetime import date, timedelta
from itertools import product

import numpy as np
import pyarrow as pa
import pytest

from groupcheck.config import FieldConfig
from groupcheck.errors import InputError
from groupcheck.tables import dates, spelling, values


def parse(kind, texts, **options):
    return values.parse(pa.array(texts), FieldConfig(type=kind, **options), "fields.x").to_pylist()


def test_numbers():
    assert parse("number", [" 1.5", "1e3", "", "NA", None, "NaN"]) == [1.5, 1000, None, None, None, None]
    assert parse("number", ["0,509", "1.234,5", "1 234", "1.234"], decimal=",") == [0.509, 1234.5, 1234, 1234]
    assert parse("number", ["1,234", "1,234,567.5"], decimal=".") == [1234, 1234567.5]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("1,234", {}, 'Set "decimal"'),
        ("abc", {}, "'abc' is not a number"),
        ("1.5", {"decimal": ","}, "when read with"),
        ("0,875", {}, "when read with"),
        ("0.875", {"decimal": ","}, "when read with"),
    ],
)
def test_doubtful_numbers_are_refused(text, options, message):
    with pytest.raises(InputError, match=f"fields.x: .*{message}"):
        parse("number", [text], **options)


@pytest.mark.parametrize(
    ("text", "comma", "point"),
    [
        ("0,509", True, False),
        ("12,5", True, False),
        ("1.234,567", True, False),
        ("1,234.567", False, True),
        ("0.5", False, True),
        ("1,234", False, False),
        ("1.234", False, False),
        ("1984", False, False),
    ],
)
def test_which_spellings_prove_a_decimal_mark(text, comma, point):
    assert bool(re.match(spelling.PROVES_DECIMAL_COMMA, text)) == comma
    assert bool(re.match(spelling.PROVES_DECIMAL_POINT, text)) == point


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("%Y-%m-%d", {}),
        ("%Y/%m/%d", {}),
        ("%Y%m%d", {}),
        ("%Y-%m-%dT00:00:00Z", {}),
        ("%d.%m.%Y", {}),
        ("%d %B %Y", {}),
        ("%b %d, %Y", {}),
        ("%d-%b-%Y", {}),
        ("%d/%m/%Y", {"dayFirst": True}),
        ("%m/%d/%Y 00:00", {"dayFirst": False}),
    ],
)
def test_date_spellings_agree(form, options):
    pick = random.Random(1)
    days = [date(1600, 1, 1) + timedelta(pick.randrange(160_000)) for _ in range(200)]
    assert parse("date", [day.strftime(form) for day in days], **options) == [day.isoformat() for day in days]


def test_partial_and_broken_dates_are_kept():
    assert parse("date", ["1843", "May 1843", "1861-91-09", "spring", ""]) == [
        "1843",
        "1843-05",
        "1861-91-09",
        "spring",
        None,
    ]


def test_a_date_with_dots_is_day_first_unless_it_cannot_be():
    assert parse("date", ["01.02.2024", "12.25.2024"]) == ["2024-02-01", "2024-12-25"]
    assert not re.match(dates.STANDARD_DATE, *parse("date", ["12/25/2024"], dayFirst=True))


def test_a_standard_date_is_one_of_the_calendar():
    for year in (0, 1, 1900, 1980, 1981, 2000):
        for month, day in product(range(14), range(33)):
            try:
                exists = bool(date(year, month, day))
            except ValueError:
                exists = False
            assert bool(re.match(dates.STANDARD_DATE, f"{year:04}-{month:02}-{day:02}")) == exists


def test_date_serials_and_whole_numbers_written_as_floats():
    written = ["29245", "29245.75", "19800102.0", "1980.0", "61"]
    assert parse("date", written) == ["1980-01-25", "1980-01-25", "1980-01-02", "1980", "61"]
    assert parse("date", ["1980", "1", "61"], dateSerials=True) == ["1905-06-02", "1900-01-01", "1900-03-01"]
    assert parse("date", ["29245"], dateSerials=False) == ["29245"]
    assert parse("category", ["10115.0", "1.50", "01.0"]) == ["10115", "1.50", "01.0"]
    assert parse("set", ["7.0;8"]) == [["7", "8"]]
    assert values.parse(pa.array(written), FieldConfig(type="date"), "x", version=1).to_pylist() == written


def test_declared_placeholders_are_empty_in_any_spelling():
    assert parse("number", ["9999", "9999.0", "k.A.", "unknown", "1"], placeholders=[9999, "K.A."]) == [None] * 4 + [1]
    assert parse("date", ["01.01.1901", "1901-01-02"], placeholders=["1901-01-01"]) == [None, "1901-01-02"]
    assert parse("names", ["Ann Lee; et al.", "ET AL."], placeholders=["et al."]) == [["Ann Lee"], None]


def test_an_ambiguous_date_names_the_option():
    with pytest.raises(InputError, match=r"'01/02/2024'.*dayFirst"):
        parse("date", ["01/02/2024"])


@pytest.mark.parametrize(
    "text",
    [
        '["Ann Lee", "Bo Li"]',
        "['Ann Lee', 'Bo Li']",
        "['Ann Lee'\n 'Bo Li']",
        "Ann Lee; Bo Li;",
        "Ann Lee|Bo Li",
        "Ann Lee, Bo Li",
    ],
)
def test_list_spellings_agree(text):
    assert parse("names", [text, "", "[]", None]) == [["Ann Lee", "Bo Li"], None, None, None]


def test_lists():
    assert parse("names", ["Lee, Ann"]) == [["Lee, Ann"]]
    assert parse("set", ["a,b/c"], separator="/") == [["a,b", "c"]]
    assert parse("set", [[" a", None, ""], [], None]) == [["a"], None, None]
    assert parse("vector", ["[1, 2.5]", "[ 1.  2.5]", "1;2.5", "NA"]) == [[1, 2.5]] * 3 + [None]
    with pytest.raises(InputError, match="infinite"):
        parse("vector", [[1.0, float("nan")]])


@pytest.mark.parametrize("version", [1, 3])
@pytest.mark.parametrize("placeholders", [None, ("A", 7)])
def test_a_column_is_parsed_as_its_cells_are(version, placeholders):
    spaces = [letter for letter in map(chr, range(2**16)) if letter.isspace()]
    texts = [None, "", "a", "7.0", "1e+05", "007.0", "\u200bé\ufeff", *spaces, *(f"{own}7,00{own}" for own in spaces)]
    lists = [["cut off"], None, [], [None, " "], *([own, "b", own] for own in texts)]
    for kind, cells in (("text", texts), ("set", lists)):
        field = FieldConfig(type=kind, placeholders=placeholders)
        assert values.parse(pa.array(cells)[1:], field, "x", version) == values.parse_cells(
            cells[1:], field, "x", version
        )


@pytest.mark.parametrize("items", [["Lee, Ann", "é"], ["O'Neil", "b"], ["a\\b", "c\nd"], ["", "long " * 20, "x"]])
def test_lists_as_python_and_numpy_print_them(items):
    for text in (str(items), str(np.array(items))):
        assert values.split_items(text, FieldConfig(type="set")) == items
