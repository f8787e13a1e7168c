"""Numbers that contradict each other, and words that lie in another field."""

import random

import pytest

from groupcheck.features.dataset import pair_feature_names
from helpers import dataset_of, fit_state, pair_matrix

FIELDS = {"name": "name", "note": "text"}


def features_of(one, other):
    records = [{"id": "a", **dict(zip(FIELDS, one, strict=True))}, {"id": "b", **dict(zip(FIELDS, other, strict=True))}]
    state = fit_state(records, FIELDS, "scores")
    (row,) = dataset_of(records, [("a", "b", 0.9)], state).to_pylist()
    return dict(zip(pair_feature_names(state), pair_matrix(row)[0], strict=True))


@pytest.mark.parametrize(
    ("one", "other", "shared", "conflict"),
    [
        ("Oak Fund II LP", "Oak Fund III LP", False, True),
        ("Store 46", "Store 47", False, True),
        ("Ann Lee Jr", "Ann Lee Sr", False, True),
        ("Sony DSLR-A300", "sony dslra300", True, False),
        ("Flat 007", "flat 7", True, False),
        ("Store 46", "Store", False, False),
        ("Model 12 size 40", "Model 12 size 41", True, True),
        ("Ann Lee", "Ann Lea", False, False),
        ("Store 46", None, False, False),
    ],
)
def test_numbers_are_compared_apart_from_spelling(one, other, shared, conflict):
    found = features_of((one, "note"), (other, "note"))
    assert (found["name.numbers.shared"] > 0, found["name.numbers.conflict"] > 0) == (shared, conflict)
    assert found["note.numbers.shared"] == found["note.numbers.conflict"] == 0


@pytest.mark.parametrize("seed", range(10))
def test_words_count_in_whichever_field_they_lie(seed):
    pick = random.Random(seed)
    words = ["".join(pick.choices("abcdefgh", k=6)) for _ in range(12)]
    one, other = pick.sample(words, 6), pick.sample(words, 4)
    found = features_of(*((" ".join(each[:2]), " ".join(each[2:])) for each in (one, other)))
    shared = len({*one} & {*other})
    # A sketch may take one word for another.
    assert found["words.overlap"] == pytest.approx(shared / 4, abs=0.26)
    assert found["words.jaccard"] == pytest.approx(shared / (10 - shared), abs=0.2)
    assert features_of(("Ann", "Lee"), ("Lee", "Ann"))["words.jaccard"] == 1
