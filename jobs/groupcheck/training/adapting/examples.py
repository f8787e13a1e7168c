"""Sampling the examples from a dataset. A hash of each pair decides, so the number of ranks cannot matter."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.hashing import hash_strings, mix, ragged, utf8_bytes
from groupcheck.features.dataset import BRIDGED, copy_place, field_feature_names, pair_feature_names
from groupcheck.features.state import FeatureState
from groupcheck.models.link_evidence import GROUP_SIZE, LINKED, OVERLAP
from groupcheck.store import schemas, storage
from groupcheck.store.outputs import DATASET, LOOK_ALIKES
from groupcheck.store.parquet import read_whole
from groupcheck.store.workdir import WorkDir
from groupcheck.training.pieces import Selection, by_values, own_pieces
from groupcheck.training.process_group import Ranks

SAMPLE_SIZE = 20_000
_SURE_OVERLAP = 0.5


class Sample:
    """Keeps the SAMPLE_SIZE rows with the smallest hashes."""

    def __init__(self, width: int) -> None:
        self._rows, self._keys = [np.empty((0, width), np.float32)], [np.empty(0, np.uint64)]
        self._largest = np.iinfo(np.uint64).max  # that can still be among them

    def add(self, rows: np.ndarray, hashes: np.ndarray, among: np.ndarray) -> None:
        """Offer the rows that the mask `among` marks."""
        among = among & (hashes <= self._largest)
        self._rows.append(rows[among].astype(np.float32))
        self._keys.append(hashes[among])
        if sum(map(len, self._keys)) > 2 * SAMPLE_SIZE:
            self._cut_down()
            self._largest = self._keys[0][-1]

    def of_all(self, ranks: Ranks) -> np.ndarray:
        self._cut_down()
        keys = ranks.concatenated(self._keys[0].view(np.int64)[:, None])[:, 0].view(np.uint64)
        return ranks.concatenated(self._rows[0])[np.argsort(keys, kind="stable")[:SAMPLE_SIZE]]

    def _cut_down(self) -> None:
        kept = np.argsort(keys := np.concatenate(self._keys), kind="stable")[:SAMPLE_SIZE]
        self._rows, self._keys = [np.concatenate(self._rows)[kept]], [keys[kept]]


class Examples(NamedTuple):
    """Rows of pair features, but only the fields' features for the look-alikes."""

    typical: np.ndarray  # any pairs inside a group
    sure: np.ndarray  # those whose records have mostly the same neighbours
    missed: np.ndarray  # those of them that the matcher did not link
    look_alikes: np.ndarray  # from two groups
    weakly_linked: np.ndarray  # whether the matcher linked a look-alike, below minScore
    share_alone: float  # of the records, those in no group of two or more
    log_mean_size: float  # of the other groups
    has_clean_sources: bool  # whether a rule says that some are free of duplicates


def sample_examples(work: WorkDir, features: FeatureState, config: Mapping[str, Any], ranks: Ranks) -> Examples:
    """`config` is the dataset's, as it is stored."""
    width, counts = len(pair_feature_names(features)), np.zeros(2, np.int64)
    typical, sure, missed = (Sample(width) for _ in range(3))
    for rows in own_groups(work, ranks):
        pairs, keys = _matrix(rows["pair_features"], width), pair_hashes(rows)
        counts += len(rows), rows["size"].to_numpy().sum()
        # Copies stay together whatever the model says.
        is_open = pairs[:, copy_place(features)] * features.marks_copies == 0
        if features.marks_bridges:  # the matcher never said that these are one
            is_open &= pairs[:, BRIDGED] == 0
        is_sure = is_open & ((pairs[:, OVERLAP] >= _SURE_OVERLAP) | (features.evidence == "groups"))
        typical.add(pairs, keys, is_open)
        sure.add(pairs, keys, is_sure)
        missed.add(pairs, keys, is_sure & (pairs[:, LINKED] == 0))
    groups, grouped = ranks.total(counts)
    look_alikes, weakly_linked = _look_alikes(work, features)
    return Examples(
        typical.of_all(ranks),
        sure.of_all(ranks),
        missed.of_all(ranks),
        look_alikes,
        weakly_linked,
        max(1 - grouped / max(features.record_count, 1), 0),
        np.log((grouped + 2) / (groups + 1)),
        bool((config.get("rules") or {}).get("duplicateFree")),
    )


def pair_hashes(rows: pa.Table) -> np.ndarray:
    counts = pc.list_value_length(rows["pair_a"]).to_numpy()
    return mix(hash_strings(rows["group_id"].combine_chunks()).repeat(counts) ^ mix(ragged(counts)[1]))


def group_weights(pairs: np.ndarray) -> np.ndarray:
    """Weigh down the pairs of large groups, which are both many and less likely to be true."""
    return np.exp(-pairs[:, GROUP_SIZE] / 2)


def own_groups(work: WorkDir, ranks: Ranks) -> Iterator[pa.Table]:
    for piece in own_pieces(storage.data_files(work.path(DATASET)), Selection(None, ["size"]), ranks.rank, ranks.count):
        yield by_values(piece.read())


def _look_alikes(work: WorkDir, features: FeatureState) -> tuple[np.ndarray, np.ndarray]:
    folder, schema = work.path(LOOK_ALIKES), schemas.LOOK_ALIKES
    rows = read_whole(folder, schema) if storage.exists(folder) else schema.empty_table()
    rows = rows.sort_by([("features", "ascending"), ("linked", "ascending")])
    width = len(field_feature_names(features))
    return _matrix(rows["features"], width) if width else np.empty((len(rows), 0)), rows["linked"].to_numpy()


def _matrix(blobs: pa.ChunkedArray, width: int) -> np.ndarray:
    return utf8_bytes(blobs.combine_chunks())[0].view("<f4").reshape(-1, width)
