import random
from collections import Counter

from groupcheck.compute.spark.splits import assign_splits


def test_values_never_straddle_and_the_split_is_stable(spark, scratch):
    pick = random.Random(0)
    rows = [(f"g{n}", f"block{pick.randrange(3000)}") for n in range(3000) for _ in range(1 + (n % 10 == 0))]
    rows += [(f"free{n}", None) for n in range(1000)]

    def splits(rows, partitions):
        frame = spark.createDataFrame(rows, "group_id string, split_by string").repartition(partitions)
        return dict(assign_splits(frame, scratch, partitions).collect())

    found = splits(rows, 1)
    by_value = {(value, found[group]) for group, value in rows if value}
    assert len(by_value) == len({value for value, _ in by_value})
    shares = Counter(found.values())
    assert shares.total() == 4000
    assert 300 < shares["test"] < 500 and 300 < shares["validation"] < 500
    assert splits(rows[::-1], 3) == found


def test_labels_tie_groups_and_a_dominant_group_always_trains(spark, scratch):
    pick = random.Random(0)
    rows = [(f"g{n}", None, f"person{pick.randrange(900)}") for n in range(600) for _ in range(1 + (n % 5 == 0))]
    schema = "group_id string, split_by string, label string"
    found = dict(assign_splits(spark.createDataFrame(rows, schema), scratch, 2, by_label=True).collect())
    assert len({(label, found[group]) for group, _, label in rows}) == len({label for *_, label in rows})

    held_out = next(group for group, split in found.items() if split == "test")
    label = next(label for group, _, label in rows if group == held_out)
    grown = spark.createDataFrame(rows + [(held_out, None, label)] * 400, schema)
    assert dict(assign_splits(grown, scratch, 2, by_label=True).collect())[held_out] == "train"
