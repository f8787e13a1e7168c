"""The plan for training a join network, and for adding it to the group model's file."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

from groupcheck.config.training import Training
from groupcheck.models.file import ModelFile
from groupcheck.pipeline import outputs_of

if TYPE_CHECKING:
    from groupcheck.training.process_group import Ranks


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

    def train(self, ranks: "Ranks") -> ModelFile:
        from groupcheck.training.joins import fit  # here, so that the driver does not import torch
        from groupcheck.training.self_taught.fit import correct_joins

        model = ModelFile.load(self.group_model)
        return (correct_joins if model.is_self_taught else fit.train)(self, model, ranks)
