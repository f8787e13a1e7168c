"""Reading held-out figures for display: each with its interval, or withheld where it rests on too few groups.

metrics.json keeps every raw value. Whatever shows one to a person goes through `estimate`.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

FEWEST_GROUPS = 20
FEWEST_OF_A_CLASS = 5  # wrong groups, and as many correct ones
TOO_FEW = "too few to measure"
RANKING_FIGURES = ("auc", "ap", "accuracy", "balancedAccuracy", "wrongPassed", "calibrationError")
REPAIR_STAGES = ("beforeRepair", "afterRepair")

HeldOutFigures = Mapping[str, Any]  # such as `test` in metrics.json, or one of its size bands


class Estimate(NamedTuple):
    value: float
    interval: tuple[float, float] | None  # 95%


def too_few(figures: HeldOutFigures | None) -> bool:
    """Whether labels settle too few of these groups to say how well a model tells wrong ones from correct ones."""
    groups, wrong = ((figures or {}).get(name, 0) for name in ("groups", "wrong"))
    return groups < FEWEST_GROUPS or min(wrong, groups - wrong) < FEWEST_OF_A_CLASS
