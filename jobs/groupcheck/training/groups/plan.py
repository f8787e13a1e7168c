"""The plan for training a group model. The driver makes it, so that mistakes are found before any rank starts."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from groupcheck.config import Config, load_config, parse_config
from groupcheck.config.architectures import ModelConfig
from groupcheck.config.training import Training
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.pipeline import outputs_of
from groupcheck.store import manifests
from groupcheck.store.outputs import DATASET
from groupcheck.store.workdir import WorkDir

if TYPE_CHECKING:
    from groupcheck.models.file import ModelFile
    from groupcheck.training.process_group import Ranks

# Groups of two or more, by split and then by label. `agreeing` counts the unknown ones with two or more labels.
GroupCounts = dict[str, dict[str, int]]


@dataclass(frozen=True)
class GroupPlan:
    working_path: str
    model: ModelConfig
    training: Training
    data: dict[str, Any] | None = None
    data_summary: dict[str, Any] | None = None
    step: ClassVar[str] = "train"
    results: ClassVar[list[str]] = outputs_of(step)

    @classmethod
    def for_dataset(cls, work: WorkDir, config_path: str | None) -> "GroupPlan":
        """Plan with the config that the dataset was built from, or with `model` and `training` from `config_path`."""
        work.check_inputs_of(cls.step)
        manifest = work.manifest(DATASET)
        stored = parse_config(manifest["config"], work.path(DATASET))
        config = load_config(config_path) if config_path else stored
        check_label_is_named(stored)
        check_labels(manifests.label_counts(work.root), stored)
        if config.model.name == "gat-lstm" and not manifest["profiles"]:
            raise InputError(
                "gat-lstm reads features that are built only for it. "
                "Run build_groups and build_dataset with a config that names it."
            )
        rate = config.training.learning_rate or config.model.default_learning_rate
        data = stored.model_dump(exclude={"model", "training"}, exclude_none=True)
        training = config.training.model_copy(update={"learning_rate": rate})
        return cls(work.root, config.model, training, data, manifest.get("dataSummary"))

    @property
    def wants_joins(self) -> bool:
        return (self.data or {}).get("merge") is not None

    def train(self, ranks: "Ranks") -> "ModelFile":
        from groupcheck.training.groups import fit  # here, so that the driver does not import torch

        return fit.train(self, ranks)


def check_label_is_named(config: Config) -> None:
    if config.record_source.label is None:
        raise InputError(
            f"Training needs labels, and the config names none. Set {next(iter(config.tables))}.label to the column "
            "that holds the true entity, or score with a trained model by --model."
        )


def check_labels(counts: GroupCounts, config: Config) -> None:
    # A partly labelled group whose labels agree counts as correct here: it teaches the same, only less.
    counts = {split: own | {"correct": own["correct"] + own["agreeing"]} for split, own in counts.items()}
    total = {label: sum(split[label] for split in counts.values()) for label in ("correct", "wrong", "unknown")}
    column = config.record_source.label
    if not any(total.values()):
        raise InputError("There is no group of two or more records to train on. Check the links, minScore and limits.")
    if not total["correct"] and not total["wrong"]:
        raise InputError(
            f'No labels to train on: "{column}" settles none of the {total["unknown"]:,} groups. Label some whole '
            "groups, both correct and wrong ones, or score with a trained model by --model."
        )
    needed = {"correct": "all of its records have the same label", "wrong": "two of its records have different labels"}
    if config.model.name == "pair-gnn" and counts["train"].get("largeWrong"):
        del needed["correct"]  # its parts show what belongs together
    finer = ", or choose a splitBy with more distinct values" if config.record_source.split_by else ""
    for label, condition in needed.items():
        if not total[label]:
            raise InputError(
                f'The labels in "{column}" are of one class: no group is known to be {label}. '
                f"A group is {label} when {condition}; label some such groups."
            )
        if not counts["train"][label]:
            raise InputError(
                f"The training split holds labels of one class at most: all {total[label]:,} {label} groups fell in "
                f"the held-out splits. Label more groups{finer}."
            )
    if not (counts["validation"]["correct"] and counts["validation"]["wrong"]):
        log.warning(
            f"warning: the validation split lacks correct or wrong groups to calibrate on. Label more groups{finer}."
        )
    if not (counts["test"]["correct"] > counts["test"]["agreeing"] and counts["test"]["wrong"]):
        log.warning(
            f"warning: the test split lacks correct or wrong groups, so it gives no AUC. Label more groups{finer}."
        )
