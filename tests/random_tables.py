"""Random tables with ties and nulls, and their rows in a form that Arrow and pandas share."""

import random
from collections import Counter

import pandas as pd
import pyarrow as pa

from groupcheck.compute.arrow import table_of, tuples_in

SCHEMA = pa.schema(
    {"id": pa.string(), "word": pa.string(), "small": pa.int64(), "amount": pa.float64(), "items": pa.list_(pa.int32())}
)
WORDS = [None, "", "007", "7", "Ż", "\uff5e", "\U0001f600", *["common"] * 5]


def random_table(size, seed=0):
    pick = random.Random(seed)
    choices = WORDS, range(-2, 3), [None, -1.5, 0.0, 0.25, 8.0], [None, [], [1], [2, 3]]
    return table_of(((f"{pick.getrandbits(48):x}", *map(pick.choice, choices)) for _ in range(size)), SCHEMA)


def frame_of(table):
    return table.drop_columns("items").to_pandas()


def rows_in(table):
    if isinstance(table, pd.DataFrame):
        table = pa.Table.from_pandas(table, preserve_index=False)
    return Counter(map(repr, tuples_in(table)))
