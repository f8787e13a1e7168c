"""Phones, e-mail addresses, codes and coordinates, however they are written."""

import random

import phonenumbers
import pytest

from groupcheck.config import FieldConfig
from groupcheck.tables.guessing.field_types import field_type
from groupcheck.tables.normal_forms import NORMAL_FORMS, phones, point
from groupcheck.tables.python_values import read_cells

FORMS = {
    ("phone", "2079460958"): [
        *("+44 20 7946 0958", "0044 (0)20 7946-0958", "(020) 7946 0958", "2079460958", "442079460958", "020/7946 0958"),
        *("011 44 20 7946 0958", "Tel: +44.20.7946.0958 (work)", "tel:+44-20-7946-0958", "٠٢٠ ٧٩٤٦ ٠٩٥٨"),
    ],
    ("phone", "2079460958x12"): [f"020 7946 0958{end}" for end in ("x12", ", Ext. 12", " #12", ";ext=12", " (ext 12)")],
    ("phone", "2079460958 7700900123"): ["020 7946 0958 / 07700 900123", "+447700900123; 020 7946 0958"],
    ("phone", "30123456"): ["030/123456", "+49 30 123456", "+49 (0) 30 / 12 34 56"],
    ("phone", "8003569377"): ["1-800-FLOWERS", "+1 800 356 9377", "800.356.9377"],
    ("phone", ""): ["ex-directory", "000-000-0000", "9999999999", "+44", "4.42079E+11", "x12"],
    ("email", "ann.lee@example.org"): [
        *("Ann.Lee@Example.ORG", "mailto:ann.lee+news@example.org", "Lee, Ann <ann.lee@example.org>"),
        *("ann.lee @ example.org.", "'ann.lee@example.org'"),
    ],
    ("email", "annlee@gmail.com"): ["Ann.Lee@googlemail.com", "annlee+x@gmail.com"],
    ("email", "o'hara@münchen.example"): ["O'Hara@MÜNCHEN.example", "o'hara@xn--mnchen-3ya.example"],
    ("email", "a@x.org b@y.org"): ["b@y.org; a@x.org", "a@x.org,b@y.org"],
    ("email", ""): ["ask Ann", "@", "ann@"],
    ("code", "ab54tj"): ["AB5 4TJ", "ab54tj", "AB5-4TJ", "\uff21\uff22\uff15 4TJ"],
    ("code", "1067"): ["01067", "1067", "01 067"],
    ("code", ""): ["--/--", "9.78014E+12"],
    ("coordinates", "51500000 -125000"): [
        *("51.5, -0.125", "51.5,-.125", "51,5; -0,125", "51,5 -0,125", "[51.5, -0.125]", "(51.50 \u22120.1250)"),
        *("51°30'N 0°7'30\"W", "51º 30\u2032 N, 0° 7.5\u2032 W", "N 51.5 W 0.125", "0.125W 51.5N", "51.5N0.125W"),
        *("POINT (-0.125 51.5)", "geo:51.5,-0.125", "lat: 51.5, lng: -0.125", "lon=-0.125 lat=51.5", "51.5, 359.875"),
    ],
    ("coordinates", "-33900000 151200000"): ["-33.9, 151.2", "151.2, -33.9", "33.9 S 151.2 E"],
    ("coordinates", ""): ["0, 0", "0.0,0.0", "95, 95", "51.5", "London", "530000, 180000"],
}


@pytest.mark.parametrize(("kind", "form"), FORMS)
def test_the_spellings_of_a_value_have_one_form_and_are_kept_as_written(kind, form):
    written = FORMS[kind, form]
    assert {text: NORMAL_FORMS[kind](text) for text in written} == dict.fromkeys(written, form)
    assert read_cells(written, FieldConfig(type=kind), "field").to_pylist() == written


def test_any_phone_of_any_country_is_the_same_at_home_and_from_abroad(rounds):
    rng, styles, kinds = random.Random(0), phonenumbers.PhoneNumberFormat, phonenumbers.PhoneNumberType
    usual = ["US", "GB", "DE", "FR", "IT", "ES", "NL", "IN", "CN", "JP", "BR", "RU", "AU", "DK", "MX", "ZA"]
    for _ in range(rounds):
        region = rng.choice(rng.choice([usual, sorted(phonenumbers.SUPPORTED_REGIONS)]))
        if not (number := phonenumbers.example_number_for_type(region, rng.choice([kinds.MOBILE, kinds.FIXED_LINE]))):
            continue
        number.national_number += rng.randrange(100) - number.national_number % 100
        whole, spaced, link, home = (
            phones(phonenumbers.format_number(number, style))
            for style in (styles.E164, styles.INTERNATIONAL, styles.RFC3966, styles.NATIONAL)
        )
        assert whole == spaced == link
        assert home == whole if region in usual else home[-7:].endswith(whole[-7:]), (region, home, whole)


def test_any_point_is_the_same_in_degrees_and_in_minutes(rounds):
    rng = random.Random(1)
    for _ in range(rounds):
        north, east = rng.randrange(-90 * 3600, 90 * 3600), rng.randrange(-180 * 3600, 180 * 3600)
        angles = [
            f"{abs(angle) // 3600}°{abs(angle) // 60 % 60}'{abs(angle) % 60}\"{sides[angle < 0]}"
            for angle, sides in ((north, "NS"), (east, "EW"))
        ]
        decimal = f"{north / 3600}, {east / 3600}"
        written = decimal, decimal.replace(".", ","), " ".join(angles), ",".join(angles[::-1])
        assert set(map(point, written)) == {f"{round(north / 0.0036)} {round(east / 0.0036)}"}, written


def test_a_declared_placeholder_matches_in_any_spelling():
    field = FieldConfig.model_validate({"type": "phone", "placeholders": ["020 7946 0000", "withheld"]})
    assert read_cells(["+442079460000", "Withheld", "ask"], field, "field").to_pylist() == [None, None, "ask"]


@pytest.mark.parametrize(
    ("words", "values", "kind"),
    [
        ("mobile", ["7205559180", "7765558449"], "phone"),
        ("telefon", ["030/123456", "0171 2345678"], "phone"),
        ("contact", ["+17205559180", "+17765558449"], "phone"),
        ("home", ["(020) 7946 0958", "720-555-0180"], "phone"),
        ("contact", ["Ann <ann@x.org>", "a@x.org; b@y.org"], "email"),
        ("plz", ["43102", "47106"], "code"),
        ("postcode", ["AB5 4TJ", "ab54tj"], "code"),
        ("isbn", ["978-0-14-103614-4", "014103614X"], "code"),
        ("part", ["DSC-W55", "EOS 40D"], "code"),
        ("where", ["51.5074, -0.1278", "48.8566; 2.3522"], "coordinates"),
        ("location", [[51.5, -0.12], [48.9, 2.35]], "coordinates"),
        ("embedding", [[0.5, -0.12], [0.9, 0.35]], "vector"),
        ("position", ["1,5", "2,25"], "number"),
        ("hotel_revenue", ["7205559180", "7765558449"], "number"),
        ("cell_count", ["12", "700"], "number"),
        ("phone_checked", ["2020-01-02", "2021-03-04"], "date"),
        ("post_town", ["Leeds", "York"], "name"),
        ("mailing_address", ["12 High Street, Old Town, Leeds", "7 Kiln Road, New Town, York"], "text"),
        ("title", ["Tea @ five with a friend", "Live @ the Apollo in May"], "text"),
    ],
)
def test_init_tells_them_from_other_columns(words, values, kind):
    assert field_type(words, values) == kind
