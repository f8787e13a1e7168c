import random
from collections import Counter

from built_groups import RECORDS, built_groups
from groupcheck.compute.arrow import tuples_in
from groupcheck.training.groups.splits import assign_splits


def splits(folder, rows, partitions, **sections):
    """A row is a group, a value of splitBy and perhaps a label."""
    names = "group", "block", "label"
    records = [dict(zip(names, (*row, None), strict=False), id=number) for number, row in enumerate(rows)]
    sections["records"] = RECORDS | {"splitBy": "block", "label": "label"}
    groups = built_groups(folder, records, [], partitions, groups=RECORDS | {"group": "group"}, **sections)
    return dict(tuples_in(groups.job.collect(assign_splits(groups)[0])))


def test_values_never_straddle_and_the_split_is_stable(tmp_path):
    pick = random.Random(0)
    rows = [(f"g{n}", f"block{pick.randrange(3000)}") for n in range(3000) for _ in range(1 + (n % 10 == 0))]
    rows += [(f"free{n}", None) for n in range(1000)]
    rows *= 2  # a record on its own has no split

    found = splits(tmp_path, rows, 1)
    by_value = {(value, found[group]) for group, value in rows if value}
    assert len(by_value) == len({value for value, _ in by_value})
    shares = Counter(found.values())
    assert shares.total() == 4000
    assert 300 < shares["test"] < 500 and 300 < shares["validation"] < 500
    assert splits(tmp_path, rows[::-1], 3) == found


def test_labels_tie_groups_and_a_dominant_group_always_trains(tmp_path):
    pick = random.Random(0)
    rows = [(f"g{n}", None, f"person{pick.randrange(900)}") for n in range(600) for _ in range(1 + (n % 5 == 0))]
    found = splits(tmp_path, rows, 2, merge={})
    assert len({(label, found[group]) for group, _, label in rows}) == len({label for *_, label in rows})

    held_out = next(group for group, split in found.items() if split == "test")
    label = next(label for group, _, label in rows if group == held_out)
    assert splits(tmp_path, rows + [(held_out, None, label)] * 400, 2, merge={})[held_out] == "train"
