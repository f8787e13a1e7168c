import random
from collections import Counter

from groupcheck.spark.splits import assign_splits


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
