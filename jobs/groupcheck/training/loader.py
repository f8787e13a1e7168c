"""One rank's share of groupDataset/, in batches."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from groupcheck import storage
from groupcheck.features.dataset import SCHEMA
from groupcheck.features.state import FeatureState
from groupcheck.models.batch import GroupBatch, make_batch


class Share:
    """Groups held in memory, sorted by id so that the order of rows and files cannot reach the model."""

    def __init__(self, rows: pa.Table, features: FeatureState) -> None:
        # Large offsets, as one column may pass 2 GiB.
        wide = pa.schema(
            field.with_type(pa.large_binary()) if field.type == pa.binary() else field for field in rows.schema
        )
        rows = rows.cast(wide).sort_by("group_id")
        self.rows = pa.record_batch([column.combine_chunks() for column in rows.columns], schema=wide)
        self.features = features

    @classmethod
    def read(cls, folder: str, split: str, rank: int, rank_count: int, features: FeatureState) -> "Share":
        """A split's groups that have labels to compare, from every `rank_count`-th file. There may be none."""
        files = [storage.locate(file)[1] for file in storage.data_files(folder)[rank::rank_count]]
        dataset = ds.dataset(files, SCHEMA, format="parquet", filesystem=storage.locate(folder)[0])
        return cls(dataset.to_table(filter=(ds.field("split") == split) & (ds.field("labelled") > 1)), features)

    def __len__(self) -> int:
        return len(self.rows)

    def batches(self, count: int, shuffle: np.random.Generator | None = None) -> Iterator[GroupBatch]:
        """Exactly `count` batches, empty if need be: every rank must take the same number of steps."""
        order = np.arange(len(self)) if shuffle is None else shuffle.permutation(len(self))
        for chosen in np.array_split(order, count):
            yield make_batch(self.rows.take(chosen), self.features)
