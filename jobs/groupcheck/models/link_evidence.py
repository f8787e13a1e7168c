"""What the matcher's links say of a pair, before its fields are compared. pair-gnn starts from it."""

import math

import torch
from torch import Tensor

from groupcheck.features.dataset import BRIDGED, LOG_PARTS
from groupcheck.features.structure import PAIR_FEATURES

LINKED, OVERLAP, GROUP_SIZE = map(PAIR_FEATURES.index, ("linked", "neighbourOverlap", "logGroupSize"))
_BRIDGED_EVIDENCE = 0.5  # less the log of the parts, so with two of them the links say next to nothing


def link_evidence(features: Tensor, marks_bridges: bool, most_parts: float = math.inf) -> Tensor:
    """1 for two records that are linked or have the same neighbours, and -1 for two that share none.

    The more parts of its group a record could belong to, the less likely any one of them is.
    """
    evidence = torch.maximum(features[:, LINKED], features[:, OVERLAP]) * 2 - 1
    if marks_bridges:
        log_parts = features[:, LOG_PARTS].clamp(max=math.log(most_parts))
        evidence = torch.where(features[:, BRIDGED] > 0, _BRIDGED_EVIDENCE, evidence) - log_parts
    return evidence * (features[:, GROUP_SIZE] > 0)  # the Scorer may be given no links
