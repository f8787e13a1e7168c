"""Letter case, accents and placeholders, in the features of today and in those of version 1."""
# ruff: noqa: RUF001

import json
import random
import sys
import unicodedata
from dataclasses import replace

import numpy as np
import pytest

from groupcheck import Scorer
from groupcheck.features.folding import fold, plain, plain_name
from helpers import ROOT, dataset_of, fit_state, pair_matrix

SAME = [
    ("Νίκος Παππάς", "ΝΙΚΟΣ ΠΑΠΠΑΣ"),
    ("Işık Yıldız", "IŞIK YILDIZ"),
    ("İpek", "ipek"),
    ("Łukasz Wałek", "Lukasz Walek"),
    ("Søren Đurić", "SOREN DURIC"),
    ("Jan Weiß", "JAN WEISS"),
    ("Nguyễn Văn", "nguyen van"),
    ("Пётр", "ПЕТР"),
    ("مُحَمَّد علي", "محمد علي"),
    ("أحمـد علی", "احمد علي"),
    ("דָּוִד", "דוד"),
    ("ज़ाकिर", "जाकिर"),
    ("山田 太郎", "山田太郎"),
    ("ﾔﾏﾀﾞ　ﾀﾛｳ", "ヤマダタロウ"),
    ("O’Brien\u200f", "O'Brien"),
]
DIFFERENT = [
    ("张伟", "章伟"),
    ("राम", "रमा"),
    ("かとう", "がとう"),
    ("มาลี", "มาลา"),
    ("김민", "김미"),
    ("Иван", "Ivan"),
]


def features_of(kind, first, second, **options):
    as_cell = (lambda own: own and [own]) if kind in ("names", "set") else (lambda own: own)
    records = [{"id": "a", "x": as_cell(first)}, {"id": "b", "x": as_cell(second)}]
    (row,) = dataset_of(records, [("a", "b", 0.9)], replace(fit_state(records, {"x": kind}), **options)).to_pylist()
    return pair_matrix(row)


@pytest.mark.parametrize("kind", ["name", "names", "text", "set", "category"])
def test_spellings_of_one_name_compare_as_equal_and_other_names_do_not(kind):
    for pair in SAME + DIFFERENT:
        assert np.array_equal(features_of(kind, *pair), features_of(kind, pair[0], pair[0])) == (pair in SAME), pair


def test_an_east_asian_name_keeps_its_order():
    assert plain_name("山田, 太郎") == plain_name("山田・太郎") == plain_name("山田太郎")
    assert plain_name("김 민수") == plain_name("김민수")


def test_letter_case_and_composition_never_matter():
    pick, letters = random.Random(0), [own for own in map(chr, range(sys.maxunicode)) if own.upper() != own.lower()]
    for _ in range(3000):
        text = "".join(pick.choices([*letters[:900], " "] if pick.random() < 0.5 else letters, k=4))
        for clean in (fold, plain, plain_name):
            forms = (text.upper(), text.lower(), text.title(), unicodedata.normalize("NFD", text), clean(text))
            assert set(map(clean, forms)) == {clean(text)}, text


@pytest.mark.parametrize(
    ("kind", "placeholder"),
    [
        ("name", "NULL"),
        ("names", "N/A"),
        ("text", "Unknown"),
        ("set", "none"),
        ("category", "NA"),
        ("date", "1900-01-01"),
    ],
)
def test_a_shared_placeholder_is_no_evidence_unless_it_is_said_to_be_real(kind, placeholder):
    empty = features_of(kind, None, None)
    assert np.array_equal(features_of(kind, placeholder, placeholder), empty)
    for options in ({"not_placeholders": {"x": [placeholder]}}, {"version": 1}):
        assert not np.array_equal(features_of(kind, placeholder, placeholder, **options), empty)


def test_na_nan_and_null_are_names():
    for name in ("Na", "Nan", "Null"):
        assert np.array_equal(features_of("name", name, name), features_of("name", "Lee", "Lee"))


def test_a_model_of_version_1_gives_the_scores_that_its_release_gave():
    """Each group is one that today's features see differently."""
    cases = json.loads((ROOT / "tests/stored/scores-of-v1-models.json").read_text(encoding="utf-8"))
    for model, expected in cases["scores"].items():
        scorer = Scorer.load(ROOT / "tests/stored/v1" / model)
        found = [scorer.score_group(records, [("a", "b", 0.9)]) for records in cases["groups"]]
        scores = [[own.p_correct, own.pairs["a", "b"]] for own in found]
        np.testing.assert_allclose(scores, expected, atol=1e-5)
