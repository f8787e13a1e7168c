"""The plan for training a join network, and for adding it to the group model's file."""

from dataclasses import dataclass, field
from typing import ClassVar

from groupcheck.config.training import Training
from groupcheck.pipeline import outputs_of


@dataclass(frozen=True)
class JoinPlan:
    working_path: str
    group_model: str  # the path of its file
    suitors: str  # a folder of schemas.SUITORS
    training: Training
    validation_records: int  # the labelled ones, with or without suitors
    candidates: dict[str, int]  # the labelled misses, and how many of them the candidates cover
    votes: dict[tuple[str, str], int] = field(default_factory=dict)  # of the verdicts, between two clusters
    step: ClassVar[str] = "train"
    results: ClassVar[list[str]] = outputs_of(step)
