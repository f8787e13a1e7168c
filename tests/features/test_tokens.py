import random

import pyarrow as pa

from groupcheck.compute.hashing import hash_each
from groupcheck.features.folding import plain_name
from groupcheck.features.tokens import bags, distinct_values, view_names


def test_any_name_is_cut_at_its_characters_whatever_their_number_of_bytes():
    rng = random.Random(0)
    names = list({"".join(rng.choices([*"ab7и٣张𐐨,", " ", " "], k=rng.randrange(9))): 0 for _ in range(300)})
    found = bags({"name": "name"}, distinct_values({"name": "name"}, {"name": pa.array(names)}, None))
    cutters = {
        "value": lambda name: [name] if name else [],
        "words": lambda name: [word for word in name.split() if len(word) > 1 or not word.isalpha()],
        "initials": lambda name: [word[0] for word in name.split()],
    }
    for view, (rows, tokens) in zip(view_names("name"), found.by_field["name"], strict=True):
        salt = hash_each(pa.array([f"name/{view}"]))
        for row, name in enumerate(names):
            expected = hash_each(pa.array(cutters[view](plain_name(name)), pa.string())) ^ salt
            assert set(found.vocabulary[tokens[rows == row]]) == set(expected.view("int64")), (view, name)
