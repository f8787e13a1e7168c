"""One rank's share of groupDataset/."""

from collections.abc import Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.features.state import FeatureState
from groupcheck.models.batch import GroupArrays
from groupcheck.store import storage
from groupcheck.store.schemas import DATASET
from groupcheck.training.loader import Shard, Window
from groupcheck.training.pieces import Piece, Selection, own_pieces


class GroupShard(Shard):
    def __init__(self, pieces: Sequence[Piece], features: FeatureState, buffer_bytes: int) -> None:
        self.features = features
        arrays = partial(GroupArrays, features=features)
        super().__init__(pieces, lambda own: Window.read(own, DATASET, "group_id", arrays), buffer_bytes)

    @classmethod
    def of(cls, rows: pa.Table, features: FeatureState) -> "GroupShard":
        return cls([Piece(len(rows), 0, lambda: rows)], features, 0)

    @classmethod
    def read(
        cls, folder: str, split: str, rank: int, rank_count: int, features: FeatureState, buffer_bytes: int
    ) -> "GroupShard":
        """A split's groups that have labels to compare. There may be none."""
        selection = Selection((pc.field("split") == split) & (pc.field("labelled") > 1), ["split", "labelled"])
        return cls(list(own_pieces(storage.data_files(folder), selection, rank, rank_count)), features, buffer_bytes)
