"""Choosing the cluster that each cluster joins, if any, from the join network's logits. NumPy only.

A cluster joins at most one other: its likeliest suitor among those that outrank it. So a record that resembles two
entities goes to one of them, and cannot weld the two. Labelled clusters outrank all others and join only by their
labels, so two labels never meet.
"""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from groupcheck.compute.arrow import first_of_each
from groupcheck.compute.hashing import ragged, whole
from groupcheck.features.information import is_sparse
from groupcheck.resolve.splitting import NO_SPLITS

NO_JOINS = 1.0  # the join cut that no pair reaches
# A join can put back what was split too boldly, but cannot take apart what was left together. So with joins, groups
# are split at a cut that is this much higher.
BOLDER_BY = 0.15
# Taken off the logit, times the log of the smaller cluster's size. A false join of two large clusters costs the most,
# and the training data holds the fewest examples of it.
SIZE_CAUTION = 0.75


def bolder(cut: float) -> float:
    return cut if cut == NO_SPLITS else max(cut, min(cut + BOLDER_BY, 0.95))


class Suitors:
    """Rows of schemas.SUITORS as flat arrays, with an entry for each cluster and suitor."""

    def __init__(self, rows: pa.Table | pa.RecordBatch) -> None:
        self.counts = whole(rows["suitors"]).value_lengths().to_numpy().astype(np.int64)
        self.owner = ragged(self.counts)[0]
        self.entries = whole(rows["suitors"]).flatten()
        self.own, self.other = whole(rows["own"]).take(self.owner), self.entries.field("other")

    def column(self, name: str) -> np.ndarray:
        return self.entries.field(name).to_numpy(zero_copy_only=False)

    def both(self, name: str) -> np.ndarray:
        """A field of schemas.CLUSTER: one row for the clusters, and one for their suitors."""
        return np.stack([side.field(name).to_numpy(zero_copy_only=False) for side in (self.own, self.other)])

    def agree_on(self, name: str) -> np.ndarray:
        return pc.equal(self.own.field(name), self.other.field(name)).fill_null(False).to_numpy(zero_copy_only=False)

    @cached_property
    def were_together(self) -> np.ndarray:
        """Whether only the bolder cut has parted the two."""
        return self.agree_on("whole_id")

    def confidence(self, logits: np.ndarray, size_caution: float = SIZE_CAUTION) -> np.ndarray:
        """What is compared with the join cut: the probability, lowered for large clusters."""
        return expit(logits - size_caution * np.log(self.both("size").min(axis=0)) * ~self.were_together)

    def may_join(self, use_labels: bool) -> np.ndarray:
        """Whether the suitor outranks the cluster: by having a label, else by its size, else by its values' hash.

        A suitor that is sparse beside the cluster never does, or all those that it resembles could meet in it. It may
        join the cluster instead, whatever their sizes.
        """
        own_size, other_size = self.both("size")
        first = np.greater(*self.both("order"))
        outranks = (other_size > own_size) | ((other_size == own_size) & first)
        information = self.both("information")
        is_sparser, is_fuller = is_sparse(information, information[::-1])
        own_labelled, other_labelled = (self.both("labelled") > 0) & use_labels
        return ~own_labelled & ~is_fuller & (other_labelled | is_sparser | outranks)

    def best(self, confidence: np.ndarray, among: np.ndarray) -> np.ndarray:
        """The entry of each cluster's likeliest suitor, of those that the mask `among` allows."""
        entries = np.flatnonzero(among)
        return entries[first_of_each(self.owner[entries], -confidence[entries], 1)]


def reaches(confidence: np.ndarray, join_cut: float) -> np.ndarray:
    return (confidence >= join_cut) & (join_cut < NO_JOINS)
