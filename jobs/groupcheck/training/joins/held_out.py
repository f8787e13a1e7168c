"""What joining does to the held-out clusters at each join cut, and the choice of that cut.

A held-out cluster's suitors come from every split, as they will in a real run. Each join is judged by itself, so the
tallies add up over ranks, and the gain in B-cubed F1 is an estimate. The step evaluate measures the whole repair.
"""

from typing import Any, NamedTuple

import numpy as np

from groupcheck.config.architectures import USUAL_COST, at_cost
from groupcheck.models.fine_tuned import FineTunedJoin
from groupcheck.models.join_network import join_logits
from groupcheck.resolve.joining import NO_JOINS, Suitors, reaches
from groupcheck.training.groups.tuning import best_near
from groupcheck.training.loader import Shard
from groupcheck.training.process_group import Ranks

JOIN_CUTS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, NO_JOINS)
_USUAL_CUT = 0.4
# To be chosen, a cut 0.1 away from _USUAL_CUT must gain 0.01 x this / sqrt(clusters) in B-cubed F1.
_CUT_CAUTION = 1.5


class JoinTallies(NamedTuple):
    """The first three have an entry for each of JOIN_CUTS. Only joins across groups are counted."""

    gains: np.ndarray  # summed over records
    made: np.ndarray
    right: np.ndarray
    possible: float  # clusters that have a true suitor to join
    clusters: float  # Kish's effective number, as B-cubed weighs a cluster by its records

    @classmethod
    def of(cls, network: FineTunedJoin, shard: Shard, ranks: Ranks) -> "JoinTallies":
        by_cut, sums = np.zeros((3, len(JOIN_CUTS))), np.zeros(3)
        for rows, arrays in shard.windows():
            suitors = arrays.suitors
            confidence = suitors.confidence(join_logits(network, arrays, ranks.device)[1])
            may_join, across, same = suitors.may_join(False), ~suitors.agree_on("group_id"), suitors.agree_on("label")
            best, known, gains = (
                suitors.best(confidence, may_join),
                suitors.both("labelled").all(axis=0),
                _gains(suitors),
            )
            # Without joins, groups are split at the plain cut, which is as if these were put back.
            put_back = suitors.best(confidence, may_join & suitors.were_together)
            for at, cut in enumerate(JOIN_CUTS):
                made = put_back if cut == NO_JOINS else best[reaches(confidence[best], cut)]
                by_cut[:, at] += gains[made].sum(), (known & across)[made].sum(), (same & across)[made].sum()
            labelled = rows["own"].field("labelled").to_numpy().astype(np.float64)
            sums += len(np.unique(suitors.owner[may_join & same & across])), labelled.sum(), np.square(labelled).sum()
        (gains, made, right), (possible, total, squares) = ranks.total(by_cut), ranks.total(sums)
        return cls(gains - gains[-1], made, right, possible, total**2 / max(squares, 1))

    def gain_by_cut(self, records: int) -> dict[float, float]:
        return dict(zip(JOIN_CUTS, (self.gains / max(records, 1)).tolist(), strict=True))

    def figures(self, cut: float) -> dict[str, Any]:
        at = JOIN_CUTS.index(cut)
        return {"joins": int(self.made[at]), "right": int(self.right[at]), "possible": int(self.possible)}


def choose_join_cut(gain_by_cut: dict[float, float], clusters: float, false_merge_cost: float = USUAL_COST) -> float:
    best = best_near(_USUAL_CUT, NO_JOINS, gain_by_cut, _CUT_CAUTION, clusters)
    return best if best == NO_JOINS else min(JOIN_CUTS[:-1], key=lambda cut: abs(cut - at_cost(best, false_merge_cost)))


def _gains(suitors: Suitors) -> np.ndarray:
    """How each join would change the mean of B-cubed precision and recall, summed over the labelled records.

    Only the records with a cluster's commonest label count as right.
    """
    labelled, majority, same = suitors.both("labelled"), suitors.both("majority"), suitors.agree_on("label")
    new_pairs = 2.0 * majority.prod(axis=0) * same
    before = (majority**2 / np.maximum(labelled, 1)).sum(axis=0)
    after = ((majority**2).sum(axis=0) + new_pairs) / np.maximum(labelled.sum(axis=0), 1)
    return (after - before + new_pairs / np.maximum(suitors.both("entity_size")[0], 1)) / 2
