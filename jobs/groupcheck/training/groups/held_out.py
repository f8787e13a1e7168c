"""Scoring each rank's held-out groups, and adding the results up into figures over all ranks."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from groupcheck.models.base import GroupNetwork
from groupcheck.models.batch import group_labels, visibility
from groupcheck.models.calibration import Calibration
from groupcheck.models.figures import Interval, too_few
from groupcheck.models.scoring import predict, with_scores
from groupcheck.resolve.splitting import ScoredGroup, scored_groups, split_group
from groupcheck.resolve.truth import UNKNOWN
from groupcheck.training.groups import intervals, metrics
from groupcheck.training.groups.shard import GroupShard
from groupcheck.training.process_group import Ranks

SIZE_BANDS = {"2": 2, "3": 3, "4-10": 4, "over 10": 11}  # by their smallest size
_SHAPES = ((2, metrics.BINS), (3, metrics.CALIBRATION_BINS), (2, intervals.CLUSTER_MOMENTS))


class Tallies(NamedTuple):
    """The sums behind the held-out figures, for each size band. The tallies of several sets of groups add up."""

    ranked: np.ndarray
    calibrated: np.ndarray
    clusters: np.ndarray

    def figures(self) -> dict[str, Any]:
        return _figures(*(tally.sum(axis=0) for tally in self)) | {
            "bySize": {band: _figures(*own) for band, *own in zip(SIZE_BANDS, *self, strict=True)},
            "precisionRecallCurve": metrics.precision_recall(self.ranked.sum(axis=0)),
            "calibrationCurve": metrics.calibration_curve(self.calibrated.sum(axis=0)),
        }

    def flat(self) -> np.ndarray:
        return np.concatenate([tally.ravel() for tally in self])

    @classmethod
    def from_sparse(cls, positions: np.ndarray, values: np.ndarray) -> "Tallies":
        """Rebuild the tallies from the entries of `flat` that are not zero."""
        ends = np.cumsum([len(SIZE_BANDS) * np.prod(shape) for shape in _SHAPES])
        parts = np.split(np.bincount(positions, values, ends[-1]), ends[:-1])
        return cls(*(part.reshape(-1, *shape) for part, shape in zip(parts, _SHAPES, strict=True)))


class HeldOut:
    """A network's results on a held-out split. To bound memory, a streamed split is scored again for each use."""

    def __init__(self, network: GroupNetwork, shard: GroupShard, ranks: Ranks) -> None:
        self._network, self._shard, self._ranks = network, shard, ranks
        self._kept = [] if shard.streams else list(self._predict())
        columns = [
            (logits, group_labels(rows), visibility(rows), np.array(rows["labelled"]), _size_bands(rows))
            for rows, logits, _ in self._predictions()
        ]
        self.logits, self.labels, self.visibility, self.labelled, self._bands = map(
            np.concatenate, zip(*columns, strict=True)
        )

    def f1_by_cut(self, calibration: Calibration, cuts: Sequence[float]) -> dict[float, float | None]:
        tallies = self._cluster_tallies(calibration, cuts).sum(axis=0)[1:]
        return {cut: metrics.cluster_figures(tally)["bCubed"]["f1"] for cut, tally in zip(cuts, tallies, strict=True)}

    def tallies(self, calibration: Calibration, cut: float) -> Tallies:
        logits = calibration.logits(self.logits)
        bands = [self._bands == band for band in range(len(SIZE_BANDS))]
        ranked = self._ranks.total(np.stack([metrics.histogram(logits[own], self.labels[own]) for own in bands]))
        calibrated = self._ranks.total(
            np.stack([metrics.calibration_tally(logits[own], self.labels[own], self.visibility[own]) for own in bands])
        )
        return Tallies(ranked, calibrated, self._cluster_tallies(calibration, [cut]))

    def _cluster_tallies(self, calibration: Calibration, cuts: Sequence[float]) -> np.ndarray:
        """Tally each size band, for the groups as given and then at each cut. Repair is not shown the labels."""
        tallies = np.zeros((len(SIZE_BANDS), 1 + len(cuts), intervals.CLUSTER_MOMENTS))
        for rows, logits, p_same in self._predictions():
            groups = scored_groups(with_scores(rows, calibration.p_correct(logits), p_same))
            for group, band, entity_sizes in zip(groups, _size_bands(rows), rows["record_entity_sizes"], strict=True):
                tallies[band] += _group_tallies(group, entity_sizes.values.to_numpy(), cuts)
        return self._ranks.total(tallies)

    def _predictions(self) -> Iterator[tuple[pa.RecordBatch, np.ndarray, np.ndarray]]:
        return iter(self._kept) if self._kept else self._predict()

    def _predict(self) -> Iterator[tuple[pa.RecordBatch, np.ndarray, np.ndarray]]:
        for rows, _ in self._shard.windows():
            yield rows, *predict(self._network, rows, self._shard.features, self._ranks.device)


def _group_tallies(group: ScoredGroup, entity_sizes: np.ndarray, cuts: Sequence[float]) -> np.ndarray:
    repaired = split_group(group._replace(labels=np.full_like(group.labels, UNKNOWN)), cuts)
    clusterings = [np.zeros_like(repaired[0]), *repaired]
    distinct = {clusters.tobytes(): clusters for clusters in clusterings}  # most cuts give the same
    tallies = {
        key: intervals.with_products(metrics.cluster_tally(clusters, group.labels, entity_sizes))
        for key, clusters in distinct.items()
    }
    return np.array([tallies[clusters.tobytes()] for clusters in clusterings])


def _size_bands(rows: pa.RecordBatch) -> np.ndarray:
    return np.searchsorted(list(SIZE_BANDS.values()), rows["size"].to_numpy(), "right") - 1


def _figures(ranked: np.ndarray, calibrated: np.ndarray, clusters: np.ndarray) -> dict[str, Any]:
    ranking = metrics.ranking_figures(ranked)
    return ranking | {
        "calibrationError": metrics.calibration_error(calibrated),
        "beforeRepair": metrics.cluster_figures(clusters[0]),
        "afterRepair": metrics.cluster_figures(clusters[1]),
        "tooFew": too_few(ranking),
        "intervals": {
            **_as_lists(intervals.ranking_intervals(ranked, ranking)),
            "beforeRepair": _as_lists(intervals.f1_intervals(clusters[0])),
            "afterRepair": _as_lists(intervals.f1_intervals(clusters[1])),
        },
    }


def _as_lists(found: dict[str, Interval | None]) -> dict[str, list[float] | None]:
    """Turn the intervals into lists, which is how they come back from JSON."""
    return {name: None if bounds is None else list(bounds) for name, bounds in found.items()}
