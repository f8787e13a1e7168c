"""Values that differ only in their spaces, or that lie in each other's field."""

import random
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from groupcheck.features.dataset import compare_fields, field_feature_names
from groupcheck.features.field import prepare_fields
from groupcheck.features.pairs import Pairs
from helpers import fit_state

FIELDS = {"first": "name", "last": "name", "note": "text"}


def compared(rows, pairs, version=None):
    state = fit_state(
        [{"id": str(at), **dict(zip(FIELDS, row, strict=True))} for at, row in enumerate(rows)], FIELDS, "scores"
    )
    state = replace(state, version=version or state.version)
    columns = {
        name: pa.array(values, pa.string()) for name, values in zip(FIELDS, zip(*rows, strict=True), strict=True)
    }
    found = np.empty((len(pairs), len(names := field_feature_names(state))), np.float32)
    compare_fields(prepare_fields(columns, state), Pairs(*np.array(pairs).T), state, found)
    return dict(zip(names, found.T, strict=True))


def equal_fields(one, other, version=None):
    found = compared([one, other], [(0, 1)], version)
    return {name for name in FIELDS if found[f"{name}.words.cosine"][0] > 0.999}


@pytest.mark.parametrize(
    ("one", "other", "equal"),
    [
        (("AB5 4TJ", "Mc Donald", "high street"), ("ab54tj", "McDonald", "highstreet"), {*FIELDS}),
        (("Ann", "Lee", "red"), ("Lee", "Ann", "blue"), {"first", "last"}),
        (("Ann", "Lee", "Elm Road"), ("Elm Road", "Lee", "Ann"), {*FIELDS}),
        (("Ann", "Lee", "red"), ("Lee", "Smith", "red"), {"note"}),
        (("Ann", None, "red"), (None, "Ann", "blue"), set()),
        (("Ann", "Lee", "cola 1.5 l"), ("Bob", "Lee", "cola 15 l"), {"last"}),
        (("Windows 1.1", "Lee", "1/23 High St"), ("Windows 11", "Lee", "12/3 High St"), {"last"}),
        (("1 2 3", "Lee", "1 2 3"), ("1 23", "Lee", "1 23"), {"last"}),
    ],
)
def test_which_values_compare_as_equal(one, other, equal):
    assert equal_fields(one, other) == equal


def test_values_that_are_common_in_either_field_are_not_swapped():
    rows = [("London", "Paris", "x"), ("Paris", "London", "x")] * 5 + [("Ann", "Lee", "x")] * 9 + [("Lee", "Ann", "x")]
    assert compared(rows, [(0, 1), (10, 19)])["first.words.cosine"] == pytest.approx([0, 1])


def test_a_respelled_code_has_no_conflicting_numbers():
    found = compared([("AB5 4TJ", "a", "b"), ("AB54TJ", "a", "b")], [(0, 1)])
    assert found["first.numbers.shared"][0] > 0 == found["first.numbers.conflict"][0]


def test_the_features_of_stored_models_see_no_respellings():
    assert not equal_fields(("Ann", "Lee", "elm road"), ("Lee", "Ann", "elmroad"), version=5)


@pytest.mark.parametrize("seed", range(10))
def test_neither_the_order_of_a_pair_nor_the_other_records_matter(seed):
    pick = random.Random(seed)
    rows = [tuple(pick.choices(["an na", "anna", "lee", "le e", "1 2", "12", "+++", None], k=3)) for _ in range(30)]
    pairs = [tuple(pick.sample(range(30), 2)) for _ in range(200)]
    found = compared(rows, pairs)
    turned = compared(rows[::-1], [(29 - b, 29 - a) for a, b in pairs])
    assert all(np.allclose(found[name], turned[name], atol=1e-6) for name in found)
