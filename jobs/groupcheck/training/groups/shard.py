"""One rank's shard of groupDataset/, with what is known about its groups joined to it as it is read."""

from collections.abc import Sequence
from functools import partial
from posixpath import basename

import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import with_columns
from groupcheck.compute.hashing import hash_rows
from groupcheck.features.state import FeatureState
from groupcheck.models.batch import GroupArrays
from groupcheck.resolve.knowledge import Knowledge
from groupcheck.resolve.truth import NO_FACTS, with_truth
from groupcheck.store import schemas, storage
from groupcheck.store.outputs import KNOWLEDGE
from groupcheck.training.groups.parts import count_parts, in_parts
from groupcheck.training.loader import Shard, Window
from groupcheck.training.pieces import Piece, Selection, by_values, own_pieces

# Enough to tell whether anything is known about a group, in any format version.
_TO_SELECT = ["split", "bucket", "record_ids", "pair_a", "pair_b", *schemas.RECORD_TRUTH.names]


class GroupShard(Shard):
    def __init__(self, pieces: Sequence[Piece], features: FeatureState, buffer_bytes: int, parts: bool = False) -> None:
        self.features = features
        super().__init__(pieces, partial(_read_window, features, parts), buffer_bytes)

    @classmethod
    def of(cls, rows: pa.Table, features: FeatureState) -> "GroupShard":
        """A shard of rows that are in memory and already hold their labels."""
        return cls([Piece(len(rows), 0, lambda: rows)], features, 0)

    @classmethod
    def read(
        cls,
        folder: str,
        split: str,
        rank: int,
        rank_count: int,
        features: FeatureState,
        buffer_bytes: int,
        parts: bool = False,
        verdicts: pa.Table = NO_FACTS,
    ) -> "GroupShard":
        """Take this rank's part of a split. Only groups with two labels or a known pair count; there may be none.

        With `parts`, each large group is cut into several examples. `verdicts` are facts beside the stored ones.
        """
        knowledge = Knowledge(f"{folder}/{basename(KNOWLEDGE.name)}")
        if knowledge.is_empty and not len(verdicts):
            return cls([], features, buffer_bytes, parts)

        def with_something_known(rows: pa.Table) -> pa.Table:
            return with_truth(rows, pa.concat_tables([knowledge.about(rows), verdicts])).filter(
                (pc.field("labelled") > 1) | (pc.field("known_pairs") > 0)
            )

        selection = Selection(
            pc.field("split") == split, _TO_SELECT, with_something_known, count_parts if parts else len
        )
        return cls(
            list(own_pieces(storage.data_files(folder), selection, rank, rank_count)), features, buffer_bytes, parts
        )


def _by_labels_too(rows: pa.Table) -> pa.Table:
    """Groups with equal values may differ in their labels, and the files must not decide which comes first."""
    labels = (rows[name].cast(pa.list_(pa.string())) for name in ("record_entities", "record_entity_sizes"))
    hashes = pa.array(hash_rows(pc.binary_join(column, ",") for column in labels)).cast(pa.string())
    return with_columns(rows, {"group_id": pc.binary_join_element_wise(rows["group_id"], hashes, "/")})


def _read_window(features: FeatureState, parts: bool, pieces: Sequence[Piece]) -> Window:
    def complete(piece: Piece) -> Piece:
        def read() -> pa.Table:
            rows = _by_labels_too(by_values(with_truth(piece.read()))).select(schemas.TRAINING_ROWS.names)
            return in_parts(rows) if parts else rows

        return piece._replace(read=read)

    arrays = partial(GroupArrays, features=features)
    return Window.read(list(map(complete, pieces)), schemas.TRAINING_ROWS, "group_id", arrays)
