"""One rank's share of groupDataset/."""

from collections.abc import Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from groupcheck import storage
from groupcheck.features.dataset import SCHEMA
from groupcheck.features.state import FeatureState
from groupcheck.models.batch import GroupArrays
from groupcheck.training.loader import Share, Window
from groupcheck.training.pieces import Piece, Selection, own_pieces


class GroupShare(Share):
    def __init__(self, pieces: Sequence[Piece], features: FeatureState, buffer_bytes: int) -> None:
        self.features = features
        arrays = partial(GroupArrays, features=features)
        super().__init__(pieces, lambda own: Window.read(own, SCHEMA, "group_id", arrays), buffer_bytes)

    @classmethod
    def of(cls, rows: pa.Table, features: FeatureState) -> "GroupShare":
        return cls([Piece(len(rows), 0, lambda: rows)], features, 0)

    @classmethod
    def read(
        cls, folder: str, split: str, rank: int, rank_count: int, features: FeatureState, buffer_bytes: int
    ) -> "GroupShare":
        """A split's groups that have labels to compare. There may be none."""
        selection = Selection((pc.field("split") == split) & (pc.field("labelled") > 1), ["split", "labelled"])
        return cls(list(own_pieces(storage.data_files(folder), selection, rank, rank_count)), features, buffer_bytes)
