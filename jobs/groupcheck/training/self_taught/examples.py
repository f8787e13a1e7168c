"""Sampling the examples from a dataset. A hash of each pair decides, so the number of ranks cannot matter."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.hashing import hash_strings, mix, ragged, utf8_bytes
from groupcheck.features.dataset import BRIDGED, copy_place, field_feature_names, pair_feature_names
from groupcheck.features.state import FeatureState
from groupcheck.models.link_evidence import GROUP_SIZE, LINKED, OVERLAP
from groupcheck.resolve.knowledge import Knowledge
from groupcheck.resolve.truth import UNKNOWN, with_truth
from groupcheck.store import schemas, storage
from groupcheck.store.outputs import DATASET, KNOWLEDGE, LOOK_ALIKES
from groupcheck.store.parquet import read_whole
from groupcheck.store.workdir import WorkDir
from groupcheck.training.groups.shard import by_values
from groupcheck.training.pieces import Selection, own_pieces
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


class Known(NamedTuple):
    """Pairs that a verdict or the labels settle."""

    inputs: np.ndarray
    same: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_rows(cls, rows: np.ndarray) -> "Known":
        return cls(rows[:, :-2], rows[:, -2] > 0, rows[:, -1])


class Examples(NamedTuple):
    """Rows of pair features, but only the fields' features for the look-alikes."""

    typical: np.ndarray  # any pairs inside a group
    sure: np.ndarray  # those whose records have mostly the same neighbours
    missed: np.ndarray  # those of them that the matcher did not link
    look_alikes: np.ndarray  # from two groups
    weakly_linked: np.ndarray  # whether the matcher linked a look-alike, below minScore
    known: Known


def sample_examples(work: WorkDir, features: FeatureState, verdicts: pa.Table, ranks: Ranks) -> Examples:
    """`verdicts` are rows of schemas.KNOWLEDGE."""
    width = len(pair_feature_names(features))
    typical, sure, missed = (Sample(width) for _ in range(3))
    by_labels, by_verdicts = Sample(width + 2), Sample(width + 2)
    for rows, labels in _own_groups(work, ranks):
        pairs = _matrix(rows["pair_features"], width)
        counts = pc.list_value_length(rows["pair_a"]).to_numpy()
        keys = mix(hash_strings(rows["group_id"].combine_chunks()).repeat(counts) ^ mix(ragged(counts)[1]))
        is_open = pairs[:, copy_place(features)] == 0  # copies stay together whatever the model says
        if features.marks_bridges:  # the matcher never said that these are one
            is_open &= pairs[:, BRIDGED] == 0
        is_sure = is_open & ((pairs[:, OVERLAP] >= _SURE_OVERLAP) | (features.evidence == "groups"))
        typical.add(pairs, keys, is_open)
        sure.add(pairs, keys, is_sure)
        missed.add(pairs, keys, is_sure & (pairs[:, LINKED] == 0))
        if not (len(verdicts) or len(labels)):
            continue
        answered, labelled = with_truth(rows, verdicts), with_truth(rows, labels)
        answers, truth = (pc.list_flatten(own["pair_truth"]).to_numpy() for own in (answered, labelled))
        by_verdicts.add(np.c_[pairs, answers, np.ones(len(pairs))], keys, answers != UNKNOWN)
        # Labels on n records settle about n squared pairs, but say only as much as n - 1 answers.
        shares = (labelled["labelled"].to_numpy() - 1) / np.maximum(labelled["known_pairs"].to_numpy(), 1)
        teaches = pc.equal(rows["split"], "train").to_numpy()
        weights = (np.minimum(shares, 1) * teaches).repeat(counts)
        by_labels.add(np.c_[pairs, truth, weights], keys, (truth != UNKNOWN) & (answers == UNKNOWN) & (weights > 0))
    known = Known.from_rows(np.r_[by_verdicts.of_all(ranks), by_labels.of_all(ranks)])
    look_alikes, linked = _look_alikes(work, features)
    return Examples(typical.of_all(ranks), sure.of_all(ranks), missed.of_all(ranks), look_alikes, linked, known)


def group_weights(pairs: np.ndarray) -> np.ndarray:
    """Weigh down the pairs of large groups, which are both many and less likely to be true."""
    return np.exp(-pairs[:, GROUP_SIZE] / 2)


def _own_groups(work: WorkDir, ranks: Ranks) -> Iterator[tuple[pa.Table, pa.Table]]:
    knowledge, everything = Knowledge(work.path(KNOWLEDGE)), Selection(None, ["size"])
    for piece in own_pieces(storage.data_files(work.path(DATASET)), everything, ranks.rank, ranks.count):
        rows = by_values(piece.read())
        yield rows.select(schemas.GROUP_FEATURES.names).cast(schemas.GROUP_FEATURES), knowledge.about(rows)


def _look_alikes(work: WorkDir, features: FeatureState) -> tuple[np.ndarray, np.ndarray]:
    rows = read_whole(work.path(LOOK_ALIKES), schemas.LOOK_ALIKES).sort_by(
        [("features", "ascending"), ("linked", "ascending")]
    )
    width = len(field_feature_names(features))
    return _matrix(rows["features"], width) if width else np.empty((len(rows), 0)), rows["linked"].to_numpy()


def _matrix(blobs: pa.ChunkedArray, width: int) -> np.ndarray:
    return utf8_bytes(blobs.combine_chunks())[0].view("<f4").reshape(-1, width)
